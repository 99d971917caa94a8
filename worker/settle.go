package worker

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

const (
	// unstartedDelay outlasts the last polls of workers that stop together, between
	// which a message released at once would bounce until it is dead-lettered.
	unstartedDelay = 3 * pollGrace
	// strayPolls is how long after a stop the polls that were dropped in it may still take messages.
	strayPolls = longWait + unstartedDelay
)

// settle acts on the handler's result.
func (j *job) settle() {
	ruling, ruled := errors.AsType[*verdict](j.err)
	stopped := errors.Is(context.Cause(j.ctx), ErrShutdown) || errors.Is(j.err, ErrShutdown) && j.stop.taking.Err() != nil
	switch {
	case j.err == nil:
		j.event(EventSucceeded, j.took, nil)
		j.delete()
	case ruled && ruling.discard:
		j.event(EventDiscarded, j.took, j.err)
		j.delete()
	case ruled:
		j.event(EventFailed, j.took, j.err)
		j.release(ruling.delay)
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
			return !j.leases.lost(j.lease)
		},
		done: func(err error) {
			if err == nil {
				j.event(EventDeleted, 0, nil)
			} else {
				j.deleting.note(nil) // nothing is waiting on it any more
			}
			j.leases.drop(j.lease)
			j.settled()
		},
	})
}

func (r *run) sendDeletes(ctx context.Context, batch []*entry) error {
	began := time.Now()
	err := r.queue.delete(ctx, batch)
	r.deleting.note(err)
	if err == nil {
		r.intake.timed(time.Since(began))
	}
	return err
}

// handBack returns a message through no fault of its own.
func (j *job) handBack(delay time.Duration) {
	if elapsed, stopping := j.stop.elapsed(); stopping {
		if !j.queue.canSpareReceive(j.count) {
			delay = max(delay, strayPolls-elapsed)
		}
		if delay == 0 {
			<-j.pollsDone // or this worker's own last poll would take it
		}
	}
	j.release(delay)
}

// release makes the message visible after delay. If that fails, the end of the lease does it.
func (j *job) release(delay time.Duration) {
	end, renewing := j.leases.drop(j.lease)
	if end.IsZero() {
		j.settled() // the message may be another worker's by now
		return
	}
	if renewing != nil {
		<-renewing // which could land later, and overwrite the delay
		end, _ = j.leases.drop(j.lease)
	}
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
