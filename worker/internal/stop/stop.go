// Package stop ends a worker's run in stages. It owns the stop's deadline, and a
// context for each activity, which lasts as long as that activity may.
package stop

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/deadline"
)

const (
	// HandlerGrace is how long a cancelled handler has to return.
	HandlerGrace = 5 * time.Second
	// SettleGrace is what is then left for the last deletes and releases. With HandlerGrace,
	// a second for the last events and the default ShutdownGrace, it makes 29 s.
	SettleGrace = 3 * time.Second
	// hungGrace is how long a call may stay out once the handlers are cancelled.
	// Its own timeout would leave no time to try again.
	hungGrace = 2 * time.Second
)

// Stop is the stages of one run's end, in the order in which they pass.
type Stop struct {
	Receiving context.Context // new polls and jobs; ends when the stop begins
	Handlers  context.Context // ends at the stop's deadline
	Requests  context.Context // deletes and releases that may have hung
	Settling  context.Context // renewals, and the last deletes and releases

	cause                     error
	endReceiving, endSettling context.CancelFunc
	cancelHandlers            context.CancelCauseFunc
	stages                    sync.WaitGroup

	mu               sync.Mutex
	began, cancelled time.Time
	graces           []context.Context // the handlers are cancelled when the first of these ends
	cutShort         bool
}

// New returns a stop that begins when ctx ends, if not before, and then allows grace. Handlers ends with cause.
func New(ctx context.Context, grace time.Duration, cause error) *Stop {
	s := &Stop{cause: cause}
	var endRequests context.CancelFunc
	s.Settling, s.endSettling = context.WithCancel(context.WithoutCancel(ctx))
	s.Requests, endRequests = context.WithCancel(s.Settling)
	s.Handlers, s.cancelHandlers = context.WithCancelCause(s.Settling)
	s.Receiving, s.endReceiving = context.WithCancel(s.Handlers)

	s.After(s.Handlers, hungGrace, endRequests)
	s.After(s.Handlers, HandlerGrace+SettleGrace, s.endSettling)
	s.stages.Go(func() {
		select {
		case <-ctx.Done():
			graceCtx, cancel := context.WithTimeout(s.Settling, grace)
			defer cancel()
			s.Begin(graceCtx)
			<-graceCtx.Done()
		case <-s.Settling.Done():
		}
	})
	return s
}

// After calls f a while after stage has ended, or at Close if that is sooner.
func (s *Stop) After(stage context.Context, while time.Duration, f func()) {
	s.stages.Add(1)
	context.AfterFunc(stage, func() {
		defer s.stages.Done()
		backoff.Sleep(s.Settling, while)
		f()
	})
}

// Until returns stage, or the last stage if that one is over.
func (s *Stop) Until(stage context.Context) context.Context {
	if stage.Err() != nil {
		return s.Settling
	}
	return stage
}

// Begin begins the stop, and cancels the handlers when grace ends.
func (s *Stop) Begin(grace context.Context) (forget func() bool) {
	s.mu.Lock()
	if s.began.IsZero() {
		s.began = time.Now()
	}
	s.graces = append(s.graces, grace)
	s.mu.Unlock()
	s.endReceiving() // only now, so that a handler woken by it finds the deadline
	return context.AfterFunc(grace, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.cancelled.IsZero() {
			s.cancelled = time.Now()
		}
		s.cancelHandlers(s.cause)
	})
}

// Begun reports whether the stop has begun.
func (s *Stop) Begun() bool { return s.Receiving.Err() != nil }

// Began is when it did, or the zero time.
func (s *Stop) Began() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.began
}

// Deadline is when the handlers are cancelled. It is worked out on each call, since a Spot notice moves a drain's.
func (s *Stop) Deadline() (earliest time.Time, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	earliest, ok = s.cancelled, !s.cancelled.IsZero()
	for _, grace := range s.graces {
		if d, has := deadline.Of(grace); has && (!ok || d.Before(earliest)) {
			earliest, ok = d, true
		}
	}
	return earliest, ok
}

// LeavesHandlers reports whether no stop will cancel the handlers within d.
func (s *Stop) LeavesHandlers(d time.Duration) bool {
	end, ok := s.Deadline()
	return !ok || time.Until(end) >= d
}

// LeavesCalls reports whether calls to SQS can go on for d.
func (s *Stop) LeavesCalls(d time.Duration) bool {
	s.mu.Lock()
	cancelled := s.cancelled
	s.mu.Unlock()
	// The last stages count from the cancellation, which is later than a deadline that had already passed.
	d -= HandlerGrace + SettleGrace
	if !cancelled.IsZero() {
		return time.Until(cancelled) >= d
	}
	return d <= 0 || s.LeavesHandlers(d)
}

// NoteEnd records it if ctx, which some work needed, ended because the stop ran out of time.
func (s *Stop) NoteEnd(ctx context.Context) {
	if ctx.Err() != nil && errors.Is(context.Cause(ctx), s.cause) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.cutShort = true
	}
}

// CutShort reports whether the stop had to cancel a handler, or give up a delete.
func (s *Stop) CutShort() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cutShort
}

// Close ends every stage, and waits for what they call.
func (s *Stop) Close() {
	s.endSettling()
	s.stages.Wait()
}
