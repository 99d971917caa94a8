// Package interop holds the tests that run Holdfast against software that its
// authors did not write: moto, and AWS's instance metadata mock. An emulator of
// our own could share our mistakes.
//
// The tests need the build tag "interop". `make interop` runs them.
package interop
