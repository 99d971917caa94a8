// Package terraform has no Go code but tests. They hold the stacks in this
// folder, and docs/iam.md, equal to what the library computes and calls.
package terraform
