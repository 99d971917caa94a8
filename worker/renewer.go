package worker

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

// However little of a lease is left, a try gets this long, and the next waits this long.
const minRenewTimeout, minRenewPause = time.Second, 250 * time.Millisecond

var errLeaseRanOut = errors.New("it ran out")

// renewer renews leases in batches, and tells a job when its lease is lost.
type renewer struct {
	ctx               context.Context
	shortest, longest time.Duration
	change            batchCall
	report            *reporter
	calls             sync.WaitGroup

	mu       sync.Mutex
	schedule schedule
	timer    *time.Timer // fires when the first of schedule is due
	inFlight int
	lastTook time.Duration // the last call that SQS answered
}

func newRenewer(ctx context.Context, shortest, longest time.Duration, change batchCall, report *reporter) *renewer {
	r := &renewer{ctx: ctx, shortest: shortest, longest: longest, change: change, report: report}
	r.timer = idleTimer(&r.mu, r.dispatch)
	return r
}

// idleTimer returns a stopped timer that calls f with mu held.
func idleTimer(mu *sync.Mutex, f func()) *time.Timer {
	t := time.AfterFunc(time.Hour, func() {
		mu.Lock()
		defer mu.Unlock()
		f()
	})
	t.Stop()
	return t
}

// add starts renewing a message that has just arrived from a poll made at
// requested. onLost is called at most once, and must not block.
func (r *renewer) add(handle string, requested time.Time, onLost func(cause error)) *lease {
	now := time.Now()
	l := &lease{receipt: receipt{handle, requested.Add(maxHidden - hiddenSlack)}, received: now, shortest: r.shortest, onLost: onLost, index: -1}
	l.grant(now.Add(-firstLeaseSpent(now.Sub(requested), r.shortest)), r.shortest)

	r.mu.Lock()
	defer r.mu.Unlock()
	l.expiryTimer = time.AfterFunc(l.expiry.Sub(now), func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !time.Now().Before(l.expiry) { // unless a renewal was confirmed just in time
			r.markLost(l, errLeaseRanOut)
		}
	})
	r.scheduleRenewal(l)
	if l.index == 0 {
		r.dispatch()
	}
	return l
}

// spread renews leases now and from now on for a random time between the shortest and the longest.
func (r *renewer) spread(leases []*lease) {
	if r.shortest == r.longest {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, l := range leases {
		l.shortest += rand.N(r.longest - r.shortest)
		if l.index >= 0 {
			l.due = l.received
			heap.Fix(&r.schedule, l.index)
		}
	}
	r.dispatch()
	for _, l := range leases {
		l.spread = l.renewing
	}
}

// remove stops renewing l. It returns when l ends, which is the zero time if it
// is lost, and the channel of any renewal still in flight.
func (r *renewer) remove(l *lease) (end time.Time, renewing <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l.state == leaseLost {
		return time.Time{}, nil
	}
	r.deactivate(l, leaseRemoved)
	return l.end, l.renewing
}

func (r *renewer) lost(l *lease) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return l.state == leaseLost
}

// close waits for the calls in flight. The renewer's context must have ended.
func (r *renewer) close() {
	r.mu.Lock()
	r.timer.Stop()
	r.mu.Unlock()
	r.calls.Wait()
}

// renew makes one call for leases, and plans each one's next.
func (r *renewer) renew(leases []*lease, batch []*batchEntry, start time.Time, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(r.ctx, timeout)
	defer cancel()
	callErr := r.change(ctx, batch)

	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if callErr == nil {
		r.lastTook = now.Sub(start)
	}
	pause := backoff.Delay(leases[0].failures+1, maxSettleBackoff) // one for all, to keep the batch together
	var failure error
	for i, l := range leases {
		close(l.renewing)
		l.renewing = nil
		switch err := cmp.Or(callErr, batch[i].err); {
		case err == nil:
			l.grant(start, batch[i].hideFor) // from before the call, as SQS counts from somewhere within it
		case errors.Is(err, errRefused):
			r.markLost(l, err)
		default:
			failure = err
			l.failures++
			if retry := now.Add(min(pause, l.retryPause(now))); retry.After(l.due) {
				l.due = retry
			}
		}
		if l.state == leaseActive {
			l.expiryTimer.Reset(l.expiry.Sub(now))
			r.scheduleRenewal(l)
		}
	}
	if failure != nil && r.ctx.Err() == nil {
		r.report.event(Event{Kind: EventRenewFailed, Err: failure})
	}
	r.inFlight--
	r.dispatch()
}

// The methods below need r.mu held.

// dispatch starts a call for whatever is due, and sets the timer for the rest.
func (r *renewer) dispatch() {
	for len(r.schedule) > 0 && r.inFlight < r.maxInFlight() && r.ctx.Err() == nil {
		now := time.Now()
		if wait := r.schedule[0].due.Sub(now); wait > 0 {
			r.timer.Reset(wait)
			return
		}
		// A call costs the same however full it is, so fill it with the leases that are due next.
		n, timeout := min(len(r.schedule), maxBatch), callTimeout
		leases, batch := make([]*lease, n), make([]*batchEntry, n)
		for i := range n {
			l := heap.Pop(&r.schedule).(*lease)
			l.renewing = make(chan struct{})
			leases[i], batch[i] = l, &batchEntry{receipt: l.receipt, hideFor: l.nextLength(now, r.longest)}
			timeout = min(timeout, max(l.tryTimeout(now), minRenewTimeout, r.lastTook*3/2))
		}
		r.inFlight++
		r.calls.Go(func() { r.renew(leases, batch, now, timeout) })
	}
}

// maxInFlight grows on a slow link, to keep up 1,280 renewals a second at up to 8 s a call.
// The SDK allows 2,048 connections to a host.
func (r *renewer) maxInFlight() int { return maxCalls * min(1+int(r.lastTook/time.Second), 8) }

func (r *renewer) scheduleRenewal(l *lease) {
	if l.renewable() {
		heap.Push(&r.schedule, l)
	}
}

func (r *renewer) markLost(l *lease, cause error) {
	if l.state == leaseActive {
		r.deactivate(l, leaseLost)
		l.onLost(cause)
	}
}

func (r *renewer) deactivate(l *lease, state leaseState) {
	l.state = state
	l.expiryTimer.Stop()
	if l.index >= 0 {
		heap.Remove(&r.schedule, l.index)
	}
}
