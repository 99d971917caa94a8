package worker

import (
	"slices"
	"sync"
	"time"
)

// Slots limits how many jobs run at once across the workers that are given it in
// [Config.Slots]. A free slot goes to the highest [Config.Priority] that may have
// work, and among equals to the queue that holds the fewest. It is safe for concurrent use.
//
// A poll reserves a slot for each message that it asks for, so a message never
// waits in the process behind another queue's job.
type Slots struct {
	mu      sync.Mutex
	limit   int
	history *limitRecord // the latest; nil before the first poll
	used    usage
	members []*share // of the workers whose Run is active

	turns        uint64 // polls so far
	lastBusyTurn uint64 // the last poll of a queue that had work
}

// NewSlots returns limit slots, up to 100,000. With none, no poll starts until [Slots.SetLimit].
func NewSlots(limit int) *Slots { return &Slots{limit: limit} }

// SetLimit changes the number of slots at any time, and interrupts no job. What an
// open poll brings is still run, since handing it back would cost it a receive. So is
// a job that has its slot and has not started, such as a batch that is filling.
// A limit of 0 or less starts no new poll, and one above 100,000 counts as that.
func (s *Slots) SetLimit(limit int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	limit = min(max(limit, 0), maxConcurrency)
	if s.history != nil && limit != s.limit {
		s.history.next = &limitRecord{limit: limit}
		s.history = s.history.next
	}
	s.limit = limit
	s.grant()
	s.wakeAll()
}

func (s *Slots) currentLimit() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.limit
}

// limitRecord is a limit, and leads to each that was set after it. An open poll holds the one that it began under.
type limitRecord struct {
	limit int
	next  *limitRecord
}

func (r *limitRecord) highestSince() (highest int) {
	for ; r != nil; r = r.next {
		highest = max(highest, r.limit)
	}
	return highest
}

// usage counts jobs by their stage.
type usage struct {
	reserved  int // that open polls may bring
	active    int // received, and not finished
	running   int // of the active ones, those that have a slot
	abandoned int // of the running ones, those whose handler ignores its cancellation
	settling  int // finished, with a message that is not yet deleted or released
}

func (u usage) claimed() int { return u.reserved + u.active }
func (u usage) held() int    { return u.active + u.settling }

func (u *usage) add(v usage) {
	u.reserved += v.reserved
	u.active += v.active
	u.running += v.running
	u.abandoned += v.abandoned
	u.settling += v.settling
}

// share is one worker's part of a Slots, whose mutex guards it. It outlasts a
// Run, since an abandoned handler does and keeps its slot.
type share struct {
	slots    *Slots
	priority int
	maxJobs  int
	wake     chan struct{} // tells the poller to look again

	used    usage
	wanted  demand
	waiting []*slot // prefetched jobs, in the order in which they get a slot
	standing
}

// demand is what a poller would like to reserve. The zero value is nothing.
type demand struct {
	least, most int
	prefetch    int // how far it may go beyond the free slots, if it does not share them
}

// reservation is the room that one poll has for the jobs that it brings.
type reservation struct {
	jobs   int
	shared bool // other workers contend for the slots
	brief  bool // the poll must not wait long: it prefetches, or another queue needs the slot
	limit  *limitRecord
}

func (s *Slots) newShare(priority, maxJobs int) *share {
	return &share{slots: s, priority: priority, maxJobs: maxJobs, wake: make(chan struct{}, 1)}
}

// join enters the worker in the contest for slots, for one Run.
func (sh *share) join() {
	s := sh.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	sh.standing = standing{hasWork: true, nextSize: 1, expectedUntil: time.Now().Add(joinPatience)}
	s.members = append(s.members, sh)
}

// leave is called when the worker will poll no more.
func (sh *share) leave() {
	s := sh.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	sh.wanted = demand{}
	s.members = slices.DeleteFunc(s.members, func(m *share) bool { return m == sh })
	s.wakeAll()
}

// capacity is a share's counts at one moment.
type capacity struct {
	size       int // the most jobs that this worker may run
	limit      int
	own, total usage
}

func (sh *share) capacity() capacity {
	sh.slots.mu.Lock()
	defer sh.slots.mu.Unlock()
	return capacity{size: sh.size(), limit: sh.slots.limit, own: sh.used, total: sh.slots.used}
}

// ask reports whether d can be met now. If not, the poller is woken when the slots
// change, and must look again by itself at retryAt, unless that is zero.
func (sh *share) ask(d demand) (ok bool, retryAt time.Time) {
	s := sh.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	sh.want(d)
	r, retryAt := sh.offer()
	return r.jobs > 0, retryAt
}

// reserve sets room aside for a poll, if d can still be met. A reply within
// promptReply is one that found a message waiting.
func (sh *share) reserve(d demand, promptReply time.Duration) (reservation, bool) {
	s := sh.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	if sh.inReady {
		sh.readyReturned()
	}
	sh.want(d)
	r, _ := sh.offer()
	if r.jobs == 0 {
		return r, false
	}
	if s.history == nil {
		s.history = &limitRecord{limit: s.limit}
	}
	r.limit = s.history
	sh.count(usage{reserved: r.jobs})
	if r.shared {
		sh.tookTurn(promptReply)
		s.wakeAll()
	}
	return r, true
}

