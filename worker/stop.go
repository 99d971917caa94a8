package worker

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

const (
	// pollGrace lets a reply that is on its way arrive. SQS does not notice a
	// dropped poll, and would hide its messages for a whole lease.
	pollGrace = time.Second
	// hungGrace is how long a call may stay out once the handlers are cancelled.
	// Its own timeout would leave no time to try again.
	hungGrace = 2 * time.Second
	// handlerGrace is how long a cancelled handler has to return.
	handlerGrace = 5 * time.Second
	// settleGrace is what is left for the last deletes and hand-backs. With
	// handlerGrace, eventGrace and the default ShutdownGrace it makes 29 s.
	settleGrace = 3 * time.Second
)

// Stopping returns a channel that is closed when the worker running this handler
// begins to stop or drain. The job may go on until [StopDeadline], or checkpoint
// and return [ErrShutdown]. Outside a handler the channel is nil, which never closes.
func Stopping(ctx context.Context) <-chan struct{} {
	if s, ok := ctx.Value(stopKey{}).(*stop); ok {
		return s.taking.Done()
	}
	return nil
}

// StopDeadline returns when a stop or drain will cancel this handler, if one is
// under way and has a deadline. A later call may return an earlier time.
func StopDeadline(ctx context.Context) (time.Time, bool) {
	if s, ok := ctx.Value(stopKey{}).(*stop); ok {
		return s.deadline()
	}
	return time.Time{}, false
}

type stopKey struct{}

// stop ends a run in stages. Each context lasts as long as one activity may.
type stop struct {
	taking   context.Context // new work; ends when the stop begins
	polling  context.Context // polls under way; ends pollGrace after taking
	working  context.Context // handlers; ends with the first budget
	waiting  context.Context // deletes and hand-backs that may have hung; ends hungGrace after working
	settling context.Context // renewals, deletes and hand-backs; ends last

	endTaking, endSettling context.CancelFunc
	endWorking             context.CancelCauseFunc
	stages                 sync.WaitGroup

	mu      sync.Mutex
	began   time.Time
	budgets []context.Context
	strays  time.Time // when the polls that were dropped will have ended at SQS
}

// newStop returns a stop that begins when ctx ends, if not before, and then allows grace.
func newStop(ctx context.Context, grace time.Duration) *stop {
	s := &stop{}
	var endPolling, endWaiting context.CancelFunc
	s.settling, s.endSettling = context.WithCancel(context.WithValue(context.WithoutCancel(ctx), stopKey{}, s))
	s.working, s.endWorking = context.WithCancelCause(s.settling)
	s.polling, endPolling = context.WithCancel(s.settling)
	s.waiting, endWaiting = context.WithCancel(s.settling)
	s.taking, s.endTaking = context.WithCancel(s.working)

	s.after(s.taking, pollGrace, endPolling)
	s.after(s.working, hungGrace, endWaiting)
	s.after(s.working, handlerGrace+settleGrace, s.endSettling)
	s.stages.Go(func() {
		select {
		case <-ctx.Done():
			budget, cancel := context.WithTimeout(s.settling, grace)
			defer cancel()
			s.within(budget)
			<-budget.Done()
		case <-s.settling.Done():
		}
	})
	return s
}

// after calls f a while after stage has ended.
func (s *stop) after(stage context.Context, while time.Duration, f func()) {
	s.stages.Go(func() {
		<-stage.Done()
		backoff.Sleep(s.settling, while)
		f()
	})
}

// upTo returns stage, or the last stage if that one is over.
func (s *stop) upTo(stage context.Context) context.Context {
	if stage.Err() != nil {
		return s.settling
	}
	return stage
}

// within begins the stop, and cancels the handlers when budget ends.
func (s *stop) within(budget context.Context) (forget func() bool) {
	s.mu.Lock()
	if s.began.IsZero() {
		s.began = time.Now()
	}
	s.budgets = append(s.budgets, budget)
	s.mu.Unlock()
	s.endTaking() // only now, so that a handler woken by it finds the deadline
	return context.AfterFunc(budget, func() { s.endWorking(ErrShutdown) })
}

// deadline asks each budget anew, since a Spot notice moves a drain's deadline.
func (s *stop) deadline() (earliest time.Time, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, budget := range s.budgets {
		if d, has := budget.Deadline(); has && (!ok || d.Before(earliest)) {
			earliest, ok = d, true
		}
	}
	return earliest, ok
}

// elapsed is how long ago the stop began, if it has.
func (s *stop) elapsed() (_ time.Duration, begun bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.began), !s.began.IsZero()
}

// dropped notes a poll that SQS may go on filling until end.
func (s *stop) dropped(end time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if end.After(s.strays) {
		s.strays = end
	}
}

// straysLeft is how much longer a dropped poll may take messages.
func (s *stop) straysLeft() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Until(s.strays)
}

func (s *stop) close() {
	s.endSettling()
	s.stages.Wait()
}
