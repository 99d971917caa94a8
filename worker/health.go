package worker

import (
	"cmp"
	"fmt"
	"sync"
	"time"
)

// unhealthyAfter is longer than a blip and its first few retries.
const unhealthyAfter = 10 * time.Second

// Health returns an error once polls, or deletes, have failed for 10 s, and nil
// again after one succeeds or Run returns. It is for alerts, not for a liveness
// check: a restart cures no outage, and kills the jobs that were riding it out.
func (w *Worker) Health() error {
	return cmp.Or(w.polling.check("polls"), w.deleting.check("deletes"))
}

// streak tracks an unbroken series of failures.
type streak struct {
	mu    sync.Mutex
	since time.Time
	err   error
}

func (s *streak) note(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil && err != nil {
		s.since = time.Now()
	}
	s.err = err
}

func (s *streak) check(calls string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if age := time.Since(s.since); s.err != nil && age >= unhealthyAfter {
		return fmt.Errorf("worker: %s have failed for %v: %w", calls, age.Round(time.Second), s.err)
	}
	return nil
}
