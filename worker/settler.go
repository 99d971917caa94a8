package worker

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// maxFillWait is how long a delete or a release waits for others to share its call.
const maxFillWait = 2 * minRoundTrip

// settler has what deliveries need to stay hidden, and to be deleted, released or copied.
type settler struct {
	sender    Sender
	stop      *shutdown
	queue     *queue
	settings  *settingsReader
	breaker   *breaker
	returns   *returns
	report    *reporter
	pollsDone <-chan struct{}
	callTook  func(time.Duration)

	// Renewals, deletes and releases make separate calls, so that none queues behind another.
	leases            *renewer
	deletes, releases *batcher
	sends             *semaphore.Weighted
	recalls           sync.WaitGroup
	unsettled         atomic.Int64  // deliveries
	health            failureStreak // of deletes
}

// start makes the parts that call SQS.
func (s *settler) start(minLease, maxLease time.Duration) {
	s.leases = newRenewer(s.stop.flushCtx, minLease, maxLease, s.queue.changeVisibility, s.report)
	s.deletes = newBatcher(s.stop, s.sendDeletes, s.fillWait)
	s.releases = newBatcher(s.stop, s.queue.changeVisibility, s.fillWait)
	s.sends = semaphore.NewWeighted(maxCalls)
}

// fillWait is how long a batch that is not full waits for more, given a batcher's entries and calls.
func (s *settler) fillWait(entries, inFlight int) time.Duration {
	nothingCanJoin := entries >= int(s.unsettled.Load())
	if s.queue.ref.FIFO() { // a whole group waits on it, so it waits only under load
		nothingCanJoin = inFlight == 0
	}
	if nothingCanJoin {
		return 0
	}
	return maxFillWait
}

func (s *settler) sendDeletes(ctx context.Context, batch []*batchEntry) error {
	began := time.Now()
	err := s.queue.delete(ctx, batch)
	if err == nil {
		s.callTook(time.Since(began))
	}
	if err == nil && slices.ContainsFunc(batch, func(e *batchEntry) bool { return e.err == nil }) {
		s.health.note(nil)
	} else {
		s.health.note(cmp.Or(err, batch[0].err))
	}
	return err
}

// outwaitOwnPolls lengthens a delay during a stop, so that this worker's last polls do not take the message.
func (s *settler) outwaitOwnPolls(delay time.Duration) time.Duration {
	if !s.stop.stopping() {
		return delay
	}
	<-s.pollsDone
	return max(delay, s.stop.droppedPollsLeft())
}

// spreadLeases gives a lease of random length to each delivery that may have come from a crash.
func (s *settler) spreadLeases(deliveries []*delivery) {
	var leases []*lease
	for _, d := range deliveries {
		if d.spreadsLease {
			leases = append(leases, d.lease)
		}
	}
	if len(leases) > 0 {
		s.leases.spread(leases)
	}
}

// awaitSpreadLeases lets SQS hear of those leases before a handler can kill the process.
func awaitSpreadLeases(ctx context.Context, deliveries []*delivery) {
	for _, d := range deliveries {
		if d.lease.spread != nil {
			select {
			case <-d.lease.spread:
			case <-time.After(maxSpreadWait - time.Since(d.lease.received)):
			case <-ctx.Done():
			}
		}
	}
}

func (s *settler) holdsMessages() bool { return s.unsettled.Load() > 0 }

func (s *settler) close() {
	s.leases.close()
	s.deletes.close()
	s.releases.close()
}
