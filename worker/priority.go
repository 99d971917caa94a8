package worker

import "time"

// This file decides which of several queues gets a free slot. SQS cannot poll two
// queues in one call, and only a poll tells whether a queue has work, so looking
// at an empty queue takes a slot too. All but [share.expect] and [share.resumed] need
// the Slots' mutex held.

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

// standing is what the last polls showed of one queue.
type standing struct {
	hasWork  bool // the last poll brought a message
	backlog  bool // it also came back full and at once
	nextSize int  // the most jobs that the next poll may ask for
	lastTurn uint64

	promptReply   time.Duration
	expectedUntil time.Time // until then it keeps its place, though its poller is busy with a call
	restUntil     time.Time
	inReady       bool // its poller is waiting for the protector
}

// pollResult is how a poll went.
type pollResult struct {
	jobs    int
	backlog bool
	took    time.Duration // how long it kept its slots from other queues
}

// sharedOffer is [share.offer] where other workers contend for the slots. None of them prefetches.
func (sh *share) sharedOffer(now time.Time) (_ reservation, retryAt time.Time) {
	s := sh.slots
	free := s.limit - s.used.claimed()
	if free <= 0 || sh.ownRoom() <= 0 {
		return reservation{}, time.Time{}
	}
	busy, withoutPoll := false, 0
	for _, m := range s.members {
		busy = busy || m.hasWork && m.contends(now)
		if m.used.reserved == 0 {
			withoutPoll++
		}
		if m != sh {
			retryAt = earliestAfter(now, retryAt, m.expectedUntil)
		}
	}
	if busy && sh.rests(now) {
		return reservation{}, earliestAfter(now, retryAt, sh.restUntil)
	}

	allowed, left := free, free
	for _, m := range s.members {
		switch {
		case m == sh || !m.contends(now) || busy && m.rests(now):
		case !busy: // idle queues take turns, or the highest would keep a scarce slot for ever
			if m.lastTurn < sh.lastTurn {
				left--
			}
		case m.priority > sh.priority:
			left -= m.belowCap()
		case m.priority == sh.priority:
			allowed = min(allowed, sh.evenShare(m, free))
		}
	}
	jobs := min(allowed, left, sh.ownRoom(), sh.wanted.most, sh.nextSize)
	if jobs <= 0 {
		return reservation{}, retryAt
	}
	return reservation{jobs: jobs, shared: true, brief: busy || jobs > 1 || free < withoutPoll}, time.Time{}
}

// ownRoom is how many more jobs the worker's own limits allow. A job that is settling has
// freed its slot for others, but a worker whose deletes are stuck must not take ever more.
func (sh *share) ownRoom() int {
	return min(sh.maxJobs, 2*sh.size()-sh.used.settling) - sh.used.claimed()
}

// contends reports whether the worker is waiting for a slot, or is about to.
func (sh *share) contends(now time.Time) bool {
	return sh.wanted.most > 0 && sh.ownRoom() > 0 || now.Before(sh.expectedUntil) && sh.belowCap() > 0
}

// belowCap is how many more jobs the worker's Concurrency allows.
func (sh *share) belowCap() int { return sh.maxJobs - sh.used.claimed() }

// rests reports whether an empty queue should leave the slots to those with work:
// for its rest, and in any case until one of them has had a turn.
func (sh *share) rests(now time.Time) bool {
	return !sh.hasWork && (now.Before(sh.restUntil) || sh.lastTurn > sh.slots.lastBusyTurn)
}

// evenShare is how many of the free slots sh may take and leave it and other even.
// An odd one goes to the queue that has waited longer.
func (sh *share) evenShare(other *share, free int) int {
	twice := free + other.used.claimed() - sh.used.claimed()
	if sh.lastTurn <= other.lastTurn {
		twice++
	}
	return max(twice/2, free-other.belowCap())
}

// expect keeps the worker's place while it asks its protector, but not if that takes long.
func (sh *share) expect(promptReply time.Duration) {
	sh.slots.mu.Lock()
	defer sh.slots.mu.Unlock()
	if sh.slots.shared() {
		sh.expectedUntil, sh.inReady = time.Now().Add(promptReply), true
	}
}

// resumed keeps the worker's place until its poller has woken from a pause.
func (sh *share) resumed() {
	sh.slots.mu.Lock()
	defer sh.slots.mu.Unlock()
	sh.expectedUntil = time.Now().Add(maxLookPatience)
}

// readyReturned restores the places of the others that wait for the protector, if this
// worker's own wait was long. Theirs is likely to end now too, and priority should decide.
func (sh *share) readyReturned() {
	sh.inReady = false
	now := time.Now()
	if now.Before(sh.expectedUntil) {
		return
	}
	for _, m := range sh.slots.members {
		if m.inReady && !now.Before(m.expectedUntil) {
			m.expectedUntil = now.Add(maxLookPatience)
		}
	}
}

// tookTurn notes a poll. Lower queues wait for its reply if that is likely to bring, or to reveal, a backlog.
func (sh *share) tookTurn(promptReply time.Duration) {
	s, now := sh.slots, time.Now()
	first := sh.lastTurn == 0
	s.turns++
	sh.lastTurn, sh.promptReply = s.turns, promptReply
	if sh.hasWork {
		s.lastBusyTurn = s.turns
	}
	switch {
	case sh.backlog || first:
		sh.expectedUntil = now.Add(promptReply)
	case !sh.hasWork:
		sh.expectedUntil = now.Add(min(promptReply, maxLookPatience))
	default: // a steady trickle would otherwise keep every lower queue waiting
		sh.expectedUntil = time.Time{}
	}
}

func (sh *share) notePoll(result pollResult) {
	sh.hasWork, sh.backlog, sh.nextSize = result.jobs > 0, result.backlog, max(1, result.jobs)
	if sh.backlog {
		sh.nextSize *= 2
	}
	s := sh.slots
	if !s.shared() {
		return
	}
	now := time.Now()
	if sh.hasWork {
		sh.expectedUntil = now.Add(sh.promptReply)
		return
	}
	// Each of the other queues may be empty too, and all of them together get a fifth.
	cycle := result.took * time.Duration(restFactor*(len(s.members)-1)*sh.used.reserved) / time.Duration(max(1, s.limit))
	sh.expectedUntil = time.Time{}
	if until := now.Add(min(cycle-result.took, maxRest)); until.After(sh.restUntil) {
		sh.restUntil = until
	}
}

// earliestAfter returns the earlier of a and b that is after now, or the zero time.
func earliestAfter(now, a, b time.Time) time.Time {
	switch {
	case b.After(now) && (!a.After(now) || b.Before(a)):
		return b
	case a.After(now):
		return a
	}
	return time.Time{}
}
