package worker

import (
	"context"
	"errors"
	"fmt"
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

// delivery is one received message, from its receipt to its delete, release or copy.
type delivery struct {
	settler *settler
	watcher deliveryWatcher
	message *Message // the handler's, which may change it
	lease   *lease

	id, sqsID string // as the handler sees it, and as SQS does: they differ on a copy
	count     int
	sentAt    time.Time
	inBacklog bool

	spreadsLease, runsAlone bool // see poison.go

	original   types.Message // as it was received; kept only where there is a Sender
	record     copyRecord    // zero unless it is a copy
	checkpoint []byte        // the latest
	sendUnsure bool          // a send may have landed

	deleteBegun atomic.Bool
}

// deliveryWatcher is told what becomes of a delivery. None of its methods may block.
type deliveryWatcher interface {
	leaseLost()
	deleteStuck() // the delete has been failing for maxDeleteWait
	settled()     // the message is out of the worker's hands; called once
}

// newDelivery takes on a message, and starts to renew its lease.
func (s *settler) newDelivery(raw types.Message, from poll, watcher deliveryWatcher) *delivery {
	m, record := newMessage(raw, s.settings.isQueue)
	d := &delivery{
		settler: s, watcher: watcher, message: m, record: record, checkpoint: record.Checkpoint,
		id: m.ID, sqsID: aws.ToString(raw.MessageId), count: m.ReceiveCount, sentAt: m.SentAt, inBacklog: from.backlog,
	}
	if s.sender != nil {
		d.original = cloneRaw(raw)
	}
	d.spreadsLease, d.runsAlone = s.returns.suspect(d.sqsID, d.count, s.settings.get())
	s.unsettled.Add(1)
	d.lease = s.leases.add(aws.ToString(raw.ReceiptHandle), from.began, d.leaseLost)
	return d
}

// renewMessage prepares another call of the handler, from the latest checkpoint.
func (d *delivery) renewMessage() {
	d.message, _ = newMessage(cloneRaw(d.original), d.settler.settings.isQueue)
	d.message.Checkpoint = append([]byte{}, d.checkpoint...)
}

func (d *delivery) onLastReceive() bool { return d.settler.settings.get().isLastReceive(d.count) }
func (d *delivery) receivesLeft() int   { return d.settler.settings.get().receivesLeft(d.count) }
func (d *delivery) leaseIsLost() bool   { return d.settler.leases.lost(d.lease) }

// finish deletes a message whose job is done, and then calls cleanUp, unless that is nil.
func (d *delivery) finish(cleanUp func()) {
	d.delete(func() {
		d.event(EventDeleted, 0, nil)
		if cleanUp == nil {
			d.settled()
			return
		}
		go func() { // the run waits for the delivery, and so for this
			defer d.settled()
			cleanUp()
		}()
	})
}

// delete removes the message, and keeps it hidden for as long as that takes.
// If SQS confirms it, deleted is called, and must settle the delivery.
func (d *delivery) delete(deleted func()) {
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
			return !d.leaseIsLost() && !s.stop.stopping()
		},
		done: func(err error) {
			s.leases.remove(d.lease)
			if err == nil {
				deleted()
				return
			}
			s.health.note(nil) // nothing is waiting on it any more
			s.stop.noteCutShort(s.stop.handlerCtx)
			d.settled()
		},
	})
}

// handBack returns a message through no fault of its own, as a copy if that saves something.
func (d *delivery) handBack(delay time.Duration, cause error) {
	if d.wantsCopy() && d.replaceWithCopy(delay) {
		return
	}
	if elapsed, stopping := d.settler.stop.elapsed(); stopping && !d.settler.settings.get().canSpareReceive(d.count) {
		delay = max(delay, othersDroppedPolls-elapsed)
	}
	d.release(delay, cause, nil)
}

// retry releases a message whose job failed: for its backoff, or for longer if this may be an outage.
func (d *delivery) retry(backoff time.Duration, cause error) {
	s := d.settler
	fromFirst := s.returns.note(d.sqsID, d.count)
	hide, terms := s.breaker.hide(failedMessage{receivesLeft: d.receivesLeft(), inBacklog: d.inBacklog, failedElsewhere: !fromFirst})
	if hide <= backoff {
		d.release(backoff, cause, nil)
		return
	}
	now := time.Now()
	hidden := hiddenMessage{receipt: d.lease.receipt, recallTerms: terms, backoffEnds: now.Add(backoff), handleEnds: now.Add(d.fitDelay(hide) - callTimeout)}
	d.release(hide, cause, func() { s.recall(s.breaker.hid(hidden)) })
}

// release makes the message visible after delay, and then calls released, unless that is nil.
// If it fails, the end of the lease makes the message visible.
func (d *delivery) release(delay time.Duration, cause error, released func()) {
	s := d.settler
	s.returns.note(d.sqsID, d.count)
	if d.onLastReceive() {
		d.event(EventDeadLettered, d.fitDelay(delay), cause)
		delay = 0 // no retry will follow, and on a FIFO queue its group is waiting
	} else {
		delay = s.outwaitOwnPolls(delay)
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
				if released != nil {
					released()
				}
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

// drop gives up a message that lost its lease before it started.
func (d *delivery) drop() {
	if d.onLastReceive() {
		d.event(EventDeadLettered, 0, ErrLeaseLost)
	}
	d.settled()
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
	// A renewal that crosses its own message's delete is refused too, and means nothing.
	if deleting := d.deleteBegun.Load(); !deleting || !errors.Is(cause, errRefused) {
		if !deleting {
			d.watcher.leaseLost()
		}
		d.event(EventLeaseLost, 0, fmt.Errorf("%w: %w", ErrLeaseLost, cause))
	}
}

func (d *delivery) event(kind EventKind, duration time.Duration, err error) {
	d.settler.report.event(Event{Kind: kind, MessageID: d.id, ReceiveCount: d.count, Duration: duration, Err: err})
}
