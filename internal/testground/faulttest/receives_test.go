package faulttest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// This file accounts for every receive, and checks that no message is kept from a worker that could run it.

// cause is what a receive was spent on.
type cause string

const (
	succeeded  cause = "a success"
	failed     cause = "the job's own failure"
	rejected   cause = "DeadLetter"
	poisoned   cause = "a crash that the job caused"
	ignored    cause = "a handler that ignored its cancellation"
	brokenDown cause = "a breakdown"

	crash       cause = "a crash"
	stop        cause = "a stop"
	refusal     cause = "a wait for protection"
	twelveHours cause = "SQS's 12 hours"
	copied      cause = "a copy"
	leaseLost   cause = "a lost lease"
	lostReply   cause = "a reply that the network lost"
	droppedPoll cause = "a poll that a stop dropped"

	prefetch   cause = "prefetching"
	ownTimeout cause = "the worker's own timeout"
)

// longestWait is how long a worker may keep a message without starting it. It cannot know
// whether another worker is idle, so the referee takes it that one is.
const longestWait = 2 * time.Minute

// polling is told of each poll that a worker begins.
func (r *referee) polling(by *consumer, fault emulator.Fault, wait time.Duration) *poll {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.checkPollAllowed(by)
	return &poll{
		by: by, fault: fault, began: time.Now(), wait: wait, informed: by.informed.Load(), shared: by.sharing(),
		earned: len(by.runs) > 0 && by.runs[len(by.runs)-1].result == succeeded,
	}
}

// answered is told what SQS replied, or that the caller left before it did.
func (r *referee) answered(p *poll, out *sqs.ReceiveMessageOutput, left bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if out == nil {
		if left && !p.by.machine.dead() || p.by.machine.killed() {
			r.dropped = append(r.dropped, p)
		}
		return
	}
	for _, raw := range out.Messages {
		count, _ := strconv.Atoi(raw.Attributes["ApproximateReceiveCount"])
		this := r.messages[*raw.MessageId].receives[count-1]
		trace := fmt.Sprintf("Root=1-00000000-%024d", len(r.traces))
		this.poll, p.receives, r.traces[trace], raw.Attributes[traceHeader] = p, append(p.receives, this), this, trace
	}
}

// polled is told what the worker heard, and whether the poll's context had ended.
func (r *referee) polled(p *poll, err, ended error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err == nil:
		for _, this := range p.receives {
			this.heard = time.Now()
			p.by.nearLast.markIf(this.last() || this.count+1 == p.by.queue.MaxReceives)
			this.late = this.late || r.trial.MinLease < time.Minute && time.Since(this.At) >= r.trial.MinLease/10
		}
	case p.by.machine.killed():
		p.unheard = crash
	case ended == nil, p.fault.LoseReply, p.fault.Delay+p.fault.ReplyDelay > slowestCall:
		p.unheard = lostReply
	case errors.Is(ended, context.Canceled) && p.by.stoppedSince(p.began):
		p.unheard = droppedPoll
	default:
		p.unheard = ownTimeout
	}
}

// end notes that the message is no longer in flight under this receive.
func (r *receive) end() {
	if !r.over.IsZero() {
		return
	}
	r.over = time.Now()
	if !r.heard.IsZero() {
		c := r.by()
		r.killed, r.stopped, r.refused = c.machine.killed(), c.stoppedSince(r.heard), !c.machine.guard.lastWait().Before(r.heard)
	}
}

// spentOn says why a receive did not end with a delete. A message that reached a worker
// and went back unstarted was prefetched, unless something else explains it.
func (r *receive) spentOn() cause {
	switch {
	case r.poll == nil:
		return "a poll that is not known yet"
	case r.heard.IsZero():
		return r.poll.unheard
	case r.confirmed:
		return copied
	case r.run != nil && r.run.result != stop:
		return r.run.result
	case r.killed:
		return crash
	case r.said(worker.EventLeaseLost), !r.over.IsZero() && r.heard.After(r.over), r.duplicated:
		return leaseLost
	case r.run != nil, r.stopped:
		return stop
	case r.refused:
		return refusal
	case r.batchLostALease():
		return leaseLost
	}
	return prefetch
}

// batchLostALease reports whether a batch worker lost another message's lease while it held this
// one. That cancels a batch which is complete, even in the instant before its handler starts.
func (r *receive) batchLostALease() bool {
	return r.job.queue.Batch.Size > 0 && slices.ContainsFunc(r.by().lostLeases, func(t time.Time) bool {
		return !t.Before(r.heard) && !t.After(r.over)
	})
}

