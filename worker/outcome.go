package worker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"
)

// minTimeToStay is how far off a stop's deadline must be for a job that could not
// move to start again here. Less than that is a SIGTERM or a Spot notice.
const minTimeToStay = 2 * time.Minute

// outcome is what a handler's result means for its message.
type outcome int

const (
	succeeded    outcome = iota
	decided              // the handler chose with RetryAfter, Discard or DeadLetter
	interrupted          // it goes back through no fault of its own
	lostItsLease         // it failed, but that says nothing of the handler
	failed
)

// conclude acts on what the handler returned. It reports false if the job was to
// move, no copy could be sent, and the handler should be called again here.
func (j *job) conclude(c *call) bool {
	if c.progress.state != nil {
		j.deliveries[0].checkpoint = c.progress.state
	}
	if c.agreedToMove() && j.couldStay(c) {
		return j.move(c)
	}
	outcomes := make([]outcome, len(j.deliveries))
	for i, d := range j.deliveries {
		outcomes[i] = j.classify(c, d, c.results[i])
	}
	j.learn(c, outcomes)
	j.freeSlot()
	forEach(j.deliveries, func(i int, d *delivery) { j.settle(c, d, c.results[i], outcomes[i]) })
	return true
}

// couldStay reports whether nothing forces the job to leave this worker.
func (j *job) couldStay(c *call) bool {
	return c.ctx.Err() == nil && j.runner.stop.leavesAtLeast(minTimeToStay)
}

// move reports whether the job has left. It keeps the slot until that is known.
func (j *job) move(c *call) bool {
	d, err := j.deliveries[0], c.results[0].err
	d.event(EventInterrupted, c.took, err)
	if !d.replaceWithCopy(0) {
		if j.couldStay(c) { // the send took time
			d.renewMessage()
			return false
		}
		d.handBack(0, err)
	}
	j.freeSlot()
	return true
}

func (j *job) classify(c *call, d *delivery, r result) outcome {
	switch cancelled := cmp.Or(c.cancelled, context.Cause(j.ctx)); {
	case r.err == nil:
		return succeeded
	case r.decision != nil:
		return decided
	case errors.Is(cancelled, ErrShutdown), c.agreedToMove(), r.gaveWay && j.runner.stop.stopping():
		return interrupted
	case errors.Is(cancelled, context.DeadlineExceeded) && c.endsAtLimit && d.progressed(d.checkpoint):
		return interrupted
	case !errors.Is(c.cancelled, ErrLeaseLost):
		return failed
	case d.leaseIsLost():
		return lostItsLease
	}
	return interrupted // by the lost lease of another message in its batch
}

// learn tells the breaker and the poller how the job went, before its slot is given to another.
func (j *job) learn(c *call, outcomes []outcome) {
	r := j.runner
	if slices.Contains(outcomes, failed) {
		r.settler.returns.noteFailure()
	}
	if slices.Contains(outcomes, succeeded) {
		r.settler.recall(r.breaker.succeeded(c.number))
		r.poller.jobSucceeded(c.took, j.deliveries[0].count > 1)
		return
	}
	for i, d := range j.deliveries {
		if outcomes[i] == failed {
			r.breaker.failed(d.id, c.number, c.took, c.results[i].err)
		}
	}
	if choice := c.results[0].decision; choice == nil || choice.fate != discard {
		r.poller.jobFailed()
	}
}

// settle gives one message its fate.
func (j *job) settle(c *call, d *delivery, r result, o outcome) {
	if o == succeeded {
		d.event(EventSucceeded, c.took, nil)
		d.finish(c.cleanUp())
		return
	}
	err, cause := r.err, c.explain(r.err)
	if errors.Is(c.cancelled, ErrStalled) {
		err = cause // nothing else would say that it stalled
	}
	switch {
	case o == interrupted:
		d.event(EventInterrupted, c.took, err)
		d.handBack(0, cause)
	case o != decided:
		d.event(EventFailed, c.took, err)
		d.retry(j.backoff(d.message, err), cause)
	case r.decision.fate == discard:
		d.event(EventDiscarded, c.took, err)
		d.finish(nil)
	case r.decision.fate == retry:
		d.event(EventFailed, c.took, err)
		d.release(r.decision.delay, cause, nil)
	default:
		d.event(EventFailed, c.took, err)
		if !d.sendToDeadLetterQueue(r.reason(), cause) {
			d.release(j.backoff(d.message, err), cause, nil)
		}
	}
}

func (j *job) backoff(m *Message, err error) (delay time.Duration) {
	defer func() {
		if p := recover(); p != nil {
			j.runner.report.log.Error("Config.Backoff panicked", slog.Any("error", newPanicError(p)))
			delay = defaultBackoff(m, err)
		}
	}()
	return j.runner.backoff(m, err)
}
