package faulttest_test

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/testground/emulator/sqsemu"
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
		g := group{m.job.queue, f.GroupID}
		r.messages[f.ID], r.groups[g], m.job.messages = m, append(r.groups[g], m), append(m.job.messages, m)
	}
	hidden := len(f.Changes) > len(m.Changes)
	m.Fate = f
	if n := len(f.Receives); n > len(m.receives) {
		m.receives = append(m.receives, &receive{Receive: f.Receives[n-1], message: m, count: n})
	}
	if len(m.receives) == 0 {
		return
	}

	latest := m.receives[len(m.receives)-1]
	if hidden {
		latest.over = time.Time{} // SQS lets a late renewal hide a message that nobody has taken
		renewal := f.Changes[len(f.Changes)-1].Timeout >= r.trial.MinLease
		r.check(renewal || !latest.running() || f.Duplicates > 0, "no message is released while its handler runs", latest)
		r.checkWait(latest)
	}
	if f.State != sqsemu.InFlight {
		latest.end()
	}
	r.check(f.State != sqsemu.Deleted || m.succeeded != nil, "nothing is deleted without success or Discard", latest)
}

// started is told of each message that a handler is given.
func (r *referee) started(ctx context.Context, by *consumer, msg *worker.Message) *receive {
	exposed := r.trial.platform.exposed(by.machine.ID)
	r.mu.Lock()
	defer r.mu.Unlock()
	this := r.handles[*msg.Raw.ReceiptHandle]
	r.check(int(by.running.Load()) <= by.queue.Concurrency, "handlers never exceed Concurrency", by)
	r.checkWait(this)
	if ctx.Err() == nil && !by.machine.dead() && this.Duplicates == 0 {
		r.checkAlone(this)
	}
	this.run = &run{ctx: ctx, began: time.Now()}
	this.run.exposed = exposed && this.live()
	return this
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
	if done := this.succeeded; done != nil && !done.by().machine.dead() && !done.run.deaf {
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

// ended is told of the end of each run, with the handler's error if it returned one.
func (r *referee) ended(this *receive, result cause, err error) {
	machine := this.by().machine
	exposed := r.trial.platform.exposed(machine.ID)
	r.mu.Lock()
	defer r.mu.Unlock()
	run, cancelled := this.run, context.Cause(this.run.ctx)
	run.exposed = run.exposed || exposed && this.live()
	run.deaf = cancelled != nil
	run.cut = errors.Is(cancelled, worker.ErrShutdown) || cancelled == nil && machine.dead()

	switch {
	case result == succeeded:
		this.succeeded = this
	case machine.killed():
		result = crash
	case errors.Is(cancelled, worker.ErrLeaseLost):
		result = leaseLost
	case errors.Is(err, errBreakdown):
		result = brokenDown
	case errors.Is(err, worker.ErrShutdown), errors.Is(err, context.Canceled):
		result = stop
	}
	run.result, r.lastSucceeded[this.by()] = result, result == succeeded
}

func (r *referee) disowned(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.messages[id].disowned = true
}

// checkLease judges a receive once its events are in.
func (r *referee) checkLease(this *receive) {
	lost := this.said(worker.EventLeaseLost)
	r.check(!lost || !r.trial.calm() || this.killed, "without faults, no lease is lost", this)
	if this.run != nil && this.run.redone {
		r.check(lost || this.disowned || this.late, "a delete is retried while the lease lasts", this)
	}
}
