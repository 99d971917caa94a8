package faulttest_test

import (
	"cmp"
	"slices"
	"time"

	"github.com/holdfast/holdfast/worker"
)

// This file checks the breaker. Its state is read from each worker's events, and judged against the handlers' results.

const (
	defaultThreshold = 10
	// safeBacklog is how many messages a worker needs for a breakdown to dead-letter none, with default settings.
	safeBacklog = 15
)

// breakerAt reports whether the worker's breaker was open at t, and since when it had been so.
func (s *conduct) breakerAt(t time.Time) (open bool, since time.Time) {
	for _, e := range s.breaker {
		if !e.Time.After(t) {
			open, since = e.Kind == worker.EventBreakerOpened, e.Time
		}
	}
	return open, since
}

// checkBreaker judges when a worker's breaker opened and closed, once its events are in.
func (r *referee) checkBreaker(c *consumer) {
	threshold := cmp.Or(r.trial.FailureThreshold, defaultThreshold)
	if threshold < 0 {
		r.check(len(c.breaker) == 0, "a negative FailureThreshold never opens the breaker", c)
		return
	}

	var lastSuccess, firstBegan time.Time // of the runs that have ended since that success
	failing := map[*job]bool{}
	for i, this := range c.runs {
		if this.result == succeeded {
			lastSuccess, firstBegan = this.ended, time.Time{}
			clear(failing)
			continue
		}
		if firstBegan.IsZero() || this.began.Before(firstBegan) {
			firstBegan = this.began
		}
		if this.result != brokenDown || !this.ended.After(lastSuccess) || this.cancelled != nil || overtaken(this, c.runs[:i]) {
			continue
		}
		failing[this.job] = true
		// Failures are not in a row while a job that started among them may still succeed.
		if len(failing) >= threshold && !slices.ContainsFunc(c.runs[i+1:], func(other *run) bool {
			return !other.began.Before(firstBegan) && !other.began.After(this.ended)
		}) {
			open, _ := c.breakerAt(this.ended)
			r.check(open, "FailureThreshold failures in a row open the breaker", c, this.ended)
		}
	}

	for i, e := range c.breaker {
		if e.Kind == worker.EventBreakerClosed {
			proven := i > 0 && slices.ContainsFunc(c.runs, func(run *run) bool {
				return run.result == succeeded && !run.began.Before(c.breaker[i-1].Time) && !run.ended.After(e.Time)
			})
			r.check(proven, "only the success of a job that started after the breaker opened closes it", c, e.Time)
		}
	}
}

// overtaken reports whether, of the runs that ended before this one, a success began after
// it did, or after an earlier run of its job had ended. Such a failure is no sign of an outage.
func overtaken(this *run, earlier []*run) bool {
	since := this.began
	if first := slices.IndexFunc(earlier, func(r *run) bool { return r.job == this.job }); first >= 0 && earlier[first].ended.Before(since) {
		since = earlier[first].ended
	}
	return slices.ContainsFunc(earlier, func(r *run) bool { return r.result == succeeded && !r.began.Before(since) })
}

// checkBreakdown judges a last receive that a breakdown spent. Each lasts under an hour, so the receive before
// must have fallen outside it, or met a closed breaker, or a fault that kept its message from being hidden.
func (r *referee) checkBreakdown(last *receive) {
	if r.trial.FailureThreshold < 0 {
		return
	}
	before := last.receives[last.count-2] // whose worker chose how long the message hid
	if last.job.backlogOf == last.run.breakdown && r.trial.FailureThreshold == 0 && r.trial.calm() {
		blameless := !slices.ContainsFunc(last.receives, func(r *receive) bool {
			return r.spentOn() != brokenDown || !r.said(worker.EventReleased) // as when a stop or a crash comes first
		})
		if blameless && foundOnlyLeftovers(before) {
			r.excuse("a worker that starts in a breakdown finds too few messages left to open its breaker")
		} else {
			r.check(!blameless, "a breakdown dead-letters nothing of a backlog", last)
		}
	}
	if before.spentOn() != brokenDown || before.run.breakdown != last.run.breakdown {
		r.excuse("a message comes to a breakdown with one receive left")
		return
	}
	wasOpen, opened := before.by().breakerAt(before.run.ended.Add(-time.Nanosecond))
	_, changed := before.by().breakerAt(last.At)
	switch {
	case !wasOpen || !changed.Equal(opened):
		r.excuse("a breakdown dead-letters a message whose worker's breaker was closed")
	case !before.saidBefore(worker.EventReleased, last.At), !before.poll.informed, before.duplicated:
		r.excuse("a breakdown dead-letters a message that a fault kept from being hidden")
	default:
		r.check(false, "once the breaker is open, a breakdown spends no last receive", last)
	}
}

// foundOnlyLeftovers reports whether the worker began after the backlog came, when
// others had hidden all but a few of its messages. To that worker it is no backlog.
func foundOnlyLeftovers(this *receive) bool {
	tried := map[*job]bool{}
	for _, run := range this.by().runs {
		if run.breakdown == this.run.breakdown && !run.began.After(this.run.began) {
			tried[run.job] = true
		}
	}
	return this.by().began.get().After(this.job.messages[0].SentAt) && len(tried) < defaultThreshold
}
