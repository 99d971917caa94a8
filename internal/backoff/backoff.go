// Package backoff spaces out retries and polls, so that a fleet does not act in step.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Delay is the wait after the given number of failures in a row, counted from 1.
// It is under a second at first and doubles up to limit.
func Delay(failures int, limit time.Duration) time.Duration {
	return Grow(time.Second, failures, limit)
}

// Grow doubles first for each failure after the first, up to limit, and returns
// a random time between half of that and all of it.
func Grow(first time.Duration, failures int, limit time.Duration) time.Duration {
	d := first
	for ; failures > 1 && d < limit; failures-- {
		d *= 2
	}
	d = min(d, limit)
	return d/2 + rand.N(d/2+1)
}

// Jitter returns a random time within a fifth of d.
func Jitter(d time.Duration) time.Duration {
	return d - d/5 + rand.N(2*d/5+1)
}

// Sleep waits for d, and reports whether it did so before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
