package faulttest_test

import (
	"cmp"
	"slices"
	"time"

	"github.com/holdfast/holdfast/worker"
)

// This file judges dead letters and expiries. Each fails the seed, unless a rule allows it or an excuse covers it.

// lastMoments is the end of a message's retention, in which no retry fits.
const lastMoments = 5 * time.Second

// lastMinute is the end of a message's retention, in which a worker that cannot start it on its last receive gives it up.
const lastMinute = time.Minute

func (q *queue) retention() time.Duration { return cmp.Or(q.Retention, 4*24*time.Hour) }
func (m *message) expiry() time.Time      { return m.SentAt.Add(m.job.queue.retention()) }

// pastDeadline reports whether the job may have had all its retries when its worker next decides, which may wait for the queue's attributes.
func (r *referee) pastDeadline(this *receive) bool {
	soon := time.Now().Add(3 * time.Second)
	return soon.Sub(cmp.Or(this.since, this.receives[0].At)) >= cmp.Or(r.trial.RetryFor, time.Hour) ||
		soon.Sub(this.first.SentAt) >= this.job.queue.retention()*3/4
}

// wouldExpire reports whether a job that goes back at t cannot run again within its
// message's retention. Only Defer puts that off: a retry must come early instead.
func (r *receive) wouldExpire(t time.Time) bool {
	wasDeferred := r.lastRunBy(r.expiry()).result == deferred || slices.ContainsFunc(r.job.receives, func(r *receive) bool { return r.deferred })
	return r.expiry().Sub(t) < lastMoments || wasDeferred && r.expiry().Sub(r.mayWait) < lastMoments
}

// waitedOut reports whether, by t, r's worker has had it waiting for half of what was
// left of its retention or, on its last receive, until its last minute. Then it must go.
// A call that only waited for the tracker is part of that wait.
func (r *receive) waitedOut(t time.Time) bool {
	since, left := r.heard, r.expiry().Sub(t)-time.Millisecond // SQS gives a worker whole milliseconds
	for _, run := range r.runs {
		if run.result != waited {
			since = run.ended
		}
	}
	return !r.running() && t.Sub(since) >= left && (!r.last() || left <= lastMinute)
}

// lastRunBy returns the last of r's runs that were over by t, or an empty one.
// A worker that keeps a message may run it again after it has expired.
func (r *receive) lastRunBy(t time.Time) *run {
	for _, run := range slices.Backward(r.runs) {
		if run.result != "" && !run.ended.After(t) {
			return run
		}
	}
	return &run{}
}

// idleSince is when r's worker got it, or when the last of its runs that were over by t ended.
func (r *receive) idleSince(t time.Time) time.Time { return cmp.Or(r.lastRunBy(t).ended, r.heard) }

// checkSpending judges a receive that the message could not spare: one of its last two, or one that made progress.
func (r *referee) checkSpending(this *receive, why cause) {
	scarce := this.scarce()
	progressed := slices.ContainsFunc(this.runs, (*run).progressed) && !r.trial.Tracked
	switch {
	case why == failed && (this.run.lastAttempt || this.run.overdue && !this.run.progressed()):
	case slices.Contains([]cause{failed, deferred}, why) && scarce && !this.run.overdue && !this.overdue:
		r.check(false, "a job is parked or deferred without spending its last two receives", this)
	case slices.Contains([]cause{failed, deferred, stop, ignored, refusal, noTurn, twelveHours, prefetch}, why) && (scarce || progressed):
		r.check(r.trial.NoCopies || this.fifo() || this.said(worker.EventCopyFailed), "a copy saves progress and the last two receives, unless an event says why not", this)
	}
}

