package faulttest_test

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/worker"
)

// This file matches what workers say to receives. An event names only a job's first message and its
// ReceiveCount, so it can fit several receives: of duplicates, or of one that ends as the next begins.

// longestDecision is how long a message's fate can wait for the queue's attributes, a look-up and a send.
const longestDecision = time.Minute

// event is what a worker said.
type event struct {
	worker.Event
	by *consumer
}

// fits reports whether e can be about r. If it names a receive that followed r too, it is about that one.
func (r *receive) fits(e event) bool {
	if !r.namedBy(e) {
		return false
	}
	if r.last() || r.copied || r.late { // word of which may come at any time
		return true
	}
	return !slices.ContainsFunc(r.job.receives, func(next *receive) bool {
		return next.namedBy(e) && next.follows(r) && next.heard.Before(e.Time)
	})
}

// namedBy reports whether r had reached e's worker by then, and has e's id and count.
func (r *receive) namedBy(e event) bool {
	if r.heard.IsZero() || e.by != r.by() || e.MessageID != r.first.ID || e.Time.Before(r.heard) {
		return false
	}
	extra := e.ReceiveCount - r.earlier - r.count
	return extra == 0 || extra > 0 && extra <= r.mostKeptRetries()
}

// mostKeptRetries is how much r's worker can have added to the ReceiveCount, by keeping the message after its failures.
func (r *receive) mostKeptRetries() (n int) {
	for _, own := range r.remembered() {
		n += own.failures - own.inherited.failures
	}
	return n + r.failures - r.inherited.failures
}

// follows reports whether r reached a worker after earlier was over.
func (r *receive) follows(earlier *receive) bool {
	over := !earlier.over.IsZero() && !r.At.Before(earlier.over)
	returned := earlier.run == nil || !earlier.running() && r.heard.After(earlier.run.ended)
	return over && returned && r.heard.After(earlier.heard)
}

// said reports whether an event of the given kind fits r.
func (r *receive) said(kind worker.EventKind) bool { return r.saidBefore(kind, time.Now()) }

func (r *receive) saidBefore(kind worker.EventKind, t time.Time) bool {
	return r.saidAny(func(e event) bool { return e.Kind == kind && e.Time.Before(t) })
}

func (r *receive) saidAny(match func(event) bool) bool {
	return slices.ContainsFunc(r.job.events, func(e event) bool { return match(e) && r.fits(e) })
}

// admitted reports whether an event that fits r shows a breach, whichever of the receives that it fits it is about.
func (r *receive) admitted(breach func(*receive, event) bool) bool {
	return r.saidAny(func(e event) bool {
		return breach(r, e) && !slices.ContainsFunc(r.job.receives, func(other *receive) bool { return other.fits(e) && !breach(other, e) })
	})
}

// nextRun is when r's worker last said that the job would run again.
func (r *receive) nextRun() time.Time {
	for _, e := range slices.Backward(r.job.events) {
		if !e.NextRun.IsZero() && r.fits(e) {
			return e.NextRun
		}
	}
	return time.Time{}
}

// abandonedSince reports whether r's worker has said, since t, that the handler ignores its cancellation.
func (r *receive) abandonedSince(t time.Time) bool {
	return r.saidAny(func(e event) bool { return e.Kind == worker.EventAbandoned && e.Time.After(t) })
}

// letGo reports whether r's worker has said that it put the message back, or tried to settle it.
func (r *receive) letGo() bool {
	return r.said(worker.EventReleased) || r.said(worker.EventCopied) || r.said(worker.EventSettleFailed)
}

// silenced reports whether r's worker was killed while it still had the message, though SQS had let that go.
// A late reply or a slow send lets a worker's part outlast the lease.
func (r *receive) silenced() bool {
	machine, end := r.by().machine, r.over
	if r.run != nil && r.run.ended.After(end) {
		end = r.run.ended
	}
	return machine.killed() && machine.died.get().Before(end.Add(longestDecision)) && !r.letGo()
}
