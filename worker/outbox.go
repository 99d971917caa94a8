package worker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

// outbox gathers entries into batch calls, and retries them. After a call fails it holds
// them all back together, so that an outage costs requests by the batch and not by the message.
type outbox struct {
	stop   *stop
	intake *intake
	call   batchCall
	calls  sync.WaitGroup

	mu        sync.Mutex
	pending   []*parcel
	timer     *time.Timer
	inFlight  int // calls
	inside    int // entries, pending or in flight
	failures  int
	notBefore time.Time
}

// parcel is an entry, and what follows from it. No goroutine waits for one: a busy
// worker has most of its messages here, and the collector would scan a stack for each.
type parcel struct {
	entry
	ctx    context.Context          // it is not sent once this has ended
	failed func(error) (again bool) // after each try that fails
	done   func(error)              // once, with the outcome of the last try

	posted   time.Time
	failures int
}

func newOutbox(s *stop, in *intake, call batchCall) *outbox {
	o := &outbox{stop: s, intake: in, call: call}
	o.timer = idleTimer(&o.mu, o.dispatch)
	s.after(s.working, 0, o.hurry)  // seconds are left, so try again now
	s.after(s.settling, 0, o.hurry) // none are, so let go of what is left
	return o
}

// send tries p until SQS accepts or refuses it, its context ends, or its failed says no. It does not block.
func (o *outbox) send(p *parcel) {
	p.posted = time.Now()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending = append(o.pending, p)
	o.inside++
	o.dispatch()
}

func (o *outbox) hurry() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.notBefore = time.Time{}
	o.dispatch()
}

// dispatch starts a call for each batch that is ready, and sets the timer for the rest. It needs o.mu held.
func (o *outbox) dispatch() {
	for len(o.pending) > 0 && o.inFlight < maxCalls {
		wait := time.Until(o.notBefore)
		if len(o.pending) < maxBatch {
			wait = max(wait, o.intake.linger(o.inside)-time.Since(o.pending[0].posted))
		}
		if wait > 0 && o.stop.settling.Err() == nil {
			o.timer.Reset(wait)
			return
		}
		n := min(len(o.pending), maxBatch)
		parcels := slices.Clone(o.pending[:n])
		o.pending = slices.Delete(o.pending, 0, n)
		o.inFlight++
		o.calls.Go(func() { o.post(parcels) })
	}
}

// post makes one call.
func (o *outbox) post(parcels []*parcel) {
	batch := make([]*entry, 0, len(parcels))
	for _, p := range parcels {
		if p.err = p.ctx.Err(); p.err == nil { // else the lease has ended, and the message may be another worker's
			batch = append(batch, &p.entry)
		}
	}
	var err error
	if len(batch) > 0 {
		err = o.call(o.stop.upTo(o.stop.waiting), batch)
	}

	o.mu.Lock()
	if err == nil {
		o.failures, o.notBefore = 0, time.Time{}
	} else if now := time.Now(); !now.Before(o.notBefore) { // calls that fail together count once
		o.failures++
		o.notBefore = now.Add(o.backoff(o.failures))
	}
	o.inFlight--
	o.inside -= len(parcels)
	o.dispatch()
	o.mu.Unlock()

	for _, p := range parcels {
		o.followUp(p, err)
	}
}

func (o *outbox) followUp(p *parcel, callErr error) {
	switch err := cmp.Or(p.err, callErr); {
	case err == nil, !p.failed(err), errors.Is(err, errRefused), p.ctx.Err() != nil:
		p.done(err)
	case callErr != nil:
		o.send(p) // to wait with the rest
	default:
		p.failures++
		o.calls.Go(func() {
			backoff.Sleep(o.stop.upTo(o.stop.working), o.backoff(p.failures))
			o.send(p)
		})
	}
}

// backoff is the wait after so many failures, which stays short at the end of a stop.
func (o *outbox) backoff(failures int) time.Duration {
	if o.stop.working.Err() != nil {
		failures = 1
	}
	return backoff.Delay(failures, maxSettleBackoff)
}

// close waits for the calls in flight. Every parcel must be done.
func (o *outbox) close() {
	o.mu.Lock()
	o.timer.Stop()
	o.mu.Unlock()
	o.calls.Wait()
}
