// Package streak remembers an unbroken series of failures, for a worker's health and status.
package streak

import (
	"fmt"
	"sync"
	"time"
)

// Streak is the failures of one kind of call since its last success. It is safe for concurrent use.
type Streak struct {
	Calls      string        // what fails, in the plural
	StaleAfter time.Duration // a failure this old is forgotten; zero for never

	mu          sync.Mutex
	first, last time.Time
	err         error
}

// Note records how a call went.
func (s *Streak) Note(err error) {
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

func (s *Streak) stale() bool { return s.StaleAfter > 0 && time.Since(s.last) > s.StaleAfter }

// Last is the result of the last call, however long ago that was.
func (s *Streak) Last() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Lasting returns an error if the calls have been failing for atLeast.
func (s *Streak) Lasting(atLeast time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil || s.stale() || time.Since(s.first) < atLeast {
		return nil
	}
	return fmt.Errorf("%s have failed for %v: %w", s.Calls, time.Since(s.first).Round(time.Second), s.err)
}
