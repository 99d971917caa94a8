// Package layout holds the tests of the repository's own rules: what may import
// what, and that a module outside the checkout can use Holdfast as the README says.
package layout
