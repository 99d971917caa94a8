package faulttest_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/jobhook"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/track"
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
		m.inherited.first = m
		if original := r.landed(f); original != nil {
			m.inherited = original.carried
		}
		g := group{m.job.queue, f.GroupID}
		r.messages[f.ID], r.groups[g], m.job.messages = m, append(r.groups[g], m), append(m.job.messages, m)
	}
	hidden, duplicated := len(f.Changes) > len(m.Changes), f.Duplicates > m.Duplicates
	m.Fate = f
	if n := len(f.Receives); n > len(m.receives) {
		this := &receive{Receive: f.Receives[n-1], message: m, past: m.inherited, count: n}
		if !this.due.After(time.Now()) {
			this.since = cmp.Or(this.since, f.Receives[0].At)
		}
		m.receives, m.job.receives = append(m.receives, this), append(m.job.receives, this)
	}
	if len(m.receives) == 0 {
		return
	}

	latest := m.receives[len(m.receives)-1]
	latest.duplicated = latest.duplicated || duplicated
	if hidden {
		latest.over = time.Time{} // SQS lets a late renewal hide a message that nobody has taken
		latest.hidden, latest.overdue = time.Now(), r.pastDeadline(latest)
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
	if before := batch[0].run; before == nil || before.result != stop && before.result != waited { // else it has kept its slot
		r.checkRoom(batch)
	}
	for i, this := range batch {
		r.noteWait(this)
		r.checkRetry(this, messages[i])
		if ctx.Err() == nil && !by.machine.dead() && this.Duplicates == 0 {
			r.checkAlone(this)
		}
		this.run = &run{batch: batch, ctx: ctx, began: time.Now(), lastAttempt: messages[i].LastAttempt, lostAtStart: errors.Is(context.Cause(ctx), worker.ErrLeaseLost)}
		this.run.exposed, this.runs = exposed && this.live(), append(this.runs, this.run)
	}
	by.idleSince = time.Now()
	return batch
}

// working is told when the handler inside any tracker begins, and by leave when it returns.
func (r *referee) working(ctx context.Context, messages []*worker.Message, deaf bool) (batch []*receive, leave func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	lead, done := r.traces[messages[0].Raw.Attributes[traceHeader]], stepsIn(messages[0].Checkpoint)
	switch {
	case lead.by().machine.dead():
	case r.trial.tracks(lead.job.queue):
		r.checkTracked(lead, done)
	default:
		r.check(done >= lead.done, "a job carries on from its newest checkpoint", lead, done, lead.done)
	}
	if done > 0 {
		r.seen["runs that began at a checkpoint"]++
	}
	run := lead.run
	run.working, run.deaf, run.from, lead.done = ctx, deaf, done, done
	return run.batch, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		run.working = nil
	}
}

// checkAlone judges a run that is about to start against the message's other runs.
func (r *referee) checkAlone(this *receive) {
	for _, other := range this.receives {
		switch {
		case other.live() && this.late:
			r.excuse(lateReply, this)
		case other.live():
			r.check(false, "no message has two uncancelled handlers", this)
		case other.running() && r.trial.calm() && other.by().inRun.Load() && !other.by().machine.dead():
			r.check(other.nearTwelveHours() || this.late, "without faults, no job starts beside a handler that ignores its cancellation", this)
		}
	}
	if this.fifo() && !this.late && this.State != sqsemu.Expired {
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

// ended is told of the end of each call of a handler.
func (r *referee) ended(batch []*receive, err error) {
	c := batch[0].by()
	exposed := r.trial.platform.exposed(c.machine.ID)
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, this := range batch {
		run, err, cancelled := this.run, errorOf(i, err), context.Cause(this.run.ctx)
		run.exposed = run.exposed || exposed && this.live()
		run.cancelled, run.givenUp = cancelled, cancelled != nil && c.stoppedSince(run.began) && this.abandonedSince(run.began)
		run.cut = errors.Is(cancelled, worker.ErrShutdown) && c.stoppedSince(run.began) || cancelled == nil && c.machine.dead()
		run.ended, run.result, run.overdue = time.Now(), this.resultOf(err), r.pastDeadline(this)
		if errors.Is(err, track.ErrDone) {
			r.check(slices.ContainsFunc(this.job.receives, func(r *receive) bool { return r != this && r.run != nil }), "a tracker drops only the duplicates of a job that ran", this)
		}
		if run.result == succeeded {
			this.succeeded = this
		}
		this.noteStored(err)
		this.notePast(err)
		c.lastRun = run
	}
	c.noteForBreaker(batch, err)
}

// resultOf says what it means that a handler has just returned err.
func (r *receive) resultOf(err error) cause {
	choice, _ := askedFor(err)
	switch cancelled := context.Cause(r.run.ctx); {
	case err == nil, errors.Is(err, errDiscarded), errors.Is(err, track.ErrDone):
		return succeeded
	case errors.Is(err, errRejected):
		return rejected
	case r.job.poison && errors.Is(err, errKilled):
		return poisoned
	case r.by().machine.killed():
		return crash
	case errors.Is(err, errKilled):
		return r.run.ignoring()
	case errors.Is(err, jobhook.ErrAgain):
		return waited
	case choice == "deferred for":
		return deferred
	case choice == "retry after":
		return failed
	case r.nearTwelveHours() && r.run.progressed() && !errors.Is(err, errFailed):
		return twelveHours
	case errors.Is(cancelled, worker.ErrLeaseLost):
		return leaseLost
	case errors.Is(err, worker.ErrShutdown), errors.Is(cancelled, worker.ErrShutdown): // after that, any error is an interruption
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
	lostForNothing := func(this *receive, e event) bool {
		return e.Kind == worker.EventLeaseLost && !this.killed && !this.nearTwelveHours() && !this.job.expired()
	}
	r.check(!r.trial.calm() || !this.admitted(lostForNothing), "without faults, no lease is lost", this)
	startedLost := func(this *receive, e event) bool { // lostAtStart alone could be a loss at that very instant
		return e.Kind == worker.EventLeaseLost && this.run != nil && this.run.lostAtStart && e.Time.Before(this.run.began)
	}
	r.check(!this.admitted(startedLost), "no handler starts on a message whose lease is known to be lost", this)
	if this.run != nil && this.run.redone {
		r.check(this.said(worker.EventLeaseLost) || this.disowned || this.late, "a delete is retried while the lease lasts", this)
	}
}
