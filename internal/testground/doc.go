// Package testground holds what tests and measures the library: the emulator, the
// fault test, the simulation and the benchmark. These packages sit above worker,
// protect and lifecycle, which import none of them. The other packages under
// internal are the library's own helpers.
package testground
