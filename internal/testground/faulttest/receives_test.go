package faulttest_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// This file accounts for every receive, and checks that no message is kept from a worker that could run it.

// cause is what a receive was spent on.
type cause string

const (
	succeeded cause = "a success"
	failed    cause = "the job's own failure"
	rejected  cause = "DeadLetter"
	poisoned  cause = "a crash that the job caused"
	ignored   cause = "a handler that ignored a stop"
	hung      cause = "a handler that ignored its timeout or a lost lease, until a stop"
	deferred  cause = "Defer"
	waited    cause = "a wait for a tracker's claim"
	tooLate   cause = "a job that would expire before its next run"

	crash       cause = "a crash"
	stop        cause = "a stop"
	refusal     cause = "a wait for protection"
	noTurn      cause = "a wait in the worker that risked expiry"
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
	return &poll{by: by, fault: fault, began: time.Now(), wait: wait, informed: by.informed.Load(), shared: by.sharing()}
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
		this.earlier = attribute.ReadRecord(raw.MessageAttributes).Receives
	}
}

// polled is told what the worker heard, and whether the poll's context had ended.
func (r *referee) polled(p *poll, err, ended error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err == nil && len(p.receives) == 0:
		p.by.foundNone = time.Now()
	case err == nil:
		for _, this := range p.receives {
			this.heard = time.Now()
			this.recall()
			p.by.machine.nearLast.markIf(this.scarce())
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
	last := cmp.Or(r.run, &run{})
	switch {
	case r.poll == nil:
		return "a poll that is not known yet"
	case r.heard.IsZero():
		return r.poll.unheard
	case r.confirmed:
		return copied
	case last.givenUp && !r.killed && !r.letGo() && !r.said(worker.EventLeaseLost) && !r.silenced():
		return last.ignoring()
	case slices.Contains([]cause{succeeded, rejected, poisoned, crash, ignored, hung, leaseLost}, last.result), last.result == failed && last.overdue && last.lastAttempt:
		return last.result
	case r.killed:
		return crash
	case r.said(worker.EventLeaseLost), !r.over.IsZero() && r.heard.After(r.over), r.duplicated:
		return leaseLost
	case r.silenced():
		return crash
	case r.wouldExpire(r.over) && r.job.queue.MaxReceives > 0:
		return tooLate
	case last.result == failed && last.overdue && (!r.last() || !r.poll.informed):
		return failed
	case r.stopped:
		return stop
	case r.nearTwelveHours() || r.mayWait.Sub(r.At) > 11*time.Hour: // a kept message needs an hour of them to run in
		return twelveHours
	case r.waitedOut(r.hidden), r.saidAny(func(e event) bool { return e.Kind == worker.EventSettleFailed && r.waitedOut(e.Time) }):
		return noTurn
	case r.late && r.hidden.IsZero(): // its first lease ran out, and its worker could not know
		return leaseLost
	case last.result == failed, last.result == deferred, last.result == stop:
		return last.result
	case r.refused:
		return refusal
	case r.batchLostALease():
		return leaseLost
	}
	return prefetch
}

// ignoring says which cancellation a run ignored. Only a stop earns it a copy, or a job that hangs would never be dead-lettered.
func (r *run) ignoring() cause {
	if cancelled := context.Cause(r.ctx); cancelled != nil && !errors.Is(cancelled, worker.ErrShutdown) {
		return hung
	}
	return ignored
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

// accountFor judges what each of a message's receives was spent on, and how the message ended.
func (r *referee) accountFor(m *message) {
	for _, this := range m.receives {
		if this.poll == nil {
			this.poll = r.droppedPollOf(this)
			r.check(this.poll != nil, "every receive is accounted for", this)
		}
		if this.over.Equal(m.SettledAt) && m.State != sqsemu.DeadLettered {
			continue // it was deleted, or expired
		}
		why := this.spentOn()
		r.seen["receives spent on "+string(why)]++
		if why == prefetch && this.poll.shared && this.run == nil {
			r.check(m.job.queue.Batch.Size > 0 && this.by().machine.abandoned.since(this.heard), "sharing slots never costs a message a receive", this)
		}
		r.checkSpending(this, why)
	}
	switch m.State {
	case sqsemu.DeadLettered:
		r.checkDeadLetter(m.receives[len(m.receives)-1])
	case sqsemu.Expired:
		r.checkExpiry(m)
	}
}

// noteWait is called when a worker shows that it still has a message: it hides it again, or starts it.
func (r *referee) noteWait(this *receive) {
	if this.heard.IsZero() || this.run != nil || this.mayWait.After(this.heard) {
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
	notDue := func(e event) bool { return e.NextRun.After(this.heard) }
	switch {
	case this.said(worker.EventParked), this.copied:
	case slices.ContainsFunc(this.remembered(), func(r *receive) bool { return r.saidAny(notDue) }): // it came back before its backoff was over
	case this.job.queue.Batch.Size > 0 && (this.count > 1 || this.first != this.message): // its turn came after a larger batch, in the same slot
	case (this.scarce() || this.count > 1 && !this.poll.informed) && (!r.copyable(this) || !this.poll.informed || this.said(worker.EventCopyFailed)):
		r.excuse(waitsForSlot, this)
	default:
		r.check(false, "no message waits minutes for a slot", this)
	}
}
