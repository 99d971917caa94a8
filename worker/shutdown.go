package worker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/deadline"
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
	// flushGrace is what is left for the last deletes and releases. With
	// handlerGrace, eventGrace and the default ShutdownGrace it makes 29 s.
	flushGrace = 3 * time.Second
)

// Stopping returns a channel that is closed when the worker running this handler
// begins to stop or drain. The job may go on until [StopDeadline], or checkpoint
// and return [ErrShutdown]. Outside a handler the channel is nil, which never closes.
func Stopping(ctx context.Context) <-chan struct{} {
	if s, ok := ctx.Value(stopKey{}).(*shutdown); ok {
		return s.receiveCtx.Done()
	}
	return nil
}

// StopDeadline returns when a stop or drain will cancel this handler, if one is
// under way and has a deadline. A later call may return an earlier time.
func StopDeadline(ctx context.Context) (time.Time, bool) {
	if s, ok := ctx.Value(stopKey{}).(*shutdown); ok {
		return s.deadline()
	}
	return time.Time{}, false
}

type stopKey struct{}

// shutdown ends a run in stages. Each context lasts as long as one activity may.
type shutdown struct {
	receiveCtx context.Context // starting new polls; ends when the stop begins
	pollCtx    context.Context // polls that are open; ends pollGrace after receiveCtx
	handlerCtx context.Context // handlers; ends at the stop's deadline
	requestCtx context.Context // deletes and releases that may have hung; ends hungGrace after handlerCtx
	flushCtx   context.Context // renewals, and the last deletes and releases; ends last

	endReceiving, endFlushing context.CancelFunc
	cancelHandlers            context.CancelCauseFunc
	cutShort                  atomic.Bool // the stop had to cancel a handler, or give up a delete
	stages                    sync.WaitGroup

	mu              sync.Mutex
	began           time.Time
	graces          []context.Context // the handlers are cancelled when the first of these ends
	droppedPollsEnd time.Time         // when the polls that the stop cancelled will have ended at SQS
}

// newShutdown returns a shutdown that begins when ctx ends, if not before, and then allows grace.
func newShutdown(ctx context.Context, grace time.Duration) *shutdown {
	s := &shutdown{}
	var endPolls, endRequests context.CancelFunc
	s.flushCtx, s.endFlushing = context.WithCancel(context.WithValue(context.WithoutCancel(ctx), stopKey{}, s))
	s.handlerCtx, s.cancelHandlers = context.WithCancelCause(s.flushCtx)
	s.pollCtx, endPolls = context.WithCancel(s.flushCtx)
	s.requestCtx, endRequests = context.WithCancel(s.flushCtx)
	s.receiveCtx, s.endReceiving = context.WithCancel(s.handlerCtx)

	s.after(s.receiveCtx, pollGrace, endPolls)
	s.after(s.handlerCtx, hungGrace, endRequests)
	s.after(s.handlerCtx, handlerGrace+flushGrace, s.endFlushing)
	s.stages.Go(func() {
		select {
		case <-ctx.Done():
			graceCtx, cancel := context.WithTimeout(s.flushCtx, grace)
			defer cancel()
			s.begin(graceCtx)
			<-graceCtx.Done()
		case <-s.flushCtx.Done():
		}
	})
	return s
}

// after calls f a while after stage has ended.
func (s *shutdown) after(stage context.Context, while time.Duration, f func()) {
	s.stages.Add(1)
	context.AfterFunc(stage, func() {
		defer s.stages.Done()
		backoff.Sleep(s.flushCtx, while)
		f()
	})
}

// untilStage returns stage, or the last stage if that one is over.
func (s *shutdown) untilStage(stage context.Context) context.Context {
	if stage.Err() != nil {
		return s.flushCtx
	}
	return stage
}

// begin begins the stop, and cancels the handlers when grace ends.
func (s *shutdown) begin(grace context.Context) (forget func() bool) {
	s.mu.Lock()
	if s.began.IsZero() {
		s.began = time.Now()
	}
	s.graces = append(s.graces, grace)
	s.mu.Unlock()
	s.endReceiving() // only now, so that a handler woken by it finds the deadline
	return context.AfterFunc(grace, func() { s.cancelHandlers(ErrShutdown) })
}

// deadline is worked out on each call, since a Spot notice moves a drain's deadline.
func (s *shutdown) deadline() (earliest time.Time, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, grace := range s.graces {
		if d, has := deadline.Of(grace); has && (!ok || d.Before(earliest)) {
			earliest, ok = d, true
		}
	}
	return earliest, ok
}

// leavesAtLeast reports whether no stop will cancel the handlers within d.
func (s *shutdown) leavesAtLeast(d time.Duration) bool {
	end, ok := s.deadline()
	return !ok || time.Until(end) >= d
}

// elapsed is how long ago the stop began, if it has.
func (s *shutdown) elapsed() (_ time.Duration, begun bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.began), !s.began.IsZero()
}

// pollDropped notes a poll that SQS may go on filling until end.
func (s *shutdown) pollDropped(end time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if end.After(s.droppedPollsEnd) {
		s.droppedPollsEnd = end
	}
}

// droppedPollsLeft is how much longer a dropped poll may take messages.
func (s *shutdown) droppedPollsLeft() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Until(s.droppedPollsEnd)
}

// noteCutShort lets Drain know if ctx ended because the stop ran out of time.
func (s *shutdown) noteCutShort(ctx context.Context) {
	if errors.Is(context.Cause(ctx), ErrShutdown) {
		s.cutShort.Store(true)
	}
}

// stopping reports whether the stop has begun.
func (s *shutdown) stopping() bool { return s.receiveCtx.Err() != nil }

func (s *shutdown) close() {
	s.endFlushing()
	s.stages.Wait()
}
