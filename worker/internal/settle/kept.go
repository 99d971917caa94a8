package settle

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/worker/internal/fate"
	"github.com/holdfast/holdfast/worker/internal/lease"
)

// These bound the memory of the kept messages, and of each generation of a [recent].
const maxKept, maxKeptBytes = 10_000, 32 << 20

var errCannotKeep = errors.New("there is no room for the message, or the stop has begun")

// Keep holds m, hidden, until it is due.
func (s *Settler) Keep(m *Message, f fate.Fate) error {
	if m.Lease.Lost() {
		return lease.ErrLost
	}
	s.Leases.HideUntil(m.Lease, time.Now().Add(f.HideFor))
	s.remember(m, f.History) // in case its lease is lost
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Stop.Begun() || len(s.kept) >= maxKept || s.keptBytes+m.size() > maxKeptBytes {
		return errCannotKeep
	}
	m.setHistory(f.History)
	m.MayHaveKilled = false
	at, _ := slices.BinarySearchFunc(s.kept, m.NotBefore.Add(1), func(k *Message, t time.Time) int { return k.NotBefore.Compare(t) })
	s.kept, s.keptBytes = slices.Insert(s.kept, at, m), s.keptBytes+m.size()
	s.held.Add(-1)
	maxWait := fate.Rules{Queue: s.Queue.Attributes()}.MaxWait(m.Message, m.NotBefore)
	m.overdue = time.AfterFunc(time.Until(m.NotBefore)+maxWait, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if at := slices.Index(s.kept, m); at >= 0 {
			s.OnOverdue(s.take(at, at+1))
		}
	})
	return nil
}

func (m *Message) size() int {
	return attribute.Size(m.Body, m.raw.MessageAttributes) + len(m.Checkpoint)
}

// NextKept is when the first kept message is due, or the zero time if there is none.
func (s *Settler) NextKept() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.kept) == 0 {
		return time.Time{}
	}
	return s.kept[0].NotBefore
}

// TakeKept returns up to n kept messages that are due.
func (s *Settler) TakeKept(n int) []*Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	due := 0
	for due < min(n, len(s.kept)) && !s.kept[due].NotBefore.After(time.Now()) {
		due++
	}
	return s.take(0, due)
}

// Evict returns every kept message. The stop must have begun.
func (s *Settler) Evict() []*Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.take(0, len(s.kept))
}

func (s *Settler) take(from, to int) []*Message {
	taken := slices.Clone(s.kept[from:to])
	s.kept = slices.Delete(s.kept, from, to)
	for _, m := range taken {
		s.keptBytes -= m.size()
		m.overdue.Stop()
	}
	s.held.Add(int64(len(taken)))
	return taken
}

// Waiting is worker.WaitingJob.
type Waiting struct {
	MessageID             string
	Deferred, Kept        bool
	NextRun, FailingSince time.Time
}

func (m *Message) waiting(nextRun, failingSince time.Time) Waiting {
	return Waiting{MessageID: m.ID, Deferred: m.LastError == "" && failingSince.IsZero(), NextRun: nextRun, FailingSince: failingSince}
}

// noteWaiting lists a job whose copy waits for a later run.
func (s *Settler) noteWaiting(m *Message, f fate.Fate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.copies.put(m.ID, m.waiting(f.NextRun, f.History.FailingSince), 0)
}

// Waiting returns the kept jobs, and those whose copies are not yet due, the soonest first.
func (s *Settler) Waiting() []Waiting {
	s.mu.Lock()
	jobs := map[string]Waiting{}
	maps.Copy(jobs, s.copies.older)
	maps.Copy(jobs, s.copies.newer)
	maps.DeleteFunc(jobs, func(_ string, w Waiting) bool { return !w.NextRun.After(time.Now()) })
	for _, m := range s.kept {
		if w := m.waiting(m.NotBefore, m.FailingSince); !m.Lease.Lost() {
			w.Kept = true
			jobs[m.ID] = w
		}
	}
	s.mu.Unlock()
	return slices.SortedFunc(maps.Values(jobs), func(a, b Waiting) int { return a.NextRun.Compare(b.NextRun) })
}

// redelivery is what this worker knew of a message when it let it go, and SQS could not carry.
type redelivery struct {
	receives   int
	history    fate.History
	checkpoint []byte
	lastError  string
	sendUnsure bool
}

func (s *Settler) remember(m *Message, h fate.History) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.redeliveries.put(m.sqsID, redelivery{m.Receives, h, m.Checkpoint, m.LastError, m.sendUnsure}, len(m.Checkpoint))
}

func (s *Settler) recall(m *Message) {
	s.mu.Lock()
	r, ok := s.redeliveries.get(m.sqsID)
	s.mu.Unlock()
	m.MayHaveKilled = r.receives != m.Receives-1
	if ok {
		m.History, m.Checkpoint, m.LastError, m.sendUnsure = r.history, r.checkpoint, r.lastError, r.sendUnsure
	}
}

// recent is a map that forgets its oldest entries, by the generation.
type recent[V any] struct {
	newer, older map[string]V
	bytes        int // in newer
}

func (r *recent[V]) get(key string) (value V, ok bool) {
	if value, ok = r.newer[key]; !ok {
		value, ok = r.older[key]
	}
	return value, ok
}

func (r *recent[V]) put(key string, value V, bytes int) {
	if r.newer == nil || len(r.newer) >= maxKept || r.bytes >= maxKeptBytes/4 {
		r.newer, r.older, r.bytes = map[string]V{}, r.newer, 0
	}
	r.newer[key], r.bytes = value, r.bytes+bytes
}
