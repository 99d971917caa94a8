package faulttest_test

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// This file checks copies, and what a job carries from one run to the next.

// traceHeader is the system attribute in which the link names each receive.
// A copy keeps it, and so shows which receive it came from.
const traceHeader = "AWSTraceHeader"

// longestPark is how long a retry may be put off, unless the handler asked for longer.
const longestPark = 4*time.Minute + time.Second

// sending is told of each send that a worker begins, and returns the receive that it is a copy of.
func (r *referee) sending(in *sqs.SendMessageInput) *receive {
	r.mu.Lock()
	defer r.mu.Unlock()
	this := r.traces[aws.ToString(in.MessageSystemAttributes[traceHeader].StringValue)]
	if this == nil {
		r.check(false, "a copy keeps its trace header", aws.ToString(in.MessageBody))
		return nil
	}
	kept := aws.ToString(in.MessageBody) == this.Body && aws.ToString(in.MessageGroupId) == this.GroupID
	for name, value := range this.job.attributes {
		kept = kept && aws.ToString(in.MessageAttributes[name].StringValue) == *value.StringValue
	}
	r.check(kept, "a copy is of the message as received", this)
	if this.carried, this.copiedEarly = this.past, this.running(); this.copiedEarly {
		givesUp := errors.Is(context.Cause(this.run.ctx), worker.ErrShutdown) && this.by().stoppedSince(time.Now()) && time.Duration(in.DelaySeconds)*time.Second >= r.trial.MinLease
		r.check(givesUp, "only a stop copies a job whose handler runs, and it leaves that a lease to end in", this)
	}
	r.check(!this.copied, "a send that has landed is not repeated", this)

	r.check(!r.trial.NoCopies, "NoCopies sends nothing", this)

	last := cmp.Or(this.run, &run{})
	if aws.ToString(in.QueueUrl) != this.job.queue.URL {
		expiring := this.wouldExpire(time.Now()) || this.last() && this.waitedOut(time.Now())
		r.check(last.result == rejected || expiring, "only DeadLetter, or a job that would expire, is sent to the dead-letter queue", this)
		return this
	}
	r.check(!this.fifo(), "there are no copies on a FIFO queue", this)
	ended := last.result == succeeded || last.result == rejected || last.result == failed && last.lastAttempt
	r.check(!ended || last.givenUp, "a job that has ended is not copied", this)
	r.check(time.Duration(in.DelaySeconds)*time.Second <= max(longestPark, time.Until(this.mayWait)+time.Minute), "a copy is not put off for long", this, in.DelaySeconds)
	if last.result == failed && !last.progressed() && !last.givenUp && this.job.queue.MaxReceives > 0 && !this.last() && len(this.runs) == 1 {
		this.parked = cmp.Or(this.parked, time.Now())
		this.carried.parked = this.parked
		r.check(last.ended.Sub(this.parked) <= max(0, cmp.Or(r.trial.RetryFor, time.Hour)), "no job is parked after its deadline", this)
	}
	return this
}

// sent is told what the worker heard of a send.
func (r *referee) sent(this *receive, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case this == nil:
	case err == nil:
		this.confirmed = true
	case this.run != nil: // the worker now decides again
		this.run.overdue = this.run.overdue || r.pastDeadline(this)
	}
}

// landed notes that a copy is in a queue. It needs r.mu held.
func (r *referee) landed(f sqsemu.Fate) (from *receive) {
	if from = r.traces[f.TraceHeader]; from != nil {
		from.copied = true
	}
	return from
}

// deadLetterChanged sees each change in a dead-letter queue. A message that SQS moved there has been received.
func (r *referee) deadLetterChanged(f sqsemu.Fate) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.jobs[f.Body].deadLettered = true
	if len(f.Receives) == 0 {
		r.landed(f)
		r.seen["messages that DeadLetter sent"]++
	}
}

// checkpointed is told of each call of Checkpoint, with what it returned.
func (r *referee) checkpointed(this *receive, done int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := this.by()
	if c.queue.Batch.Size > 0 || (r.trial.NoCopies || this.fifo()) && !r.trial.Tracked {
		r.check(err != nil, "Checkpoint refuses a state that cannot be carried", this)
		return
	}
	this.done, this.run.checkpoints = done, append(this.run.checkpoints, time.Now())
	if stopping := isClosed(worker.Stopping(this.run.ctx)); stopping && !c.stopped.since(time.Now()) && r.trial.calm() && r.copyable(this) && this.live() {
		r.check(errors.Is(err, worker.ErrShutdown), "a stop moves a job at its next checkpoint", this, err)
	}
}

