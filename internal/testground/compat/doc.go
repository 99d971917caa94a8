// Package compat compares this source with the last release, which it takes from git.
// `make compat` runs it.
//
// An incompatible change to a public module's API, or a command's lost flag or
// variable, passes only if docs/changelog.md names it. A copy of a message must
// resume in both directions, and nothing excuses that.
package compat
