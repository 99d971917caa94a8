package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/afterdelete"
	"github.com/holdfast/holdfast/internal/jobhook"
	"github.com/holdfast/holdfast/worker/internal/fate"
	"github.com/holdfast/holdfast/worker/internal/intake"
	"github.com/holdfast/holdfast/worker/internal/settle"
	"github.com/holdfast/holdfast/worker/internal/stop"
)

var errGoexit = errors.New("the handler called runtime.Goexit")

// call is one call of the handler.
type call struct {
	*run
	messages    []*settle.Message
	given       []*Message // to the handler, which may change them
	lastAttempt []bool
	ctx         context.Context
	cancel      context.CancelCauseFunc
	twelveHours bool // ctx's deadline is for SQS's 12 hours, and not for the JobTimeout
	moveFailed  bool // it is not to be told to move again
	number      uint64
	began       time.Time

	lastSign atomic.Int64 // the time.Duration from began to the last sign of life, or -1
	note     atomic.Pointer[string]

	mu         sync.Mutex // guards the next group, which no longer changes once sealed is set
	sealed     bool       // the handler has returned, though a goroutine of its own may call on
	state      []byte     // the newest checkpoint of this call, or nil
	toldToMove bool
	reported   bool // that it cannot move
	stallTimer *time.Timer
	cleanUps   []afterdelete.Func

	returned  chan struct{} // closed when the handler has, after setting the rest
	results   []result      // one for each message
	cancelled error         // the cause, if the handler's context had ended
	took      time.Duration
}

// call starts the handler on messages.
func (j *job) call(messages []*settle.Message) *call {
	c := &call{run: j.run, messages: messages, moveFailed: !j.stayedFrom.IsZero(), returned: make(chan struct{})}
	rules, onLastReceive := j.rules(), false
	for _, m := range messages {
		if rules.IsLastReceive(m.Receives) && !j.announced {
			j.report.output.Warn("message is on its last receive", j.about(m).attrs()...)
			onLastReceive = true
		}
	}
	if onLastReceive { // that line is the only trace of a message that kills the process
		j.report.output.Wait()
	}

	c.began = time.Now()
	c.lastSign.Store(-1)
	deadline := cmp.Or(j.stayedFrom, c.began).Add(j.cfg.JobTimeout)
	for _, m := range messages {
		if limit := m.HiddenUntilAtMost.Add(-twelveHourMargin); !limit.After(deadline) {
			deadline, c.twelveHours = limit, true
		}
	}
	ctx, cancel := context.WithCancelCause(j.stop.Handlers)
	ctx, stopTimer := context.WithDeadline(ctx, deadline)
	c.ctx, c.cancel = ctx, func(cause error) { cancel(cause); stopTimer() }

	for _, m := range messages {
		m.OnLeaseLost(func() { cancel(ErrLeaseLost) })
		last := rules.LastAttempt(m.Message, c.began)
		c.given, c.lastAttempt = append(c.given, newMessage(m, last)), append(c.lastAttempt, last)
		if !j.announced {
			j.announce(m)
		}
	}
	j.announced = true
	c.watchForStall()
	j.running.add(c)
	go c.callHandler()
	return c
}

func (j *job) announce(m *settle.Message) {
	about := j.about(m)
	if j.whyUnprotected != nil {
		about.event(EventUnprotected, 0, j.whyUnprotected)
	}
	var waited time.Duration
	if !m.SentAt.IsZero() {
		waited = max(0, time.Since(m.SentAt))
	}
	about.event(EventStarted, waited, nil)
}

// callHandler is the handler's goroutine.
func (c *call) callHandler() {
	defer func() {
		if p := recover(); p != nil {
			c.results = slices.Repeat([]result{{err: newPanicError(p)}}, len(c.messages))
		} else if c.results == nil {
			c.results = slices.Repeat([]result{{err: errGoexit}}, len(c.messages))
		}
		c.took, c.cancelled = time.Since(c.began), context.Cause(c.ctx)
		c.seal()
		c.stop.NoteEnd(c.ctx)
		c.running.remove(c)
		close(c.returned)
	}()
	errs := c.handle(callContext{c.ctx, c}, c.given)
	results := make([]result, len(errs))
	for i, err := range errs {
		results[i] = c.read(err)
	}
	c.results = results
}

func (c *call) read(err error) result { return newResult(err, c.ctx.Err(), context.Cause(c.ctx)) }

// await reports whether the handler returned in time.
func (c *call) await() bool {
	select {
	case <-c.returned:
		return true
	case <-c.ctx.Done():
	}
	select {
	case <-c.returned:
		return true
	case <-time.After(stop.HandlerGrace):
		return false
	}
}

// agreedToMove reports whether the handler was told to move, and returned for that.
func (c *call) agreedToMove(r result) bool {
	return c.toldToMove && r.isShutdown && r.choice == noChoice
}