// checkDeadLetter judges the receive after which SQS dead-lettered a message.
func (r *referee) checkDeadLetter(last *receive) {
	why := last.spentOn()
	switch {
	case why == failed && last.run.overdue && (last.run.lastAttempt || !last.poll.informed):
		r.seen["dead letters: a failure after the deadline"]++
	case why == rejected, why == poisoned, why == tooLate, why == noTurn:
		r.seen["dead letters: "+string(why)]++
	case why == crash:
		r.excuse(lastCrashed, last)
	case why == lostReply:
		r.excuse(lastUnheard, last)
	case why == leaseLost:
		r.excuse(lastLeaseLost, last)
	case why == droppedPoll:
		r.excuse(lastDropped, last)
	case why == hung:
		r.excuse(lastHung, last)
	case why == stop, why == ignored, why == twelveHours: // checkSpending holds that no copy could be sent
		r.excuse(lastInterrupted, last)
	case (why == succeeded || why == copied) && last.deleteFailed():
		r.excuse(lastNotDeleted, last)
	default:
		r.check(false, "no message is dead-lettered unless a rule allows it", why, last)
	}
	if slices.Contains([]cause{failed, rejected, stop, ignored, hung, twelveHours, tooLate, noTurn}, why) && last.poll.informed && !last.killed && !last.silenced() {
		r.check(last.said(worker.EventDeadLettered), "an event tells of each dead-lettering", last)
	}
}

// putOffTooLong reports whether e is the last word on when r's job runs again, and names a time after its message expires.
func putOffTooLong(r *receive, e event) bool {
	return e.Time.Before(r.expiry()) && !e.NextRun.Before(r.expiry()) && e.NextRun.Equal(r.nextRun())
}

// strandedAt reports whether a fault had left r hidden when it expired, at t. A call that
// began after that shows nothing: SQS refuses every renewal and release of a message that is gone.
func (r *receive) strandedAt(t time.Time) bool {
	return r.late || r.duplicated || r.disowned || r.saidBefore(worker.EventLeaseLost, t) || r.saidBefore(worker.EventSettleFailed, t.Add(2*slowestCall))
}

// checkExpiry judges a message that outlasted its queue's retention. Whether
// the workers could have taken one that was waiting is for [referee.checkReason].
func (r *referee) checkExpiry(m *message) {
	if len(m.receives) == 0 || m.receives[len(m.receives)-1].over.Before(m.SettledAt) {
		r.check(m.Delay < m.job.queue.retention(), "no copy is delayed until it expires", m.job.history())
		r.seen["expiries: in a backlog"]++
		return
	}
	last := m.receives[len(m.receives)-1]
	atWork := func(run *run) bool {
		mayStillWait := m.SettledAt.Sub(last.heard) < lastMinute // since a wait for the tracker ends only between its calls
		return !run.began.After(m.SettledAt) && run.ended.After(m.SettledAt.Add(-lastMoments)) && (run.result != waited || mayStillWait)
	}
	dueAtTheEnd := func(e event) bool { // after a failure so late that half of what was left could do no better
		return m.SettledAt.Sub(e.Time) <= 2*lastMoments && e.NextRun.Before(m.SettledAt) && m.SettledAt.Sub(e.NextRun) <= lastMoments
	}
	switch why := last.spentOn(); {
	case why == succeeded, why == copied, slices.ContainsFunc(last.runs, atWork):
		r.seen["expiries: of a job that was running or done"]++
	case last.heard.IsZero(), last.killed, last.strandedAt(m.SettledAt):
		r.excuse(expiredAfterFault, last)
	case m.SettledAt.Sub(last.heard) < lastMoments:
		r.seen["expiries: of a message that left the backlog in its last moments"]++
	case !last.poll.informed:
		r.excuse(expiredUnknown, last)
	case last.wouldExpire(last.heard) && (m.job.queue.MaxReceives == 0 || m.SettledAt.Sub(last.heard) < time.Minute):
		r.seen["expiries: of a job that was not due in time, with no dead-letter queue"]++
	case last.admitted(putOffTooLong):
		r.check(false, "no retry is put off until its message expires", why, last)
	case last.saidAny(dueAtTheEnd):
		r.seen["expiries: of a retry that fell due in its last moments"]++
	case why == ignored, why == hung:
		r.excuse(expiredIgnored, last)
	case m.SettledAt.Sub(last.idleSince(m.SettledAt)) < lastMinute && (!r.trial.calm() || r.trial.Latency > time.Second): // one slow call can take the rest
		r.excuse(expiredAfterFault, last)
	case !last.said(worker.EventReleased):
		r.check(false, "no message expires while its worker has it waiting", why, last)
	case m.SettledAt.Sub(last.nextRun()) < 2*slowestCall: // its release was slow to arrive
		r.excuse(expiredAfterFault, last)
	default:
		r.check(false, "no message expires unless a rule allows it", why, last)
	}
}
