package faulttest_test

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// This file checks that a worker that is not working says so, and why.

const (
	statusInterval = 30 * time.Second
	// longestSilence is how long a worker may leave messages waiting beside free slots, and give no Reason.
	longestSilence = 10 * time.Minute
	// recently is for how long a failed call may go on being given as a Reason.
	recently = 2 * time.Minute
)

// watchStatus asks every worker for its Status, until ctx ends.
func (r *referee) watchStatus(ctx context.Context) {
	for backoff.Sleep(ctx, statusInterval) {
		synctest.Wait() // so that nothing is about to change
		for _, m := range r.trial.living() {
			for _, c := range m.consumers {
				if c.inRun.Load() {
					r.checkReason(c, c.Status())
				}
			}
		}
	}
}

func (r *referee) checkReason(c *consumer, status worker.Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	reason, oldest := status.Reason, r.oldestWaiting(c.queue)
	keptIsDue := slices.ContainsFunc(status.Waiting, func(j worker.WaitingJob) bool { return j.Kept && j.NextRun.Before(time.Now()) })
	if threshold := cmp.Or(r.trial.FailureThreshold, 10); threshold > 0 {
		r.check(c.breakerOpen || c.firstFailures < threshold+2*r.trial.capacityFor(c.queue.queuePlan), "many first attempts that fail in a row open the breaker", c)
	}
	if oldest != nil && time.Until(oldest.expiry()) < c.queue.retention()/4 && time.Since(oldest.VisibleAt) > statusInterval && status.Polls == 0 && c.running.Load() == 0 {
		r.check(!slices.Equal(r.obstacles(c), []string{"breaker"}) || !c.informed.Load() || !r.trial.calm(), "the breaker keeps no message waiting until it expires", c, oldest.job.history())
	}
	// An empty reply shows that nothing was waiting then, even if another worker's rhythm leaves a message visible at every look.
	noneWaited := oldest == nil || c.foundNone.After(c.idleSince)
	if c.began.since(c.idleSince) || c.full() || noneWaited && !keptIsDue {
		c.idleSince = time.Now()
	}
	if time.Since(c.idleSince) >= longestSilence {
		r.seen["statuses of a worker that had started nothing for 10 minutes"]++
		if reason == "" && c.recovering() {
			r.excuse(noReasonYet, c)
		} else {
			r.check(reason != "", "a worker that starts nothing for 10 minutes has a Reason", c, r.obstacles(c),
				"last Reason, failed poll and answered poll:", clock(c.lastReason), clock(c.pollFailed.get()), clock(c.pollAnswered.get()))
		}
	}
	if reason != "" {
		c.lastReason = time.Now()
		named := slices.ContainsFunc(r.obstacles(c), func(word string) bool { return strings.Contains(reason, word) })
		r.check(named, "Reason names a true cause, and is empty if there is none", c, reason, r.obstacles(c))
	}
}

// recovering reports whether the worker gave a Reason a moment ago, and its polls are not failing.
func (c *consumer) recovering() bool {
	lately := time.Now().Add(-recently)
	return c.lastReason.After(lately) && (!c.pollFailed.since(lately) || c.pollAnswered.since(c.pollFailed.get()))
}

// full reports whether handlers take up every slot that the worker may use. A limit of 0 wants a Reason.
func (c *consumer) full() bool {
	limit, _ := c.machine.highestLimit(time.Now())
	return limit > 0 && int(c.machine.running.Load()) >= limit || c.queue.Concurrency > 0 && int(c.running.Load()) >= c.queue.Concurrency
}

// oldestWaiting returns the oldest message that a poll of q could get, or nil.
func (r *referee) oldestWaiting(q *queue) (oldest *message) {
	for g, messages := range r.groups {
		if g.queue != q {
			continue
		}
		for _, m := range messages {
			if m.State == sqsemu.Visible && (oldest == nil || m.SentAt.Before(oldest.SentAt)) {
				oldest = m
			}
			if m.State == sqsemu.Visible || q.FIFO && m.State < sqsemu.Deleted {
				break
			}
		}
	}
	return oldest
}

// noteForBreaker counts the first attempts that have failed in a row. It needs the referee's mutex held.
func (c *consumer) noteForBreaker(batch []*receive, err error) {
	for i := range batch {
		if errorOf(i, err) == nil {
			c.firstFailures = 0
			return
		}
	}
	if this := batch[0]; this.run.result == failed && this.run.cancelled == nil && this.count == 1 && this.first == this.message && len(this.runs) == 1 {
		c.firstFailures++
	}
}

// obstacles returns a word for each thing that is seen, from outside, to keep the worker from taking work.
func (r *referee) obstacles(c *consumer) (words []string) {
	now, guard := time.Now(), c.machine.guard
	limit, _ := c.machine.highestLimit(now)
	justFinished := c.lastRun != nil && now.Sub(c.lastRun.ended) < 3*time.Second // its fate waits for the queue's attributes, or for others to share a call
	for word, holds := range map[string]bool{
		"stopping":             c.stoppedSince(now),
		"paused":               !c.pausedAt.IsZero(),
		"limit":                limit == 0,
		"abandoned":            c.full() || c.machine.abandoned.since(now.Add(-recently)), // the rest of its batch may still be going back
		"other queues":         c.machine.slots != nil && len(c.machine.consumers) > 1,
		"running alone":        c.machine.nearLast.since(now.Add(-15*time.Minute - statusInterval)),
		"breaker":              c.breakerOpen,
		"track:":               c.storeFailed.since(now.Add(-recently)),
		"polls":                c.pollFailed.since(now.Add(-recently)),
		"the last poll failed": c.pollFailed.since(c.pollAnswered.get()),
		"deletes":              c.settleFailed.since(now.Add(-recently)) || c.settling.Load() > 0 || justFinished,
		"protection":           guard.lastWait().After(now.Add(-recently)) || guard.Failing() != nil,
		guard.WhyNotReady():    guard.WhyNotReady() != "",
	} {
		if holds {
			words = append(words, word)
		}
	}
	return words
}
