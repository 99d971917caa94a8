package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/worker/internal/fate"
	"github.com/holdfast/holdfast/worker/internal/intake"
	"github.com/holdfast/holdfast/worker/internal/settle"
)

// againAfter is the wait between calls of a handler that cannot start its job yet.
const againAfter = 5 * time.Second

// conclude acts on what the handler returned.
func (j *job) conclude(c *call) {
	defer c.cancel(nil)
	progressed := c.saveCheckpoint()
	if c.results[0].isAgain && j.batch.Size == 0 {
		j.waitToCallAgain(c)
		return
	}
	j.announced = false
	if c.agreedToMove(c.results[0]) && c.abandoned == nil {
		j.move(c, progressed)
		return
	}

	verdicts := make([]verdict, len(c.messages))
	for i := range verdicts {
		verdicts[i] = c.judge(i, progressed)
	}
	j.tellIntake(c, verdicts)
	if len(j.messages) == 0 {
		j.freeSlot()
	}
	forEach(c.messages, func(i int, m *settle.Message) { j.carryOut(m, verdicts[i]) })
}

// move hands back a job that has agreed to go. If it cannot go unharmed, its handler is called again.
func (j *job) move(c *call, progressed bool) {
	j.about(c.messages[0]).event(EventInterrupted, c.took, c.results[0].err)
	j.messages, j.stayedFrom = slices.Clone(c.messages), c.began
	v := because(fate.Interrupted, c.results[0].err)
	v.Progressed, v.stayWhile = progressed, c.ctx
	j.handBack(v)
}

// waitToCallAgain keeps a message whose job cannot start yet, unless the machine or the message has to go.
func (j *job) waitToCallAgain(c *call) {
	j.messages, j.stayedFrom, j.waitsSince = slices.Clone(c.messages), time.Time{}, cmp.Or(j.waitsSince, c.began)
	backoff.Sleep(j.stop.Receiving, againAfter)
	v := because(fate.Unstarted, c.results[0].err)
	v.took = c.took
	switch {
	case time.Until(j.messages[0].HiddenUntilAtMost) < twelveHourNotice:
		v.Reason = fate.Interrupted
	case j.rules().WaitedOutClaim(j.messages[0].Message, j.waitsSince, time.Now()):
		v.Reason = fate.Overdue
	case j.stop.Begun():
	case j.protection.waitedFor() && j.intake.State().Polls == 0:
		v.stayWhile = j.stop.Receiving
	default:
		return
	}
	j.handBack(v)
	if len(j.messages) > 0 && j.stop.Begun() {
		backoff.Sleep(j.stop.Handlers, againAfter)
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
func (c *call) judge(i int, progressed bool) verdict {
	r := c.results[i]
	v := verdict{cause: r.err, err: r.err, took: c.took, logOnly: c.abandoned != nil, cleanUp: c.cleanUpAfter(r.err)}
	v.Delay, v.OwnBackoff, v.Progressed = r.delay, r.choice == retryAfter, progressed
	if r.err != nil && c.cancelled != nil && !errors.Is(r.err, c.cancelled) { // a handler's own error often leaves out why it was cancelled
		v.cause = fmt.Errorf("%w: %w", c.cancelled, r.err)
		if errors.Is(c.cancelled, ErrStalled) {
			v.err = v.cause
		}
	}
	v.Reason, v.event = c.classify(c.messages[i], r, c.cancelled, progressed)
	if v.event == EventFailed && !v.OwnBackoff {
		v.Delay, v.OwnBackoff = c.askBackoff(c.given[i], v.err)
	}
	return v
}

// askBackoff returns Config.Backoff's answer, if there is one.
func (r *run) askBackoff(m *Message, err error) (delay time.Duration, ok bool) {
	if r.cfg.Backoff == nil {
		return 0, false
	}
	defer func() {
		if p := recover(); p != nil {
			r.report.log.Error("Config.Backoff panicked", slog.Any("error", newPanicError(p)))
		}
	}()
	return r.cfg.Backoff(m, err), true
}

// tellIntake says how a call went, before its slot is given to another job.
func (r *run) tellIntake(c *call, verdicts []verdict) {
	sum := intake.Result{Took: c.took}
	for i, m := range c.messages {
		sum.Retry, sum.Parked = sum.Retry || m.ReceiveCount() > 1, sum.Parked || !m.FailingSince.IsZero()
		switch v := verdicts[i]; {
		case v.err == nil:
			sum.Succeeded = true
		case v.Reason == fate.Failed && !m.Lease.Lost(): // which would say nothing of the handler
			sum.Err = v.err
			if m.Failures == 0 && m.Receives == 1 {
				sum.FirstFailures++
			}
		case v.Reason == fate.Finished:
			sum.Discarded = true
		}
	}
	r.intake.Finished(sum)
}
