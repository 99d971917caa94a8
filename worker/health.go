package worker

import (
	"cmp"
	"fmt"
	"sync"
	"time"
)

const (
	// unhealthyAfter is longer than a blip and its first few retries.
	unhealthyAfter = 10 * time.Second
	// pollStaleAfter is longer than failed polls can be apart while polls are being made.
	// A worker that is full or yielding makes none, and its last one soon says nothing.
	pollStaleAfter = time.Minute
)

// Health returns an error once polls, or deletes, have failed for 10 s, and nil
// again after one succeeds, none is tried for a minute, or Run returns. It is for alerts,
// not for a liveness check: a restart cures no outage, and kills the jobs that were riding it out.
func (w *Worker) Health() error {
	return cmp.Or(w.polling.check("polls"), w.deleting.check("deletes"))
}

// failureStreak tracks an unbroken series of failures.
type failureStreak struct {
	staleAfter time.Duration // a failure this old is forgotten; zero for never

	mu          sync.Mutex
	first, last time.Time
	err         error
}

func (s *failureStreak) note(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		now := time.Now()
		if s.err == nil || s.stale() {
			s.first = now
		}
		s.last = now
	}
	s.err = err
}

func (s *failureStreak) stale() bool { return s.staleAfter > 0 && time.Since(s.last) > s.staleAfter }

func (s *failureStreak) check(calls string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if age := time.Since(s.first); s.err != nil && age >= unhealthyAfter && !s.stale() {
		return fmt.Errorf("worker: %s have failed for %v: %w", calls, age.Round(time.Second), s.err)
	}
	return nil
}
