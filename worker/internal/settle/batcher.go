package settle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/worker/internal/queue"
	"github.com/holdfast/holdfast/worker/internal/stop"
)

// maxDeniedBackoff is the longest wait between calls that IAM denies.
const maxDeniedBackoff = 15 * time.Minute

// batcher gathers entries into batch calls, and retries them. After a call fails it holds
// them all back together, so that an outage costs requests by the batch and not by the message.
type batcher struct {
	stop     *stop.Stop
	fillWait func(entries, inFlight int) time.Duration // how long a batch that is not full waits for more
	call     queue.BatchCall
	calls    sync.WaitGroup

	mu        sync.Mutex
	pending   []*request
	timer     *time.Timer
	inFlight  int // calls
	entries   int // pending or in flight
	failures  int
	notBefore time.Time
	deniedAt  time.Time // when IAM began to deny the calls, or zero
}

// request is an entry for a batch, and its callbacks. No goroutine waits for one: a busy
// worker has most of its messages here, and the collector would scan a stack for each.
type request struct {
	queue.Entry
	ctx    context.Context          // it is not sent once this has ended
	failed func(error) (again bool) // after each try that fails
	done   func(error)              // once, with the last try's error

	queued   time.Time
	failures int
}

func newBatcher(s *stop.Stop, call queue.BatchCall, fillWait func(entries, inFlight int) time.Duration) *batcher {
	b := &batcher{stop: s, fillWait: fillWait, call: call}
	b.timer = time.AfterFunc(time.Hour, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.dispatch()
	})
	s.After(s.Receiving, 0, b.retryNow) // the long waits after a denial would outlast the stop
	s.After(s.Handlers, 0, b.retryNow)  // only seconds are left, so wait out no backoff
	s.After(s.Settling, 0, b.retryNow)  // no time is left, so fail what is still pending
	return b
}

// add tries a request until SQS accepts or refuses it, its context ends, or its failed says no. It does not block.
func (b *batcher) add(r *request) {
	r.queued = time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pending = append(b.pending, r)
	b.entries++
	b.dispatch()
}

func (b *batcher) retryNow() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.notBefore = time.Time{}
	b.dispatch()
}

// dispatch starts a call for each batch that is ready, and sets the timer for the rest. It needs b.mu held.
func (b *batcher) dispatch() {
	for len(b.pending) > 0 && b.inFlight < queue.MaxCalls && (b.deniedAt.IsZero() || b.inFlight == 0) {
		due := b.pending[0].queued
		if len(b.pending) < queue.MaxBatch {
			due = due.Add(b.fillWait(b.entries, b.inFlight))
		}
		if b.notBefore.After(due) {
			due = b.notBefore
		}
		if wait := time.Until(due); wait > 0 && b.stop.Settling.Err() == nil {
			b.timer.Reset(wait)
			return
		}
		n := min(len(b.pending), queue.MaxBatch)
		requests := slices.Clone(b.pending[:n])
		b.pending = slices.Delete(b.pending, 0, n)
		b.inFlight++
		b.calls.Go(func() { b.sendBatch(requests) })
	}
}

// sendBatch makes one call.
func (b *batcher) sendBatch(requests []*request) {
	batch := make([]*queue.Entry, 0, len(requests))
	for _, r := range requests {
		if r.Err = r.ctx.Err(); r.Err == nil { // else the lease has ended, and the message may be another worker's
			batch = append(batch, &r.Entry)
		}
	}
	var err error
	if len(batch) > 0 {
		err = b.call(b.stop.Until(b.stop.Requests), batch)
	}

	b.mu.Lock()
	b.noteResult(err)
	if !b.deniedAt.IsZero() { // IAM would deny the rest too, so they need no call of their own
		requests, b.pending = append(requests, b.pending...), nil
	}
	b.inFlight--
	b.entries -= len(requests)
	b.dispatch()
	b.mu.Unlock()

	for _, r := range requests {
		b.finishOrRetry(r, err)
	}
}

func (b *batcher) finishOrRetry(r *request, callErr error) {
	switch err := cmp.Or(r.Err, callErr); {
	case err == nil, !r.failed(err), errors.Is(err, queue.ErrRefused), r.ctx.Err() != nil:
		r.done(err)
	case callErr != nil:
		b.add(r) // to wait with the rest
	default:
		r.failures++
		b.calls.Go(func() {
			backoff.Sleep(b.stop.Until(b.stop.Handlers), b.backoff(r.failures))
			b.add(r)
		})
	}
}

// noteResult sets the time of the next call. It needs b.mu held.
func (b *batcher) noteResult(err error) {
	now := time.Now()
	switch {
	case !awserr.Denied(err):
		b.deniedAt = time.Time{}
	case b.deniedAt.IsZero():
		b.deniedAt = now
	}
	if err == nil {
		b.failures, b.notBefore = 0, time.Time{}
		return
	}
	if now.Before(b.notBefore) {
		return // calls that fail together count once
	}
	b.failures++
	wait := b.backoff(b.failures)
	if !b.deniedAt.IsZero() && !b.stop.Begun() { // a denial lasts until a person mends it
		wait = max(backoff.Delay(b.failures, time.Minute), min(now.Sub(b.deniedAt)/20, maxDeniedBackoff))
	}
	b.notBefore = now.Add(wait)
}

// backoff is the wait after so many failures, which stays short at the end of a stop.
func (b *batcher) backoff(failures int) time.Duration {
	if b.stop.Handlers.Err() != nil {
		failures = 1
	}
	return backoff.Delay(failures, queue.MaxSettleBackoff)
}

// close waits for the calls in flight. Every request must be done.
func (b *batcher) close() {
	b.mu.Lock()
	b.timer.Stop()
	b.mu.Unlock()
	b.calls.Wait()
}
