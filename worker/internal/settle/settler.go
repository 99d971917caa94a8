// Package settle carries out a message's fate. It owns each message from its receipt until it is
// deleted, released or copied, the messages that are kept, and the memory of those that went back.
package settle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/holdfast/holdfast/worker/internal/fate"
	"github.com/holdfast/holdfast/worker/internal/lease"
	"github.com/holdfast/holdfast/worker/internal/queue"
	"github.com/holdfast/holdfast/worker/internal/stop"
	"github.com/holdfast/holdfast/worker/internal/streak"
)

const (
	// maxFillWait is how long a delete or a release waits for others to share its call.
	maxFillWait = 2 * queue.MinRoundTrip
	// maxDeleteWait is how long a delete that keeps failing may hold protection, or a drain.
	maxDeleteWait = 15 * time.Minute
)

// Config is what a [Settler] needs.
type Config struct {
	Queue              *queue.Queue
	Stop               *stop.Stop
	MinLease, MaxLease time.Duration

	// None of these may block.
	OnRenewError               func(error)
	OnLeaseLost, OnSettleError func(*Message, error)
	OnOverdue                  func([]*Message) // gets kept messages that nobody took in time. It is not called after Evict
}

// Settler holds one queue's messages, for one run of a worker.
type Settler struct {
	Config
	// Renewals, deletes and releases make separate calls, so that none queues behind another.
	Leases            *lease.Renewer
	deletes, releases *batcher
	sends             *semaphore.Weighted
	// Deletes is how those calls have been going.
	Deletes streak.Streak
	held    atomic.Int64 // messages, less those that are kept

	mu           sync.Mutex
	kept         []*Message // the soonest due first
	keptBytes    int
	redeliveries recent[redelivery] // by SQS's id
	copies       recent[Waiting]    // of parked and deferred jobs, by the job's id
	denials      map[string]denial  // of sends, by queue URL
}

// New returns a settler that works until the stop's last stage.
func New(cfg Config) *Settler {
	s := &Settler{Config: cfg, Deletes: streak.Streak{Calls: "deletes"}, sends: semaphore.NewWeighted(queue.MaxCalls), denials: map[string]denial{}}
	s.Leases = lease.NewRenewer(s.Stop.Settling, cfg.MinLease, cfg.MaxLease, s.Queue.ChangeVisibility, s.OnRenewError)
	s.deletes = newBatcher(s.Stop, s.sendDeletes, s.fillWait)
	s.releases = newBatcher(s.Stop, s.Queue.ChangeVisibility, s.fillWait)
	return s
}

// Close waits for the calls in flight. The stop must be closed.
func (s *Settler) Close() {
	s.Leases.Close()
	s.deletes.close()
	s.releases.close()
}

// Held is how many messages SQS is hiding for this worker.
func (s *Settler) Held() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return int(s.held.Load()) + len(s.kept)
}

// fillWait is how long a batch that is not full waits for more, given a batcher's entries and calls.
func (s *Settler) fillWait(entries, inFlight int) time.Duration {
	nothingCanJoin := entries >= int(s.held.Load())
	if s.Queue.Ref.FIFO() { // a whole group waits on it, so it waits only under load
		nothingCanJoin = inFlight == 0
	}
	if nothingCanJoin {
		return 0
	}
	return maxFillWait
}

func (s *Settler) sendDeletes(ctx context.Context, batch []*queue.Entry) error {
	err := s.Queue.Delete(ctx, batch)
	if err == nil && slices.ContainsFunc(batch, func(e *queue.Entry) bool { return e.Err == nil }) {
		s.Deletes.Note(nil)
	} else {
		s.Deletes.Note(cmp.Or(err, batch[0].Err))
	}
	return err
}

// Delete removes m, keeps it hidden for as long as that takes, and tells done whether SQS confirmed it.
// Once the tries have failed for maxDeleteWait, it calls stuck after each. None of the three blocks.
func (s *Settler) Delete(m *Message, stuck func(), done func(confirmed bool)) {
	m.deleting.Store(true)
	began := time.Now()
	s.deletes.add(&request{
		Entry: queue.Entry{Receipt: m.Lease.Receipt}, ctx: s.Stop.Settling,
		failed: func(err error) (again bool) {
			s.OnSettleError(m, err)
			if time.Since(began) < maxDeleteWait { // even a message whose lease has ended is worth deleting, if nobody has taken it
				return true
			}
			stuck()
			return !m.Lease.Lost() && !s.Stop.Begun()
		},
		done: func(err error) {
			s.Drop(m)
			if err != nil {
				s.Stop.NoteEnd(s.Stop.Handlers)
				// Nothing waits on it any more. But a stop gives up on deletes that still fail, and must then send no copy.
				if !s.Stop.Begun() || errors.Is(err, queue.ErrRefused) {
					s.Deletes.Note(nil)
				}
			}
			done(err == nil)
		},
	})
}

// Release makes m visible when f says, and reports whether SQS confirmed it. If not, the end of the lease does.
func (s *Settler) Release(m *Message, f fate.Fate) bool {
	defer s.held.Add(-1)
	s.remember(m, f.History)
	s.Leases.Remove(m.Lease)
	if m.Lease.Lost() {
		return false
	}
	ctx, cancel := context.WithDeadline(s.Stop.Settling, s.Leases.End(m.Lease))
	defer cancel()
	confirmed := make(chan bool, 1)
	s.releases.add(&request{
		Entry: queue.Entry{Receipt: m.Lease.Receipt, HideFor: f.HideFor}, ctx: ctx,
		failed: func(err error) (again bool) { s.OnSettleError(m, err); return true },
		done:   func(err error) { confirmed <- err == nil },
	})
	return <-confirmed
}

// Drop lets m's lease run out.
func (s *Settler) Drop(m *Message) {
	s.Leases.Remove(m.Lease)
	s.held.Add(-1)
}
