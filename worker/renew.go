package worker

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

// However little of a lease is left, a try gets this long, and the next waits this long.
const minRenewTimeout, minRenewPause = time.Second, 250 * time.Millisecond

var errLeaseRanOut = errors.New("it ran out")

// keeper renews leases in batches, and tells a job when its lease is lost.
type keeper struct {
	ctx               context.Context
	shortest, longest time.Duration
	change            batchCall
	report            *reporter
	calls             sync.WaitGroup

	mu       sync.Mutex
	schedule schedule
	timer    *time.Timer // rings when the first of schedule is due
	inFlight int
}

func newKeeper(ctx context.Context, shortest, longest time.Duration, change batchCall, report *reporter) *keeper {
	k := &keeper{ctx: ctx, shortest: shortest, longest: longest, change: change, report: report}
	k.timer = idleTimer(&k.mu, k.dispatch)
	return k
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

// keep starts renewing a message that has just arrived from a poll made at
// requested. lose is called at most once, and must not block.
func (k *keeper) keep(handle string, requested time.Time, lose func(cause error)) *lease {
	now := time.Now()
	l := &lease{receipt: receipt{handle, requested.Add(maxHidden - hiddenSlack)}, received: now, lose: lose, index: -1}
	l.grant(now.Add(-firstLeaseSpent(now.Sub(requested), k.shortest)), k.shortest)

	k.mu.Lock()
	defer k.mu.Unlock()
	l.alarm = time.AfterFunc(l.expiry.Sub(now), func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if !time.Now().Before(l.expiry) { // unless a renewal came in just ahead
			k.markLost(l, errLeaseRanOut)
		}
	})
	k.plan(l)
	if l.index == 0 {
		k.dispatch()
	}
	return l
}

// drop stops renewing l. It returns when l ends, which is the zero time if it
// is lost, and the channel of any renewal still in flight.
func (k *keeper) drop(l *lease) (end time.Time, renewing <-chan struct{}) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if l.state == leaseLost {
		return time.Time{}, nil
	}
	k.retire(l, leaseDropped)
	return l.end, l.renewing
}

func (k *keeper) lost(l *lease) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return l.state == leaseLost
}

// close waits for the calls in flight. The keeper's context must have ended.
func (k *keeper) close() {
	k.mu.Lock()
	k.timer.Stop()
	k.mu.Unlock()
	k.calls.Wait()
}

// renew makes one call for leases, and plans each one's next.
func (k *keeper) renew(leases []*lease, batch []*entry, start time.Time, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(k.ctx, timeout)
	defer cancel()
	callErr := k.change(ctx, batch)

	k.mu.Lock()
	defer k.mu.Unlock()
	now := time.Now()
	pause := backoff.Delay(leases[0].failures+1, maxSettleBackoff) // one for all, to keep the batch together
	var failure error
	for i, l := range leases {
		close(l.renewing)
		l.renewing = nil
		switch err := cmp.Or(callErr, batch[i].err); {
		case err == nil:
			l.grant(start, batch[i].hideFor) // from before the call, as SQS counts from somewhere within it
		case errors.Is(err, errRefused):
			k.markLost(l, err)
		default:
			failure = err
			l.failures++
			if retry := now.Add(min(pause, l.patience(now, minRenewPause))); retry.After(l.due) {
				l.due = retry
			}
		}
		if l.state == leaseKept {
			l.alarm.Reset(l.expiry.Sub(now))
			k.plan(l)
		}
	}
	if failure != nil && k.ctx.Err() == nil {
		k.report.event(Event{Kind: EventRenewFailed, Err: failure})
	}
	k.inFlight--
	k.dispatch()
}

// The methods below need k.mu held.

// dispatch starts a call for whatever is due, and sets the timer for the rest.
func (k *keeper) dispatch() {
	for len(k.schedule) > 0 && k.inFlight < maxCalls && k.ctx.Err() == nil {
		now := time.Now()
		if wait := k.schedule[0].due.Sub(now); wait > 0 {
			k.timer.Reset(wait)
			return
		}
		// A call costs the same however full it is, so the next leases due ride along.
		n, timeout := min(len(k.schedule), maxBatch), callTimeout
		leases, batch := make([]*lease, n), make([]*entry, n)
		for i := range n {
			l := heap.Pop(&k.schedule).(*lease)
			l.renewing = make(chan struct{})
			leases[i], batch[i] = l, &entry{receipt: l.receipt, hideFor: l.nextLength(now, k.shortest, k.longest)}
			timeout = min(timeout, l.patience(now, minRenewTimeout))
		}
		k.inFlight++
		k.calls.Go(func() { k.renew(leases, batch, now, timeout) })
	}
}

func (k *keeper) plan(l *lease) {
	if l.renewable() {
		heap.Push(&k.schedule, l)
	}
}

func (k *keeper) markLost(l *lease, cause error) {
	if l.state == leaseKept {
		k.retire(l, leaseLost)
		l.lose(cause)
	}
}

func (k *keeper) retire(l *lease, state leaseState) {
	l.state = state
	l.alarm.Stop()
	if l.index >= 0 {
		heap.Remove(&k.schedule, l.index)
	}
}
