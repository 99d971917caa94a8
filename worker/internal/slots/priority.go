package slots

import (
	"time"

	"github.com/holdfast/holdfast/internal/moment"
)

// This file decides which of several queues gets a free slot. SQS cannot poll two
// queues in one call, and only a poll tells whether a queue has work, so looking
// at an empty queue takes a slot too. All but [Queue.AwaitsProtector] and [Queue.Resumed]
// need the pool's mutex held.

const (
	// restFactor keeps the polls of empty queues to a fifth of the slots' time while another queue has work.
	restFactor = 5
	// maxRest bounds the rest after a poll that hung, or among very many queues.
	maxRest = 2 * time.Minute
	// maxLookPatience is the longest that lower queues wait to hear whether an empty queue still is.
	maxLookPatience = 100 * time.Millisecond
	// joinPatience lets workers that start together all find their queues before the first slot is given.
	joinPatience = time.Second
)

// priorityState is what the last polls showed of one queue.
type priorityState struct {
	hasWork  bool // the last poll brought a message
	backlog  bool // it also came back full and at once
	nextSize int  // the most jobs that the next poll may ask for
	lastTurn uint64

	promptReply   time.Duration
	expectedUntil time.Time // until then it keeps its place, though its poller is busy with a call
	restUntil     time.Time
	inReady       bool // its poller is waiting for the protector
}

// sharedOffer is [Queue.offer] where other workers contend for the slots. None of them prefetches.
func (q *Queue) sharedOffer(now time.Time) (_ Reservation, retryAt time.Time) {
	p := q.pool
	free := p.limit - p.used.Claimed()
	if free <= 0 || q.ownRoom() <= 0 {
		return Reservation{}, time.Time{}
	}
	busy, withoutPoll := false, 0
	for _, m := range p.members {
		busy = busy || m.hasWork && m.contends(now)
		if m.used.Reserved == 0 {
			withoutPoll++
		}
		if m != q {
			retryAt = moment.Next(now, retryAt, m.expectedUntil)
		}
	}
	if busy && q.rests(now) {
		return Reservation{}, moment.Next(now, retryAt, q.restUntil)
	}

	allowed, left := free, free
	for _, m := range p.members {
		switch {
		case m == q || !m.contends(now) || busy && m.rests(now):
		case !busy: // idle queues take turns, or the highest would keep a scarce slot for ever
			if m.lastTurn < q.lastTurn {
				left--
			}
		case m.priority > q.priority:
			left -= m.belowCap()
		case m.priority == q.priority:
			allowed = min(allowed, q.evenShare(m, free))
		}
	}
	jobs := min(allowed, left, q.ownRoom(), q.wanted.Most, q.nextSize)
	if jobs <= 0 {
		return Reservation{}, retryAt
	}
	return Reservation{Jobs: jobs, Shared: true, ShortPoll: busy || jobs > 1 || free < withoutPoll}, time.Time{}
}

// ownRoom is how many more jobs the worker's own limits allow. A job that is settling has
// freed its slot for others, but a worker whose deletes are stuck must not take ever more.
func (q *Queue) ownRoom() int {
	return min(q.maxJobs, 2*q.size()-q.used.Settling) - q.used.Claimed()
}

// contends reports whether the worker is waiting for a slot, or is about to.
func (q *Queue) contends(now time.Time) bool {
	return q.wantsSlot() && q.ownRoom() > 0 || now.Before(q.expectedUntil) && q.belowCap() > 0
}

// belowCap is how many more jobs the worker's Concurrency allows.
func (q *Queue) belowCap() int { return q.maxJobs - q.used.Claimed() }

// rests reports whether an empty queue should leave the slots to those with work:
// for its rest, and in any case until one of them has had a turn.
func (q *Queue) rests(now time.Time) bool {
	return !q.hasWork && (now.Before(q.restUntil) || q.lastTurn > q.pool.lastBusyTurn)
}

// evenShare is how many of the free slots q may take and leave it and other even.
// An odd one goes to the queue that has waited longer.
func (q *Queue) evenShare(other *Queue, free int) int {
	twice := free + other.used.Claimed() - q.used.Claimed()
	if q.lastTurn <= other.lastTurn {
		twice++
	}
	return max(twice/2, free-other.belowCap())
}

// AwaitsProtector withdraws the queue's demand while its worker asks the protector. It keeps its place unless that takes long.
func (q *Queue) AwaitsProtector(promptReply time.Duration) {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	q.want(Demand{})
	if q.pool.shared() {
		q.expectedUntil, q.inReady = time.Now().Add(promptReply), true
	}
}

// Resumed keeps the worker's place until its poller has woken from a pause.
func (q *Queue) Resumed() {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	q.expectedUntil = time.Now().Add(maxLookPatience)
}

// readyReturned restores the places of the others that wait for the protector, if this
// worker's own wait was long. Theirs is likely to end now too, and priority should decide.
func (q *Queue) readyReturned() {
	q.inReady = false
	now := time.Now()
	if now.Before(q.expectedUntil) {
		return
	}
	for _, m := range q.pool.members {
		if m.inReady && !now.Before(m.expectedUntil) {
			m.expectedUntil = now.Add(maxLookPatience)
		}
	}
}

// tookTurn notes a poll. Lower queues wait for its reply if that is likely to bring, or to reveal, a backlog.
func (q *Queue) tookTurn(promptReply time.Duration) {
	p, now := q.pool, time.Now()
	first := q.lastTurn == 0
	p.turns++
	q.lastTurn, q.promptReply = p.turns, promptReply
	if q.hasWork {
		p.lastBusyTurn = p.turns
	}
	switch {
	case q.backlog || first:
		q.expectedUntil = now.Add(promptReply)
	case !q.hasWork:
		q.expectedUntil = now.Add(min(promptReply, maxLookPatience))
	default: // a steady trickle would otherwise keep every lower queue waiting
		q.expectedUntil = time.Time{}
	}
}

func (q *Queue) notePoll(result PollResult) {
	q.hasWork, q.backlog, q.nextSize = result.Jobs > 0, result.Backlog, max(1, result.Jobs)
	if q.backlog {
		q.nextSize *= 2
	}
	p := q.pool
	if !p.shared() {
		return
	}
	now := time.Now()
	if q.hasWork {
		q.expectedUntil = now.Add(q.promptReply)
		return
	}
	// Each of the other queues may be empty too, and all of them together get a fifth.
	cycle := result.Took * time.Duration(restFactor*(len(p.members)-1)*q.used.Reserved) / time.Duration(max(1, p.limit))
	q.expectedUntil = time.Time{}
	if until := now.Add(min(cycle-result.Took, maxRest)); until.After(q.restUntil) {
		q.restUntil = until
	}
}