// copyable reports whether nothing but a fault can keep a copy from being sent.
func (r *referee) copyable(this *receive) bool {
	return !r.trial.NoCopies && !r.trial.SendsDenied && !this.fifo() && len(this.job.attributes) < maxAttributes &&
		r.trial.Latency < time.Second && cmp.Or(this.over, time.Now()).Sub(this.first.SentAt)+time.Second < this.job.queue.retention()
}

var putOff = regexp.MustCompile(`(deferred for|retry after) ([^:]+)`)

// askedFor reads a Defer or a RetryAfter, which may be the tracker's, from its text.
func askedFor(err error) (choice string, wait time.Duration) {
	if err == nil {
		return "", 0
	}
	if match := putOff.FindStringSubmatch(err.Error()); match != nil {
		choice = match[1]
		wait, _ = time.ParseDuration(match[2]) // which Duration.String wrote
	}
	return choice, wait
}

// recall allows for what a worker remembers of a message that comes back to it, which no copy has carried:
// a later time to run, or a clock that a Defer or a checkpoint cleared. It needs r.mu held.
func (r *receive) recall() {
	for _, own := range r.remembered() {
		if own.mayWait.After(r.mayWait) {
			r.mayWait = own.mayWait
		}
		if own.parked.IsZero() || !r.parked.IsZero() && own.parked.After(r.parked) {
			r.parked = own.parked
		}
	}
}

// notePast is told of the error with which a run has just ended. It needs r.mu held.
func (r *receive) notePast(err error) {
	_, wait := askedFor(err)
	r.mayWait, r.deferred = time.Now().Add(wait), r.run.result == deferred
	if r.run.givenUp { // so the job may or may not carry this result
		r.parked = time.Time{}
		return
	}
	r.due = r.mayWait
	switch {
	case r.deferred, r.run.progressed():
		r.since, r.parked = time.Time{}, time.Time{}
	case r.run.result == failed:
		r.since = cmp.Or(r.since, r.receives[0].At)
	}
	if r.run.result == failed {
		r.failures++
	}
}

// checkRetry judges a call of the handler against the job's past. It needs r.mu held.
func (r *referee) checkRetry(this *receive, msg *worker.Message) {
	trimmed := !this.deferred && this.job.queue.Retention > 0 // a retry may come early, so as not to expire
	r.check(time.Until(this.due) < time.Second || trimmed, "no job runs before it is due", this, this.due)
	r.check(msg.ID == this.first.ID, "a copy's handler sees the first id", this)
	r.check(msg.ReceiveCount > this.failures, "ReceiveCount counts every retry", this, msg.ReceiveCount)
	r.check(!msg.LastAttempt || this.last() && r.pastDeadline(this), "LastAttempt is true only on a last receive past the deadline", this)
	r.check(this.run == nil || !this.run.lastAttempt || this.run.result != failed, "a failure of the last attempt is the job's end", this)
}

// checkCopy judges a receive once its events are in. It sent one copy at most,
// so there is at most one duplicate for each fault if each duplicate has a fault of its own.
func (r *referee) checkCopy(this *receive) {
	r.check(!this.copiedEarly || this.killed || this.abandonedSince(this.run.began), "no copy is sent while the handler runs, unless that is abandoned", this)
	failedForNothing := func(this *receive, e event) bool {
		return e.Kind == worker.EventCopyFailed && r.copyable(this) && !this.stopped && !this.killed && !this.nearTwelveHours() && this.spentOn() != rejected
	}
	r.check(!r.trial.calm() || len(this.job.messages) > 1 || !this.admitted(failedForNothing), "without faults, no copy fails", this)
	if this.copied && this.State != sqsemu.Expired && (this.State != sqsemu.Deleted || this.count < len(this.receives)) {
		r.seen["duplicates that copies left"]++
		r.check(!this.confirmed || this.deleteFailed(), "a copy leaves a duplicate only after a fault", this)
	}
}