// classify says what a result means for m, given the cause of any cancellation.
func (c *call) classify(m *settle.Message, r result, cancelled error, progressed bool) (fate.Reason, EventKind) {
	switch {
	case r.err == nil:
		return fate.Finished, EventSucceeded
	case r.choice == discard:
		return fate.Finished, EventDiscarded
	case r.choice == deadLetter:
		return fate.Rejected, EventFailed
	case r.choice == later:
		return fate.Deferred, EventDeferred
	case r.choice == retryAfter:
	case errors.Is(cancelled, ErrShutdown), c.agreedToMove(r), r.isShutdown && c.stop.Begun(),
		errors.Is(cancelled, context.DeadlineExceeded) && c.twelveHours && progressed,
		errors.Is(cancelled, ErrLeaseLost) && !m.Lease.Lost(): // the lease was another message's in its batch
		return fate.Interrupted, EventInterrupted
	}
	return fate.Failed, EventFailed
}

// judge turns the ith message's result into a verdict.
func (c *call) judge(i int, r result, progressed bool) verdict {
	v := verdict{cause: r.err, err: r.err, took: c.took, delay: r.delay, ownBackoff: r.choice == retryAfter, lastAttempt: c.lastAttempt[i], progressed: progressed}
	if r.err != nil && c.cancelled != nil && !errors.Is(r.err, c.cancelled) { // a handler's own error often leaves out why it was cancelled
		if v.cause = fmt.Errorf("%w: %w", c.cancelled, r.err); errors.Is(c.cancelled, ErrStalled) {
			v.err = v.cause
		}
	}
	if v.reason, v.event = c.classify(c.messages[i], r, c.cancelled, progressed); v.event == EventFailed && !v.ownBackoff {
		v.delay, v.ownBackoff = c.backoff(c.given[i], v.err)
	}
	return v
}

// tellIntake says how a call went, before its slot is given to another job.
func (r *run) tellIntake(c *call, verdicts []verdict) {
	sum := intake.Result{Took: c.took}
	for i, m := range c.messages {
		sum.Retry, sum.Parked = sum.Retry || m.ReceiveCount() > 1, sum.Parked || !m.FailingSince.IsZero()
		switch v := verdicts[i]; {
		case v.err == nil:
			sum.Succeeded = true
		case v.reason == fate.Failed && !m.Lease.Lost(): // which would say nothing of the handler
			if sum.Err = v.err; m.Failures == 0 && m.Receives == 1 {
				sum.FirstFailures++
			}
		case v.reason == fate.Finished:
			sum.Discarded = true
		}
	}
	switch change := r.intake.Finished(sum); {
	case change.Opened:
		r.report.event(Event{Kind: EventBreakerOpened, Err: change.Err})
	case change.Closed:
		r.report.event(Event{Kind: EventBreakerClosed, Duration: change.OpenFor, Err: change.Err})
	}
}

type callKey struct{}

// callContext is the context that a handler gets.
type callContext struct {
	context.Context
	call *call
}

func (c callContext) Value(key any) any {
	if key == (callKey{}) || (key == afterdelete.Key{} || key == jobhook.Key{}) && c.call.batch.Size == 0 {
		return c.call
	}
	return c.Context.Value(key)
}

func callOf(ctx context.Context) (*call, bool) {
	c, ok := ctx.Value(callKey{}).(*call)
	return c, ok
}

// The methods below implement [afterdelete.Registry] and [jobhook.Job].

func (c *call) AfterDelete(f afterdelete.Func) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.sealed {
		c.cleanUps = append(c.cleanUps, f)
	}
}

func (c *call) Progress() (checkpoint []byte, note string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.state), c.noted()
}

func (c *call) Adopt(checkpoint []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := c.messages[0]; !c.sealed {
		if m.Stored = true; checkpoint != nil {
			m.Checkpoint = slices.Clone(checkpoint)
		}
	}
}

func (c *call) Outcome(err error) jobhook.Outcome {
	r, m := c.read(err), c.messages[0]
	c.mu.Lock()
	defer c.mu.Unlock()
	switch reason, _ := c.classify(m, r, context.Cause(c.ctx), !c.sealed && m.IsNew(c.state)); {
	case err == nil:
		return jobhook.Succeeded
	case reason == fate.Finished || reason == fate.Rejected:
		return jobhook.GivenUp
	case reason != fate.Failed || r.isAgain:
		return jobhook.NoFailure
	case c.lastAttempt[0]:
		return jobhook.Exhausted
	}
	return jobhook.Retried
}

func (c *call) Fault(err error) {
	if c.faults.Note(err); err != nil {
		c.report.log.Warn("jobs are waiting for something that fails", slog.Any("error", err))
	}
}
