package faulttest_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// This file checks that no job is lost, runs twice or runs out of order.

// group is a FIFO queue's message group.
type group struct {
	queue *queue
	id    string
}

// changed sees each change of a message's state.
func (r *referee) changed(f sqsemu.Fate) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.messages[f.ID]
	if m == nil {
		m = &message{job: r.jobs[f.Body]}
		if original := r.landed(f); original != nil {
			m.doneBefore = original.done
		}
		g := group{m.job.queue, f.GroupID}
		r.messages[f.ID], r.groups[g], m.job.messages = m, append(r.groups[g], m), append(m.job.messages, m)
	}
	hidden, duplicated := len(f.Changes) > len(m.Changes), f.Duplicates > m.Duplicates
	m.Fate = f
	if n := len(f.Receives); n > len(m.receives) {
		m.receives = append(m.receives, &receive{Receive: f.Receives[n-1], message: m, count: n, done: m.doneBefore})
	}
	if len(m.receives) == 0 {
		return
	}

	latest := m.receives[len(m.receives)-1]
	latest.duplicated = latest.duplicated || duplicated
	if hidden {
		latest.over = time.Time{} // SQS lets a late renewal hide a message that nobody has taken
		renewal := f.Changes[len(f.Changes)-1].Timeout >= r.trial.MinLease || latest.nearTwelveHours()
		r.check(renewal || !latest.running() || latest.duplicated, "no message is released while its handler runs", latest)
		r.noteWait(latest)
	}
	if f.State != sqsemu.InFlight {
		latest.end()
	}
	if f.State == sqsemu.Deleted && m.succeeded == nil {
		copied := slices.ContainsFunc(m.receives, func(r *receive) bool { return r.confirmed })
		r.check(copied, "nothing is deleted without success, Discard or a confirmed copy", latest)
	}
}

// started is told of each call of a handler, and returns the receive of each of its messages.
func (r *referee) started(ctx context.Context, by *consumer, messages []*worker.Message) (batch []*receive) {
	exposed := r.trial.platform.exposed(by.machine.ID)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, msg := range messages {
		batch = append(batch, r.traces[msg.Raw.Attributes[traceHeader]])
	}
	if batch[0].run == nil { // else its move failed, and it carries on in the slot that it has
		r.checkRoom(batch)
	}
	for i, this := range batch {
		r.noteWait(this)
		r.checkResume(this, messages[i])
		if ctx.Err() == nil && !by.machine.dead() && this.Duplicates == 0 {
			r.checkAlone(this)
		}
		exposedBefore := this.run != nil && this.run.exposed
		this.run = &run{job: this.job, batch: batch, ctx: ctx, began: time.Now(), lostAtStart: errors.Is(context.Cause(ctx), worker.ErrLeaseLost)}
		this.run.exposed = exposedBefore || exposed && this.live()
	}
	by.idleSince = time.Now()
	return batch
}

// checkAlone judges a run that is about to start against the message's other runs.
func (r *referee) checkAlone(this *receive) {
	overlap := slices.ContainsFunc(this.receives, (*receive).live)
	if overlap && this.late {
		r.excuse("two handlers after a late reply, with a lease below the default")
	}
	r.check(!overlap || this.late, "no message has two uncancelled handlers", this)
	if this.job.queue.FIFO && !this.late {
		r.checkOrder(this)
	}
	if done := this.succeeded; done != nil && !done.by().machine.dead() && done.run.cancelled == nil {
		r.check(!r.trial.calm(), "without faults, a finished job does not run again", this)
		done.run.redone = done.run.redone || !isClosed(worker.Stopping(done.run.ctx))
	}
}

func (r *referee) checkOrder(this *receive) {
	siblings := r.groups[group{this.job.queue, this.GroupID}]
	at := slices.Index(siblings, this.message)
	for _, earlier := range siblings[:at] {
		r.check(earlier.State >= sqsemu.Deleted, "FIFO order holds", this, "started before this was settled:", earlier.job.name)
	}
	for _, later := range siblings[at+1:] {
		ran := slices.ContainsFunc(later.receives, func(r *receive) bool { return r.run != nil })
		r.check(!ran, "FIFO order holds", this, "started after", later.job.name)
	}
}

// ended is told of the end of each call of a handler: of each message's result if it did its work, and else of its error.
func (r *referee) ended(batch []*receive, results []cause, err error) {
	c := batch[0].by()
	exposed := r.trial.platform.exposed(c.machine.ID)
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(c.runs) == 0 {
		r.consumers = append(r.consumers, c)
	}
	for i, this := range batch {
		run, cancelled := this.run, context.Cause(this.run.ctx)
		run.exposed = run.exposed || exposed && this.live()
		run.cancelled = cancelled
		run.cut = errors.Is(cancelled, worker.ErrShutdown) && c.stoppedSince(run.began) || cancelled == nil && c.machine.dead()
		run.breakdown, _ = errors.AsType[*breakdown](err)
		run.ended, run.result = time.Now(), cmp.Or(results[i], this.whyUnfinished(err))
		if run.result == succeeded {
			this.succeeded = this
		}
		c.runs = append(c.runs, run)
	}
}

// whyUnfinished tells why a handler that has just returned err did not do all its work.
func (r *receive) whyUnfinished(err error) cause {
	switch cancelled := context.Cause(r.run.ctx); {
	case r.job.poison && errors.Is(err, errKilled):
		return poisoned
	case r.by().machine.killed():
		return crash
	case errors.Is(err, errKilled):
		return ignored
	case r.run.breakdown != nil && !errors.Is(cancelled, worker.ErrShutdown): // after that, any error is an interruption
		return brokenDown
	case r.nearTwelveHours() && r.done > r.doneBefore && !r.uncarried && err != nil:
		return twelveHours
	case errors.Is(cancelled, worker.ErrLeaseLost):
		return leaseLost
	case errors.Is(err, worker.ErrShutdown), errors.Is(cancelled, worker.ErrShutdown):
		return stop
	}
	return failed
}

func (r *referee) disowned(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.messages[id].disowned = true
}

// checkLease judges a receive once its events are in.
func (r *referee) checkLease(this *receive) {
	lost := this.said(worker.EventLeaseLost)
	r.check(!lost || !r.trial.calm() || this.killed || this.nearTwelveHours(), "without faults, no lease is lost", this)
	if this.run != nil && this.run.lostAtStart { // which alone could be a loss at that very instant
		r.check(!this.saidBefore(worker.EventLeaseLost, this.run.began), "no handler starts on a message whose lease is known to be lost", this)
	}
	if this.run != nil && this.run.redone {
		r.check(lost || this.disowned || this.late, "a delete is retried while the lease lasts", this)
	}
}
