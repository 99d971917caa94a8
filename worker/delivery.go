package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

const (
	// unstartedDelay outlasts the last polls of workers that stop together, between
	// which a message released at once would bounce until it is dead-lettered.
	unstartedDelay = 3 * pollGrace
	// othersDroppedPolls is how long after a stop the polls that other workers dropped in it may still take messages.
	othersDroppedPolls = longWait + unstartedDelay
	// maxDeleteWait is how long a delete that keeps failing may hold protection, or a drain.
	maxDeleteWait = 15 * time.Minute
)

// settler has what deliveries need to stay hidden, and to be deleted or released.
type settler struct {
	stop      *shutdown
	settings  *settingsReader
	report    *reporter
	health    *failureStreak
	pollsDone <-chan struct{}

	// Renewals, deletes and releases make separate calls, so that none queues behind another.
	leases            *renewer
	deletes, releases *batcher
	unsettled         atomic.Int64
}

func newSettler(cfg Config, stop *shutdown, q *queue, settings *settingsReader, p *poller, report *reporter, health *failureStreak) *settler {
	s := &settler{stop: stop, settings: settings, report: report, health: health, pollsDone: p.done}
	fillWait := func(entries int) time.Duration {
		if q.ref.FIFO() || entries >= int(s.unsettled.Load()) { // a whole group waits on it, or nothing can join it
			return 0
		}
		return 2 * minRoundTrip
	}
	s.leases = newRenewer(stop.flushCtx, cfg.MinLease, cfg.MaxLease, q.changeVisibility, report)
	s.releases = newBatcher(stop, q.changeVisibility, fillWait)
	s.deletes = newBatcher(stop, func(ctx context.Context, batch []*batchEntry) error {
		began := time.Now()
		err := q.delete(ctx, batch)
		if err == nil {
			p.callTook(time.Since(began))
		}
		if err == nil && slices.ContainsFunc(batch, func(e *batchEntry) bool { return e.err == nil }) {
			health.note(nil)
		} else {
			health.note(cmp.Or(err, batch[0].err))
		}
		return err
	}, fillWait)
	return s
}

func (s *settler) holdsMessages() bool { return s.unsettled.Load() > 0 }

func (s *settler) close() {
	s.leases.close()
	s.deletes.close()
	s.releases.close()
}

// delivery is one received message, from its receipt to its delete or release.
type delivery struct {
	settler *settler
	watcher deliveryWatcher
	message *Message
	id      string // this and count are copies, since the handler may change message
	count   int
	lease   *lease

	deleteBegun atomic.Bool
}

// deliveryWatcher is told what becomes of a delivery. None of its methods may block.
type deliveryWatcher interface {
	leaseLost()
	deleteStuck() // the delete has been failing for maxDeleteWait
	settled()     // the message is out of the worker's hands; called once
}

// newDelivery takes on a message from a poll made at requested, and starts to renew its lease.
func (s *settler) newDelivery(raw types.Message, requested time.Time, watcher deliveryWatcher) *delivery {
	m := newMessage(raw)
	d := &delivery{settler: s, watcher: watcher, message: m, id: m.ID, count: m.ReceiveCount}
	s.unsettled.Add(1)
	d.lease = s.leases.add(aws.ToString(raw.ReceiptHandle), requested, d.leaseLost)
	return d
}

func (d *delivery) onLastReceive() bool { return d.settler.settings.get().isLastReceive(d.count) }

// delete removes the message, and keeps it hidden for as long as that takes.
func (d *delivery) delete() {
	s := d.settler
	d.deleteBegun.Store(true)
	began := time.Now()
	s.deletes.add(&request{
		batchEntry: batchEntry{receipt: d.lease.receipt},
		ctx:        s.stop.flushCtx,
		failed: func(err error) (again bool) {
			d.event(EventSettleFailed, 0, err)
			if time.Since(began) < maxDeleteWait { // even a message whose lease has ended is worth deleting, if nobody has taken it
				return true
			}
			d.watcher.deleteStuck()
			return !s.leases.lost(d.lease) && !s.stop.stopping()
		},
		done: func(err error) {
			if err == nil {
				d.event(EventDeleted, 0, nil)
			} else {
				s.health.note(nil) // nothing is waiting on it any more
				s.stop.noteCutShort(s.stop.handlerCtx)
			}
			s.leases.remove(d.lease)
			d.settled()
		},
	})
}

// handBack releases a message that goes back through no fault of its own.
func (d *delivery) handBack(delay time.Duration, cause error) {
	if elapsed, stopping := d.settler.stop.elapsed(); stopping && !d.settler.settings.get().canSpareReceive(d.count) {
		delay = max(delay, othersDroppedPolls-elapsed)
	}
	d.release(delay, cause)
}

// release makes the message visible after delay. If that fails, the end of the lease does it.
func (d *delivery) release(delay time.Duration, cause error) {
	s := d.settler
	if d.onLastReceive() {
		d.event(EventDeadLettered, d.fitDelay(delay), cause)
		delay = 0 // no retry will follow, and on a FIFO queue its group is waiting
	} else if s.stop.stopping() { // this worker's own last polls must not take it
		<-s.pollsDone
		delay = max(delay, s.stop.droppedPollsLeft())
	}
	end, renewing := s.leases.remove(d.lease)
	if end.IsZero() {
		d.settled() // the message may be another worker's by now
		return
	}
	if renewing != nil {
		<-renewing // which could land later, and overwrite the delay
		end, _ = s.leases.remove(d.lease)
	}
	delay = d.fitDelay(delay)
	ctx, cancel := context.WithDeadline(s.stop.flushCtx, end)
	s.releases.add(&request{
		batchEntry: batchEntry{receipt: d.lease.receipt, hideFor: delay},
		ctx:        ctx,
		failed: func(err error) (again bool) {
			d.event(EventSettleFailed, 0, err)
			return true
		},
		done: func(err error) {
			if err == nil {
				d.event(EventReleased, delay, nil)
			}
			cancel()
			d.settled()
		},
	})
}

// fitDelay rounds a delay up to whole seconds, and trims it to what is left of SQS's 12 hours.
func (d *delivery) fitDelay(delay time.Duration) time.Duration {
	whole := time.Duration(seconds(min(max(delay, 0), maxHidden))) * time.Second
	return max(0, min(whole, time.Until(d.lease.limit)))
}

// abandon lets the lease run out. A message is never released while its handler runs.
func (d *delivery) abandon() {
	d.settler.leases.remove(d.lease)
	d.event(EventAbandoned, 0, ErrAbandoned)
	if d.onLastReceive() {
		d.event(EventDeadLettered, 0, ErrAbandoned)
	}
	d.settler.unsettled.Add(-1)
}

func (d *delivery) settled() {
	d.settler.unsettled.Add(-1)
	d.watcher.settled()
}

func (d *delivery) leaseLost(cause error) {
	d.watcher.leaseLost()
	// A renewal that crosses its own message's delete is refused too, and means nothing.
	if !d.deleteBegun.Load() || !errors.Is(cause, errRefused) {
		d.event(EventLeaseLost, 0, fmt.Errorf("%w: %w", ErrLeaseLost, cause))
	}
}

func (d *delivery) event(kind EventKind, duration time.Duration, err error) {
	d.settler.report.event(Event{Kind: kind, MessageID: d.id, ReceiveCount: d.count, Duration: duration, Err: err})
}
