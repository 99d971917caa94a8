package worker

import (
	"slices"
	"sync"
)

// slots is the only count of a worker's capacity.
type slots struct {
	limit int
	wake  chan struct{} // tells the poller to look again

	mu      sync.Mutex
	used    usage
	wanted  demand
	waiting []*slot // prefetched jobs, in the order in which they get a slot
}

// usage counts jobs by their stage.
type usage struct {
	reserved  int // that open polls may bring
	active    int // received, and not finished
	running   int // of the active ones, those that have a slot
	abandoned int // of the running ones, those whose handler ignores its cancellation
	settling  int // finished, with a message that is not yet deleted or released
}

func (u usage) held() int { return u.active + u.settling }

// demand is what a poller would like to reserve.
type demand struct {
	least, most int
	prefetch    int // how far it may go beyond the free slots
}

// reservation is the room that one poll has for the jobs that it brings.
type reservation struct {
	jobs     int
	prefetch bool // some of them may have to wait for a slot
}

func newSlots(limit int) *slots { return &slots{limit: limit, wake: make(chan struct{}, 1)} }

func (s *slots) count() usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used
}

// ask reports whether d can be met now. If not, the poller is woken when it can.
func (s *slots) ask(d demand) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wanted = d
	return s.canMeet(d)
}

// reserve sets room aside for a poll, if d can still be met.
func (s *slots) reserve(d demand) (reservation, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.canMeet(d) {
		return reservation{}, false
	}
	free := s.free()
	n := min(free+d.prefetch, d.most)
	s.used.reserved += n
	return reservation{jobs: n, prefetch: n > free}, true
}

// polled ends a reservation, whose poll brought so many jobs.
func (s *slots) polled(r reservation, jobs int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used.reserved -= r.jobs
	s.used.active += jobs
}

func (s *slots) free() int             { return s.limit - s.used.held() - s.used.reserved }
func (s *slots) canMeet(d demand) bool { return d.most > 0 && s.free()+d.prefetch >= d.least }

func (s *slots) wakePoller() { signal(s.wake) }

// signal leaves a value in a channel with room for one, unless one is there already.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// slot is one job's claim on a slot.
type slot struct {
	of        *slots
	granted   chan struct{} // closed when the job has the slot; nil if it had one at once
	taken     bool
	abandoned bool
}

// claim gives an active job a slot, or a place in the line for one: the first place, if it is urgent.
func (s *slots) claim(urgent bool) *slot {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &slot{of: s}
	if s.used.running < s.limit {
		s.used.running++
		c.taken = true
		return c
	}
	c.granted = make(chan struct{})
	if urgent {
		s.waiting = slices.Insert(s.waiting, 0, c)
	} else {
		s.waiting = append(s.waiting, c)
	}
	return c
}

// free gives up the slot, or the place in the line. The job is then settling.
func (c *slot) free() {
	s := c.of
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used.active--
	s.used.settling++
	if c.abandoned {
		s.used.abandoned--
	}
	if !c.taken {
		s.waiting = slices.DeleteFunc(s.waiting, func(other *slot) bool { return other == c })
		return
	}
	if len(s.waiting) == 0 {
		s.used.running--
		return
	}
	next := s.waiting[0]
	s.waiting, next.taken = s.waiting[1:], true
	close(next.granted)
}

// abandon notes that the slot's handler ignores its cancellation.
func (c *slot) abandon() {
	c.of.mu.Lock()
	defer c.of.mu.Unlock()
	c.abandoned = true
	c.of.used.abandoned++
}

// settled takes the job out of the count.
func (c *slot) settled() {
	s := c.of
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used.settling--
	if s.canMeet(s.wanted) {
		s.wakePoller()
	}
}
