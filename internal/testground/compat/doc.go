// Package compat checks that a program written against any release still works:
// that neither public module's API has changed incompatibly, and that the commands
// have lost no flag and no variable. `make compat` runs it.
//
// The releases are the files in the releases directory, and are listed nowhere
// else. Each is the source of one commit, so that the check needs no git history.
// `make release COMMIT=abc1234` adds one.
package compat
