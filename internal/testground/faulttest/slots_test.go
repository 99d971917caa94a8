package faulttest_test

import (
	"math"
	"slices"
	"time"
)

// This file checks Concurrency, shared Slots, pauses and the size of batches.

// limitChange is a call of SetLimit.
type limitChange struct {
	at    time.Time
	limit int
}

// setLimit changes a machine's limit, and notes that under one lock so that the notes are in order.
func (r *referee) setLimit(m *machine, limit int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m.limits = append(m.limits, limitChange{time.Now(), max(0, limit)})
	m.slots.SetLimit(limit)
}

// setPaused pauses or resumes a worker.
func (r *referee) setPaused(c *consumer, paused bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if paused {
		c.pausedAt = time.Now()
		c.Pause()
	} else {
		c.pausedAt = time.Time{}
		c.Resume()
	}
}

// highestLimit returns the highest limit at any instant since t, and when it first changed since then, if it has.
func (m *machine) highestLimit(t time.Time) (highest int, changed time.Time) {
	if m.slots == nil {
		return math.MaxInt, changed
	}
	for _, change := range slices.Backward(m.limits) {
		highest = max(highest, change.limit)
		if change.at.Before(t) {
			break
		}
		changed = change.at
	}
	return highest, changed
}

// sharing reports whether another worker is taking work from the same slots.
func (c *consumer) sharing() bool {
	return c.machine.slots != nil && slices.ContainsFunc(c.machine.consumers, func(other *consumer) bool {
		return other != c && other.inRun.Load() && !other.stoppedSince(time.Now())
	})
}

// checkPollAllowed judges a poll as it begins. It needs r.mu held.
func (r *referee) checkPollAllowed(by *consumer) {
	r.check(by.pausedAt.IsZero() || !by.pausedAt.Before(time.Now()), "a paused worker makes no poll", by)
	limit, _ := by.machine.highestLimit(time.Now())
	r.check(limit > 0, "a limit of 0 starts no poll", by)
}

// checkRoom judges a handler call as it starts. It needs r.mu held.
func (r *referee) checkRoom(batch []*receive) {
	first := slices.MinFunc(batch, func(a, b *receive) int { return a.poll.began.Compare(b.poll.began) })
	c := first.by()
	if c.machine.killed() {
		return // a real process would start nothing now, and an emulated one only winds down
	}
	r.check(int(c.running.Load()) <= r.trial.capacityFor(c.queue.queuePlan), "handlers never exceed Concurrency", first)
	r.check(len(batch) <= max(1, c.queue.Batch.Size), "no batch exceeds its Size", first)

	running := int(c.machine.running.Load())
	if limit, _ := c.machine.highestLimit(time.Now()); running <= limit {
		return
	}
	limit, changed := c.machine.highestLimit(r.slotReserved(first))
	recent, _ := c.machine.highestLimit(time.Now().Add(-4 * time.Second))
	switch {
	case running > limit:
		r.check(false, "no job starts above the limit", first, running, c.machine.limits)
	case first.run == nil && !changed.After(first.heard):
		r.seen["jobs that a poll brought above a lowered limit"]++
	case c.queue.Batch.Size > 0, // which was filling
		r.trial.Platform != "bare" && c.machine.guard.acquired.since(changed),
		running <= recent && (first.count > 1 || first.run != nil || first.first != first.message): // its lease or the queue's attributes were awaited
		r.excuse(aboveLimit, first)
	default:
		r.check(false, "only a poll that was open when the limit was lowered starts a job above it", first, running, c.machine.limits)
	}
}

// slotReserved is the earliest that the slot of this can have been reserved. A batch has that
// of the poll which began it, and the messages of that poll may have run or gone back since.
func (r *referee) slotReserved(this *receive) time.Time {
	c, began := this.by(), this.poll.began
	if c.queue.Batch.Size == 0 {
		return began
	}
	filling := began.Add(-c.queue.Batch.Wait)
	earliest := filling
	for _, other := range r.traces {
		if other.by() == c && !other.heard.Before(filling) && !other.heard.After(began) && other.poll.began.Before(earliest) {
			earliest = other.poll.began
		}
	}
	return earliest
}
