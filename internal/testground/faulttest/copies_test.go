package faulttest_test

import (
	"errors"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// This file checks copies, checkpoints and DeadLetter.

// traceHeader is the system attribute in which the link names each receive.
// A copy keeps it, and so shows which receive it came from.
const traceHeader = "AWSTraceHeader"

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
	r.check(!this.running(), "no copy is sent while the handler runs", this)
	r.check(!this.copied, "a send that has landed is not repeated", this)

	var result cause
	if this.run != nil {
		result = this.run.result
	}
	if q := this.job.queue; aws.ToString(in.QueueUrl) == q.URL {
		r.check(!q.FIFO, "there are no copies on a FIFO queue", this)
		// A handler that fails once a stop or a lost lease has cancelled it has given way, whatever its error.
		ownResult := slices.Contains([]cause{succeeded, failed, brokenDown, rejected}, result) && !this.run.cut && !errors.Is(this.run.cancelled, worker.ErrLeaseLost)
		r.check(!ownResult, "only an interruption is refunded by a copy", this)
	} else {
		r.check(result == rejected, "only DeadLetter sends to the dead-letter queue", this)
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
	default:
		this.killedInSend = this.by().machine.killed()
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
	this.done = done
	this.uncarried = this.uncarried || err != nil && this.run.ctx.Err() == nil && !errors.Is(err, worker.ErrShutdown)
	c := this.by()
	if stopping := isClosed(worker.Stopping(this.run.ctx)); stopping && !c.stopped.since(time.Now()) && r.trial.calm() && r.copyable(this) && c.queue.Batch.Size == 0 && this.live() {
		r.check(errors.Is(err, worker.ErrShutdown), "a stop moves a job at its next checkpoint", this, err)
	}
}

// copyable reports whether nothing but a fault can keep a copy from being sent.
func (r *referee) copyable(this *receive) bool {
	return r.trial.Sender && !r.trial.SendsDenied && !this.job.queue.FIFO && len(this.job.attributes) < maxAttributes && this.poll.informed
}

// checkResume judges what a handler is given. It needs r.mu held.
func (r *referee) checkResume(this *receive, msg *worker.Message) {
	if this.job.queue.Batch.Size == 0 {
		r.check(stepsIn(msg.Checkpoint) == this.done, "a job carries on from its last checkpoint", this, msg.Checkpoint, this.done)
	}
	if len(msg.Checkpoint) > 0 {
		r.seen["runs that began at a checkpoint"]++
	}
	r.check(msg.ID == this.job.messages[0].ID, "a copy's handler sees the first id", this)
	r.check(msg.LastAttempt == this.last() || !this.poll.informed, "LastAttempt is true on the last receive alone", this)
}

// checkCopy judges a receive once its events are in. It sent one copy at most,
// so there is at most one duplicate for each fault if each duplicate has a fault of its own.
func (r *referee) checkCopy(this *receive) {
	if !this.copied || this.State == sqsemu.Deleted && this.count == len(this.receives) {
		return
	}
	switch {
	case this.killed:
		r.seen["duplicates from a crash between a copy and its delete"]++
	case !this.confirmed:
		r.seen["duplicates from a send that landed unheard"]++
	case this.said(worker.EventSettleFailed), this.said(worker.EventLeaseLost), this.late, this.duplicated, this.disowned:
		r.seen["duplicates from a delete that failed"]++
	default:
		r.check(false, "a copy leaves a duplicate only after a fault", this)
	}
}
