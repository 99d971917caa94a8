// Package faulttest holds the seeded fault test. Real workers, guards and
// lifecycle runners share one emulated queue, on virtual time, while calls fail
// and machines are stopped. Holdfast's promises are checked throughout; then the
// faults end, and the system must come to rest.
//
// A seed picks the platform, the workload, the faults and their rates. It does
// not fix the order of goroutines or the library's jitter, so repeat a failing
// seed until it fails again:
//
//	go test ./internal/testground/faulttest -first SEED -seeds 1 -count 200 -failfast -logs
package faulttest
