package slots

import (
	"slices"
	"time"
)

// maxAlone is the longest that one job keeps others from starting.
const maxAlone = 15 * time.Minute

// Slot is one job's claim on a slot. Call Free and then Settled, once each.
type Slot struct {
	queue   *Queue
	granted chan struct{}
	urgent  bool

	taken, started bool
	alone          *time.Timer // nil unless it runs alone
}

// Granted is closed when the job gets its slot. It is nil if the job had one at once.
func (s *Slot) Granted() <-chan struct{} { return s.granted }

// change calls f with the mutex held, and wakes any poller that it makes room for.
func (s *Slot) change(f func(q *Queue)) {
	p := s.queue.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	f(s.queue)
	p.wakeForRoom()
}

// Start notes that the job waits for nothing more.
func (s *Slot) Start() { s.change(s.start) }

func (s *Slot) start(q *Queue) {
	if !s.started {
		s.started = true
		q.count(Usage{Unstarted: -1})
	}
}

// RunAlone lets no queue of the pool start a poll until the job is over, or for maxAlone.
func (s *Slot) RunAlone() {
	s.change(func(q *Queue) {
		if s.alone == nil {
			q.pool.alone++
			s.alone = time.AfterFunc(maxAlone, func() { s.change(s.endAlone) })
		}
	})
}

func (s *Slot) endAlone(q *Queue) {
	if s.alone != nil {
		s.alone.Stop()
		s.alone, q.pool.alone, q.pool.aloneEnded = nil, q.pool.alone-1, time.Now()
	}
}

// SetAbandoned notes that the job's handler ignores its cancellation, or has returned after all. It keeps its slot.
func (s *Slot) SetAbandoned(abandoned bool) {
	change := Usage{Abandoned: -1}
	if abandoned {
		change.Abandoned = 1
	}
	s.change(func(q *Queue) {
		s.endAlone(q)
		q.count(change)
	})
}

// Free gives up the slot, or the place in the line. The job is then settling.
func (s *Slot) Free() {
	s.change(func(q *Queue) {
		s.start(q)
		s.endAlone(q)
		change := Usage{Active: -1, Settling: 1}
		if s.taken {
			change.Running = -1
		} else {
			q.waiting = slices.DeleteFunc(q.waiting, func(other *Slot) bool { return other == s })
		}
		q.count(change)
		q.grant() // first, and also when a stop has taken it off the members
		q.pool.grant()
	})
}

// Settled takes the job out of the count.
func (s *Slot) Settled() { s.change(func(q *Queue) { q.count(Usage{Settling: -1}) }) }
