// Package slots owns the only count of a process's capacity, and decides which queue gets a free slot.
//
// A poll reserves a slot for each job that it may bring. A job then counts as
// active until its handler is done, and as settling until its messages are gone.
package slots

import (
	"slices"
	"sync"
	"time"
)

// Pool is a limit on running jobs. The zero value has no slots.
type Pool struct {
	mu      sync.Mutex
	limit   int
	history *limitRecord // the latest; nil before the first poll
	used    Usage
	members []*Queue // of the workers whose Run is active

	alone      int // jobs beside which no other should start
	aloneEnded time.Time

	turns        uint64 // polls so far
	lastBusyTurn uint64 // the last poll of a queue that had work
}

// SetLimit changes the number of slots, and interrupts no job.
func (p *Pool) SetLimit(limit int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.history != nil && limit != p.limit {
		p.history.next = &limitRecord{limit: limit}
		p.history = p.history.next
	}
	p.limit = limit
	p.grant()
	p.wakeAll()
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

// Usage counts jobs by their stage.
type Usage struct {
	Reserved  int // that open polls may bring
	Active    int // received, and not finished
	Unstarted int // of the active ones, those that wait for a slot, for protection or for more messages
	Running   int // of the active ones, those that have a slot
	Abandoned int // of the running ones, those whose handler ignores its cancellation
	Settling  int // finished, with a message that is not yet deleted or released
}

// Claimed is the slots that are taken or promised.
func (u Usage) Claimed() int { return u.Reserved + u.Active }

// Held is the jobs whose messages the worker has.
func (u Usage) Held() int { return u.Active + u.Settling }

func (u *Usage) add(v Usage) {
	u.Reserved += v.Reserved
	u.Active += v.Active
	u.Unstarted += v.Unstarted
	u.Running += v.Running
	u.Abandoned += v.Abandoned
	u.Settling += v.Settling
}

// Queue is one worker's part of a pool, whose mutex guards it. It outlasts a
// Run, since an abandoned handler does and keeps its slot.
type Queue struct {
	pool     *Pool
	priority int
	maxJobs  int
	wake     chan struct{}

	used    Usage
	wanted  Demand
	waiting []*Slot // prefetched jobs, in the order in which they get a slot
	priorityState
}

// NewQueue adds a queue that may run maxJobs at once.
func (p *Pool) NewQueue(priority, maxJobs int) *Queue {
	return &Queue{pool: p, priority: priority, maxJobs: maxJobs, wake: make(chan struct{}, 1)}
}

// Changed has a value when the queue's poller should look again.
func (q *Queue) Changed() <-chan struct{} { return q.wake }

// Wake puts a value in Changed.
func (q *Queue) Wake() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// Join enters the queue in the contest for slots, for one Run.
func (q *Queue) Join() {
	p := q.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	q.priorityState = priorityState{hasWork: true, nextSize: 1, expectedUntil: time.Now().Add(joinPatience)}
	p.members = append(p.members, q)
}

// Leave is called when the queue will be polled no more.
func (q *Queue) Leave() {
	p := q.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	q.wanted = Demand{}
	p.members = slices.DeleteFunc(p.members, func(m *Queue) bool { return m == q })
	p.wakeAll()
}

// Counts is a queue's capacity at one moment.
type Counts struct {
	Size, Limit int // the most jobs that this queue, and the pool, may run
	Own, Total  Usage
	Alone       bool      // a job in the pool is running alone
	AloneEnded  time.Time // when the last one stopped doing so
}

// Counts returns them as they stand.
func (q *Queue) Counts() Counts {
	p := q.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	return Counts{Size: q.size(), Limit: p.limit, Own: q.used, Total: p.used, Alone: p.alone > 0, AloneEnded: p.aloneEnded}
}

// Demand is what a poller would like to reserve. The zero value is nothing.
type Demand struct {
	Least, Most int
	Prefetch    int // how far it may go beyond the free slots, if it does not share them
	// AfterStarts waits until the queue's jobs have started. Among prefetched jobs
	// some never have, so there it waits only once none is running or settling.
	AfterStarts bool
}

// Reservation is the room that one poll has for the jobs that it brings.
type Reservation struct {
	Jobs      int
	Shared    bool // other queues contend for the slots
	ShortPoll bool // the poll must not wait long: it prefetches, or another queue needs the slot
	limit     *limitRecord
}

// Ask reports whether d can be met now. If not, Changed tells when it may be, and
// the poller must also look again by itself at retryAt, unless that is zero.
func (q *Queue) Ask(d Demand) (ok bool, retryAt time.Time) {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	q.want(d)
	r, retryAt := q.offer()
	return r.Jobs > 0, retryAt
}

// Reserve sets room aside for a poll, if d can still be met. A reply within
// promptReply is one that found a message waiting.
func (q *Queue) Reserve(d Demand, promptReply time.Duration) (Reservation, bool) {
	p := q.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if q.inReady {
		q.readyReturned()
	}
	q.want(d)
	r, _ := q.offer()
	if r.Jobs == 0 {
		return r, false
	}
	if p.history == nil {
		p.history = &limitRecord{limit: p.limit}
	}
	r.limit = p.history
	q.count(Usage{Reserved: r.Jobs})
	if r.Shared {
		q.tookTurn(promptReply)
		p.wakeAll()
	}
	return r, true
}

// PollResult is how a poll went.
type PollResult struct {
	Jobs    int
	Urgent  int           // the first so many cannot go back unharmed, and go to the front of any line
	Backlog bool          // the reply was full, and came at once
	Took    time.Duration // how long it kept its slots from other queues
}

// Polled ends a reservation, and gives each job a slot or a place in the line for one.
func (q *Queue) Polled(r Reservation, result PollResult) []Slot {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	q.notePoll(result)
	q.count(Usage{Reserved: -r.Jobs, Active: result.Jobs, Unstarted: result.Jobs})
	slots := make([]Slot, result.Jobs)
	for i := range slots {
		s := &slots[i]
		s.queue, s.urgent = q, i < result.Urgent
		if q.take(s, r.limit.highestSince()) { // a lowered limit must not cost the message a receive
			continue
		}
		s.granted = make(chan struct{})
		if s.urgent {
			q.waiting = slices.Insert(q.waiting, 0, s)
		} else {
			q.waiting = append(q.waiting, s)
		}
	}
	q.pool.wakeForRoom()
	return slots
}

// The methods below need the mutex held.

func (p *Pool) shared() bool { return len(p.members) > 1 }

func (p *Pool) wakeAll() {
	for _, m := range p.members {
		m.Wake()
	}
}

// wakeForRoom wakes the pollers that may now have room.
func (p *Pool) wakeForRoom() {
	if len(p.members) == 1 { // spare a busy worker a wake-up for each message
		if r, _ := p.members[0].offer(); r.Jobs == 0 {
			return
		}
	}
	p.wakeAll()
}

// want records a demand. Others may have been leaving a slot for one that is now withdrawn.
func (q *Queue) want(d Demand) {
	if q.wanted.Most > 0 && d.Most == 0 && q.pool.shared() {
		q.pool.wakeAll()
	}
	q.wanted = d
}

func (q *Queue) wantsSlot() bool {
	d, u := q.wanted, q.used
	return d.Most > 0 && (!d.AfterStarts || u.Unstarted == 0 || d.Prefetch > 0 && u.Unstarted < u.Held())
}

// offer is the reservation that the queue could make now, which may be for no jobs.
func (q *Queue) offer() (_ Reservation, retryAt time.Time) {
	p, d := q.pool, q.wanted
	if !q.wantsSlot() || p.alone > 0 || p.limit == 0 {
		return Reservation{}, time.Time{}
	}
	if p.shared() {
		return q.sharedOffer(time.Now())
	}
	// A message counts until it is settled, so that slow deletes slow the polls.
	free := min(p.limit-p.used.Claimed(), q.maxJobs-q.used.Claimed()) - q.used.Settling
	if free+d.Prefetch < d.Least {
		return Reservation{}, time.Time{}
	}
	jobs := min(free+d.Prefetch, d.Most)
	return Reservation{Jobs: jobs, ShortPoll: jobs > free}, time.Time{}
}

// grant gives free slots to the prefetched jobs that wait for one.
func (p *Pool) grant() {
	for _, m := range p.members {
		m.grant()
	}
}

func (q *Queue) grant() {
	for len(q.waiting) > 0 && q.take(q.waiting[0], q.pool.limit) {
		close(q.waiting[0].granted)
		q.waiting = q.waiting[1:]
	}
}

func (q *Queue) take(s *Slot, limit int) bool {
	if s.urgent {
		limit = max(limit, 1) // or a limit of 0 would dead-letter it
	}
	if s.taken = q.pool.used.Running < limit && q.used.Running < q.maxJobs; s.taken {
		q.count(Usage{Running: 1})
	}
	return s.taken
}

func (q *Queue) count(change Usage) {
	q.used.add(change)
	q.pool.used.add(change)
}

func (q *Queue) size() int { return min(q.pool.limit, q.maxJobs) }
