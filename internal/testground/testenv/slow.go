package testenv

import (
	"os"
	"testing"
)

// Slow skips a test that would take `make test` over its two minutes.
// `make test-slow` sets HOLDFAST_SLOW, and CI runs both.
func Slow(tb testing.TB) {
	tb.Helper()
	if os.Getenv("HOLDFAST_SLOW") == "" {
		tb.Skip("slow: run `make test-slow`")
	}
}