// polled ends a reservation.
func (sh *share) polled(r reservation, result pollResult) {
	s := sh.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	sh.notePoll(result)
	sh.count(usage{reserved: -r.jobs, active: result.jobs})
	s.wakeAll()
}

// The methods from here to [slot] need the mutex held.

func (s *Slots) shared() bool { return len(s.members) > 1 }

func (s *Slots) wakeAll() {
	for _, m := range s.members {
		signal(m.wake)
	}
}

// want records a demand. Others may have been leaving a slot for one that is now withdrawn.
func (sh *share) want(d demand) {
	if sh.wanted.most > 0 && d.most == 0 && sh.slots.shared() {
		sh.slots.wakeAll()
	}
	sh.wanted = d
}

// grant gives free slots to the prefetched jobs that wait for one.
func (s *Slots) grant() {
	for _, m := range s.members {
		m.grant()
	}
}

func (sh *share) grant() {
	for len(sh.waiting) > 0 && sh.take(sh.waiting[0], sh.slots.limit) {
		close(sh.waiting[0].granted)
		sh.waiting = sh.waiting[1:]
	}
}

func (sh *share) take(c *slot, limit int) bool {
	if c.lastReceive {
		limit = max(limit, 1) // or a limit of 0 would dead-letter it
	}
	if c.taken = sh.slots.used.running < limit && sh.used.running < sh.maxJobs; c.taken {
		sh.count(usage{running: 1})
	}
	return c.taken
}

func (sh *share) count(change usage) {
	sh.used.add(change)
	sh.slots.used.add(change)
}

func (sh *share) size() int { return min(sh.slots.limit, sh.maxJobs) }

// offer is the reservation that the worker could make now, which may be for no jobs.
func (sh *share) offer() (_ reservation, retryAt time.Time) {
	s, d := sh.slots, sh.wanted
	if d.most == 0 {
		return reservation{}, time.Time{}
	}
	if s.shared() {
		return sh.sharedOffer(time.Now())
	}
	// A message counts until it is settled, so that slow deletes slow the polls.
	free := min(s.limit-s.used.claimed(), sh.maxJobs-sh.used.claimed()) - sh.used.settling
	if free+d.prefetch < d.least || s.limit == 0 {
		return reservation{}, time.Time{}
	}
	jobs := min(free+d.prefetch, d.most)
	return reservation{jobs: jobs, brief: jobs > free}, time.Time{}
}

// wakeForRoom wakes the pollers that may now have room.
func (sh *share) wakeForRoom() {
	s := sh.slots
	if len(s.members) == 1 { // spare a busy worker a wake-up for each message
		if r, _ := s.members[0].offer(); r.jobs == 0 {
			return
		}
	}
	s.wakeAll()
}

// signal leaves a value in a channel with room for one, unless one is there already.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// slot is one job's claim on a slot.
type slot struct {
	share       *share
	granted     chan struct{} // closed when the job has the slot; nil if it had one at once
	lastReceive bool
	taken       bool
	abandoned   bool
}

// claim gives an active job a slot, or a place in the line for one. A message on
// its last receive cannot go back, so it goes to the front.
func (sh *share) claim(from reservation, lastReceive bool) *slot {
	s := sh.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &slot{share: sh, lastReceive: lastReceive}
	if sh.take(c, from.limit.highestSince()) { // a lowered limit must not cost the message a receive
		return c
	}
	c.granted = make(chan struct{})
	if lastReceive {
		sh.waiting = slices.Insert(sh.waiting, 0, c)
	} else {
		sh.waiting = append(sh.waiting, c)
	}
	return c
}

// free gives up the slot, or the place in the line. The job is then settling.
func (c *slot) free() {
	sh := c.share
	sh.slots.mu.Lock()
	defer sh.slots.mu.Unlock()
	change := usage{active: -1, settling: 1}
	if c.abandoned {
		change.abandoned = -1
	}
	if c.taken {
		change.running = -1
	} else {
		sh.waiting = slices.DeleteFunc(sh.waiting, func(other *slot) bool { return other == c })
	}
	sh.count(change)
	sh.grant() // first, and also when a stop has taken it off the members
	sh.slots.grant()
	sh.wakeForRoom()
}

// abandon notes that the slot's handler ignores its cancellation.
func (c *slot) abandon() {
	c.share.slots.mu.Lock()
	defer c.share.slots.mu.Unlock()
	c.abandoned = true
	c.share.count(usage{abandoned: 1})
}

// settled takes the job out of the count.
func (c *slot) settled() {
	c.share.slots.mu.Lock()
	defer c.share.slots.mu.Unlock()
	c.share.count(usage{settling: -1})
	c.share.wakeForRoom()
}