// droppedPollOf finds the poll that took a message after its caller had left.
func (r *referee) droppedPollOf(this *receive) *poll {
	for _, p := range slices.Backward(r.dropped) {
		arrived := p.began.Add(p.fault.Delay)
		if p.by.machine.ID == this.Caller && p.by.queue == this.job.queue && !this.At.Before(arrived) && !this.At.After(arrived.Add(p.wait)) {
			return p
		}
	}
	return nil
}

// accountFor counts what a message's receives were spent on, and judges its last if it was dead-lettered.
func (r *referee) accountFor(m *message) {
	prefetches := 0
	for _, this := range m.receives {
		if this.poll == nil {
			this.poll = r.droppedPollOf(this)
			r.check(this.poll != nil, "every receive is accounted for", this)
		}
		switch this.spentOn() {
		case prefetch:
			prefetches++
			r.check(!this.poll.shared, "sharing slots never costs a message a receive", this)
		case ownTimeout:
			r.seen["receives spent on the worker's own timeout"]++
		}
	}
	if prefetches > 0 {
		r.seen["messages that prefetching cost a receive"]++
	}
	if prefetches > 1 {
		r.seen["messages that prefetching cost more than one receive"]++
	}
	if m.State != sqsemu.DeadLettered {
		return
	}
	for _, this := range m.receives {
		r.seen["receives of dead-lettered messages spent on "+string(this.spentOn())]++
	}
	r.checkLastReceive(m.receives[len(m.receives)-1])
}

// checkLastReceive judges the receive after which SQS dead-lettered a message.
func (r *referee) checkLastReceive(last *receive) {
	why := last.spentOn()
	r.seen["last receives spent on "+string(why)]++
	switch why {
	case prefetch:
		r.check(false, "prefetching never spends a last receive", last)
	case ownTimeout:
		r.check(false, "the worker's own timeout never spends a last receive", last)
	case brokenDown:
		r.checkBreakdown(last)
	case stop, refusal, twelveHours:
		r.checkInterruption(last)
	case droppedPoll:
		if r.trial.Sender { // which cannot copy a message that the worker never saw
			r.excuse("with a Sender, a poll that a stop dropped spends a last receive")
		}
	case lostReply:
		r.excuse("a reply that the network lost spends a last receive")
	}
	if slices.Contains([]cause{failed, rejected, brokenDown, stop, refusal, twelveHours}, why) && last.poll.informed && !last.killed && !last.killedInSend {
		r.check(last.said(worker.EventDeadLettered) || last.said(worker.EventAbandoned), "an event tells of each dead-lettering", last)
	}
}

// checkInterruption judges a last receive that a copy could have refunded.
func (r *referee) checkInterruption(last *receive) {
	switch {
	case !r.trial.Sender:
	case last.said(worker.EventCopyFailed):
		r.seen["last receives spent on an interruption, where an event said why no copy could be sent"]++
	default:
		r.check(false, "with a Sender, an interruption dead-letters only where an event said why no copy could be sent", last)
	}
}

// noteWait is called when a worker shows that it still has a message: it hides it again, or starts it.
func (r *referee) noteWait(this *receive) {
	if this.heard.IsZero() || this.run != nil {
		return
	}
	// Going back for want of protection would cost it a receive, and most refusals soon pass.
	waited := min(time.Since(this.heard), time.Since(this.by().machine.guard.lastWait())) - this.job.queue.Batch.Wait
	if waited > longestWait && this.hoarded.IsZero() {
		this.hoarded = time.Now()
	}
}

// checkHoarding judges a receive once its events are in.
func (r *referee) checkHoarding(this *receive) {
	if this.hoarded.IsZero() || this.saidBefore(worker.EventSettleFailed, this.hoarded) { // then it was on its way back
		return
	}
	// No worker can know beforehand that a message is on its last receive, or that the next job is long.
	switch prefetched := this.poll.earned && !this.poll.shared; {
	case prefetched && this.last() && (!r.copyable(this) || this.said(worker.EventCopyFailed)):
		r.excuse("a message that successes had prefetched waits for a slot on its last receive, and cannot be copied")
	case prefetched && this.count > 1 && !this.poll.informed:
		r.excuse("a redelivery that successes had prefetched waits for a slot, since the redrive policy cannot be read")
	default:
		r.check(false, "no message waits minutes for a slot", this)
	}
}
