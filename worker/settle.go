package worker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"
)

const (
	// unstartedDelay outlasts the last polls of workers that stop together, between
	// which a message released at once would bounce until it is dead-lettered.
	unstartedDelay = 3 * pollGrace
	// strayPolls is how long after a stop the polls that other workers dropped in it may still take messages.
	strayPolls = longWait + unstartedDelay
)

// settle acts on the handler's result.
func (j *job) settle() {
	stopped := errors.Is(context.Cause(j.ctx), ErrShutdown) || j.gaveWay && j.stop.taking.Err() != nil
	switch {
	case j.err == nil:
		j.event(EventSucceeded, j.took, nil)
		j.delete()
	case j.ruling != nil && j.ruling.discard:
		j.event(EventDiscarded, j.took, j.err)
		j.delete()
	case j.ruling != nil:
		j.event(EventFailed, j.took, j.err)
		j.release(j.ruling.delay)
	case stopped:
		j.event(EventInterrupted, j.took, j.err)
		j.handBack(0)
	default:
		j.event(EventFailed, j.took, j.err)
		j.release(j.backoff())
	}
}

func (j *job) backoff() (delay time.Duration) {
	defer func() {
		if p := recover(); p != nil {
			j.report.log.Error("Config.Backoff panicked", slog.Any("error", panicError(p)))
			delay = defaultBackoff(j.message, j.err)
		}
	}()
	return j.cfg.Backoff(j.message, j.err)
}

// delete removes the message, and keeps it hidden for as long as that takes.
func (j *job) delete() {
	j.deleteBegun.Store(true)
	began := time.Now()
	j.deletes.send(&parcel{
		entry: entry{receipt: j.lease.receipt},
		ctx:   j.stop.settling,
		failed: func(err error) (again bool) {
			j.event(EventSettleFailed, 0, err)
			if time.Since(began) < maxHold { // even a lapsed message is worth deleting, if nobody has taken it
				return true
			}
			j.unprotect() // a delete that cannot be made must not pin the machine
			return !j.leases.lost(j.lease) && j.stop.taking.Err() == nil
		},
		done: func(err error) {
			if err == nil {
				j.event(EventDeleted, 0, nil)
			} else {
				j.deleting.note(nil) // nothing is waiting on it any more
				j.noteCutShort(j.stop.working)
			}
			j.leases.drop(j.lease)
			j.settled()
		},
	})
}

func (r *run) sendDeletes(ctx context.Context, batch []*entry) error {
	began := time.Now()
	err := r.queue.delete(ctx, batch)
	if err == nil {
		r.intake.timed(time.Since(began))
	}
	if err == nil && slices.ContainsFunc(batch, func(e *entry) bool { return e.err == nil }) {
		r.deleting.note(nil)
	} else {
		r.deleting.note(cmp.Or(err, batch[0].err))
	}
	return err
}

// handBack returns a message through no fault of its own.
func (j *job) handBack(delay time.Duration) {
	if elapsed, stopping := j.stop.elapsed(); stopping && !j.queue.canSpareReceive(j.count) {
		delay = max(delay, strayPolls-elapsed)
	}
	j.release(delay)
}

// release makes the message visible after delay. If that fails, the end of the lease does it.
func (j *job) release(delay time.Duration) {
	if j.stop.taking.Err() != nil { // this worker's own last polls must not take it
		<-j.pollsDone
		delay = max(delay, j.stop.straysLeft())
	}
	end, renewing := j.leases.drop(j.lease)
	if end.IsZero() {
		j.settled() // the message may be another worker's by now
		return
	}
	if renewing != nil {
		<-renewing // which could land later, and overwrite the delay
		end, _ = j.leases.drop(j.lease)
	}
	delay = time.Duration(seconds(max(0, min(delay, maxHidden)))) * time.Second
	ctx, cancel := context.WithDeadline(j.stop.settling, end)
	j.releases.send(&parcel{
		entry: entry{receipt: j.lease.receipt, hideFor: delay},
		ctx:   ctx,
		failed: func(err error) (again bool) {
			j.event(EventSettleFailed, 0, err)
			return true
		},
		done: func(err error) {
			if err == nil {
				j.event(EventReleased, max(0, min(delay, time.Until(j.lease.limit))), nil)
			}
			cancel()
			j.settled()
		},
	})
}
