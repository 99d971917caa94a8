package worker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

// outbox gathers entries into batch calls. After a call fails it holds them all
// back together, so that an outage costs requests by the batch and not by the message.
type outbox struct {
	stop    *stop
	intake  *intake
	call    batchCall
	calls   sync.WaitGroup
	unwatch func() bool

	mu        sync.Mutex
	pending   []*parcel
	timer     *time.Timer
	inFlight  int // calls
	inside    int // entries, pending or in flight
	failures  int
	notBefore time.Time
}

// parcel is an entry and the job that waits for it.
type parcel struct {
	entry
	ctx    context.Context
	posted time.Time
	done   chan error // the error of the whole call
}

func newOutbox(s *stop, in *intake, call batchCall) *outbox {
	o := &outbox{stop: s, intake: in, call: call}
	o.timer = idleTimer(&o.mu, o.dispatch)
	o.unwatch = context.AfterFunc(s.working, func() { // seconds are left, so try again now
		o.mu.Lock()
		defer o.mu.Unlock()
		o.notBefore = time.Time{}
		o.dispatch()
	})
	return o
}

// send makes one try. paced reports that the whole call failed, in which case
// the outbox delays the next try itself.
func (o *outbox) send(ctx context.Context, e entry) (paced bool, err error) {
	p := &parcel{entry: e, ctx: ctx, posted: time.Now(), done: make(chan error, 1)}
	o.mu.Lock()
	o.pending = append(o.pending, p)
	o.inside++
	o.dispatch()
	o.mu.Unlock()

	select {
	case err := <-p.done:
		if err != nil {
			return true, err
		}
		return false, p.err
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// backoff is the wait after so many failures, which stays short at the end of a stop.
func (o *outbox) backoff(failures int) time.Duration {
	if o.stop.working.Err() != nil {
		failures = 1
	}
	return backoff.Delay(failures, maxSettleBackoff)
}

// dispatch starts a call for each batch that is ready, and sets the timer for the rest. It needs o.mu held.
func (o *outbox) dispatch() {
	for len(o.pending) > 0 && o.inFlight < maxCalls && o.stop.settling.Err() == nil {
		wait := time.Until(o.notBefore)
		if len(o.pending) < maxBatch {
			wait = max(wait, o.intake.linger(o.inside)-time.Since(o.pending[0].posted))
		}
		if wait > 0 {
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

func (o *outbox) post(parcels []*parcel) {
	batch := make([]*entry, 0, len(parcels))
	for _, p := range parcels {
		if p.ctx.Err() == nil { // else the lease has ended, and the message may be another worker's
			batch = append(batch, &p.entry)
		}
	}
	var err error
	if len(batch) > 0 {
		err = o.call(o.stop.settling, batch)
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	if err == nil {
		o.failures, o.notBefore = 0, time.Time{}
	} else if now := time.Now(); !now.Before(o.notBefore) { // calls that fail together count once
		o.failures++
		o.notBefore = now.Add(o.backoff(o.failures))
	}
	for _, p := range parcels {
		if err != nil || slices.Contains(batch, &p.entry) {
			p.done <- err
		}
	}
	o.inFlight--
	o.inside -= len(parcels)
	o.dispatch()
}

// close waits for the calls in flight. The stop must have ended.
func (o *outbox) close() {
	o.unwatch()
	o.mu.Lock()
	o.timer.Stop()
	o.mu.Unlock()
	o.calls.Wait()
}
