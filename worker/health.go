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

// Health returns an error while something keeps the worker from working, and names it:
//
//   - polls, or deletes, have failed for 10 s
//   - protection is failing: see [FailureReporter]
//   - the breaker is open: see [Config.FailureThreshold]
//   - every slot is held by an abandoned handler
//
// Being idle, paused, busy for hours or making way for a deployment is healthy, and so
// is a worker that is not running. Health is for alerts, not for a liveness check: a
// restart cures no outage, and kills the jobs that were riding it out.
func (w *Worker) Health() error {
	r := w.currentRun()
	if r == nil {
		return nil
	}
	var polls error
	if !w.pause.isOn() {
		polls = r.poller.health.check("polls")
	}
	if err := cmp.Or(polls, r.settler.health.check("deletes"), w.protection.check(), w.breaker.check(), checkAbandoned(w.share.capacity())); err != nil {
		return fmt.Errorf("worker: %w", err)
	}
	return nil
}

func checkAbandoned(c capacity) error {
	if c.size > 0 && (c.own.abandoned >= c.size || c.total.abandoned >= c.limit) {
		return fmt.Errorf("every slot is held by an abandoned handler: %w", ErrAbandoned)
	}
	return nil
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

// lastError is the result of the last call, however long ago that was.
func (s *failureStreak) lastError() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// check returns an error once the calls have failed for unhealthyAfter.
func (s *failureStreak) check(calls string) error { return s.lasting(calls, unhealthyAfter) }

// current returns an error if the last of the calls failed.
func (s *failureStreak) current(calls string) error { return s.lasting(calls, 0) }

func (s *failureStreak) lasting(calls string, atLeast time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil || s.stale() || time.Since(s.first) < atLeast {
		return nil
	}
	return fmt.Errorf("%s have failed for %v: %w", calls, time.Since(s.first).Round(time.Second), s.err)
}
