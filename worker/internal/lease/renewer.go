package lease

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/worker/internal/queue"
)

// However little of a lease is left, a try gets this long, and the next waits this long.
const minRenewTimeout, minRenewPause = time.Second, 250 * time.Millisecond

// maxRandomWait is how long a job waits for SQS to confirm its random lease.
const maxRandomWait = 2 * time.Second

var errRanOut = errors.New("it ran out")

// Renewer renews one queue's leases.
type Renewer struct {
	ctx               context.Context
	shortest, longest time.Duration
	change            queue.BatchCall
	onFailure         func(error)
	calls             sync.WaitGroup

	mu       sync.Mutex
	schedule schedule
	timer    *time.Timer // fires when the first of schedule is due
	ready    []*Lease    // taken from schedule, and waiting for a call
	inFlight int
	lastTook time.Duration // the last call that SQS answered
}

// NewRenewer returns a renewer that works until ctx ends. onFailure hears of each call that fails, and must not block.
func NewRenewer(ctx context.Context, shortest, longest time.Duration, change queue.BatchCall, onFailure func(error)) *Renewer {
	r := &Renewer{ctx: ctx, shortest: shortest, longest: longest, change: change, onFailure: onFailure}
	r.timer = time.AfterFunc(longest, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.dispatch()
	})
	return r
}

// Add starts to renew a message that has just arrived from a poll made at
// requested. onLost is called at most once, and must not block.
func (r *Renewer) Add(handle string, requested time.Time, onLost func(cause error)) *Lease {
	now := time.Now()
	receipt := queue.Receipt{Handle: handle, HiddenUntilAtMost: requested.Add(queue.MaxHidden - hiddenSlack)}
	l := &Lease{Receipt: receipt, Received: now, shortest: r.shortest, onLost: onLost, index: -1}
	l.grant(now.Add(-firstLeaseSpent(now.Sub(requested), r.shortest)), r.shortest)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.scheduleRenewal(l)
	if l.index == 0 {
		r.dispatch()
	}
	return l
}

// Randomize renews leases now, and from now on, for a random time between the shortest and that longest.
func (r *Renewer) Randomize(leases []*Lease, longest time.Duration) {
	if len(leases) == 0 || longest <= r.shortest {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, l := range leases {
		l.shortest += rand.N(longest - r.shortest)
		r.makeDue(l)
	}
	r.dispatch()
	for _, l := range leases {
		l.random = l.renewing
	}
}

// AwaitRandom lets SQS hear of a random lease before a handler can kill the process.
func (l *Lease) AwaitRandom(ctx context.Context) {
	if l.random != nil && time.Since(l.Received) < maxRandomWait {
		select {
		case <-l.random:
		case <-time.After(maxRandomWait - time.Since(l.Received)):
		case <-ctx.Done():
		}
	}
}

// HideUntil has SQS hide the message until t, so that it stays hidden even if this process dies.
func (r *Renewer) HideUntil(l *Lease, t time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	l.hideUntil = t
	if l.end.Before(t) {
		r.makeDue(l)
		r.dispatch()
	}
}

// Remove stops renewing l.
func (r *Renewer) Remove(l *Lease) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.end(l)
}

// End returns when a removed lease ends. It waits for any renewal in flight, which could overwrite a later change.
func (r *Renewer) End(l *Lease) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	if renewing := l.renewing; renewing != nil {
		r.mu.Unlock()
		<-renewing
		r.mu.Lock()
	}
	return l.end
}

// Close waits for the calls in flight. The renewer's context must have ended.
func (r *Renewer) Close() {
	r.mu.Lock()
	r.timer.Stop()
	r.mu.Unlock()
	r.calls.Wait()
}

// renew makes one call for leases, and plans each one's next.
func (r *Renewer) renew(leases []*Lease, batch []*queue.Entry, start time.Time, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(r.ctx, timeout)
	defer cancel()
	callErr := r.change(ctx, batch)

	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if callErr == nil {
		r.lastTook = now.Sub(start)
	}
	pause := backoff.Delay(leases[0].failures+1, queue.MaxSettleBackoff) // one for all, to keep the batch together
	var failure error
	for i, l := range leases {
		close(l.renewing)
		l.renewing = nil
		switch err := cmp.Or(callErr, batch[i].Err); {
		case err == nil:
			l.grant(start, batch[i].HideFor) // from before the call, as SQS counts from somewhere within it
			if l.end.Before(l.hideUntil) {   // which was set meanwhile
				l.due = now
			}
		case errors.Is(err, queue.ErrRefused):
			r.markLost(l, err)
		default:
			failure = err
			l.failures++
			if retry := now.Add(min(pause, l.retryPause(now))); retry.After(l.due) {
				l.due = retry
			}
		}
		if !l.ended {
			r.watchExpiry(l)
			r.scheduleRenewal(l)
		}
	}
	if failure != nil && r.ctx.Err() == nil {
		r.onFailure(failure)
	}
	r.inFlight--
	r.dispatch()
}

// The methods below need r.mu held.

// dispatch starts calls for whatever is due, and sets the timer for the rest.
func (r *Renewer) dispatch() {
	if r.ctx.Err() != nil {
		return
	}
	now := time.Now()
	for len(r.schedule) > 0 {
		// A call costs the same however full it is, so fill it with the leases that are due next.
		if wait := r.schedule[0].due.Sub(now); wait > 0 && len(r.ready)%queue.MaxBatch == 0 {
			r.timer.Reset(wait)
			break
		}
		l := heap.Pop(&r.schedule).(*Lease)
		r.ready = append(r.ready, l)
		r.watchExpiry(l)
	}
	for len(r.ready) > 0 && r.inFlight < r.maxInFlight() {
		n := min(len(r.ready), queue.MaxBatch)
		r.start(slices.DeleteFunc(slices.Clone(r.ready[:n]), func(l *Lease) bool { return l.ended }), now)
		r.ready = r.ready[n:]
	}
}

func (r *Renewer) start(leases []*Lease, now time.Time) {
	if len(leases) == 0 {
		return
	}
	batch, timeout := make([]*queue.Entry, len(leases)), queue.CallTimeout
	for i, l := range leases {
		l.renewing = make(chan struct{})
		batch[i] = &queue.Entry{Receipt: l.Receipt, HideFor: l.nextLength(now, r.longest)}
		if now.Add(batch[i].HideFor).Before(l.end) { // SQS may shorten it, though its reply is lost
			l.grant(now, batch[i].HideFor)
			r.watchExpiry(l)
		}
		timeout = min(timeout, max(l.tryTimeout(now), minRenewTimeout, r.lastTook*3/2))
	}
	r.inFlight++
	r.calls.Go(func() { r.renew(leases, batch, now, timeout) })
}

// watchExpiry has l marked as lost at its expiry.
func (r *Renewer) watchExpiry(l *Lease) {
	if l.expiryTimer != nil {
		l.expiryTimer.Reset(time.Until(l.expiry))
		return
	}
	l.expiryTimer = time.AfterFunc(time.Until(l.expiry), func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !time.Now().Before(l.expiry) && r.ctx.Err() == nil { // unless a renewal was confirmed just in time
			r.markLost(l, errRanOut)
		}
	})
}

// maxInFlight grows on a slow link, to keep up 1,280 renewals a second at up to 8 s a call.
// The SDK allows 2,048 connections to a host.
func (r *Renewer) maxInFlight() int { return queue.MaxCalls * min(1+int(r.lastTook/time.Second), 8) }

func (r *Renewer) scheduleRenewal(l *Lease) {
	if l.renewable() {
		heap.Push(&r.schedule, l)
	} else {
		r.watchExpiry(l)
	}
}

func (r *Renewer) makeDue(l *Lease) {
	if l.index >= 0 {
		l.due = l.Received
		heap.Fix(&r.schedule, l.index)
	}
}

func (r *Renewer) markLost(l *Lease, cause error) {
	if !l.ended {
		r.end(l)
		l.lost.Store(true)
		l.onLost(cause)
	}
}

func (r *Renewer) end(l *Lease) {
	l.ended = true
	if l.expiryTimer != nil {
		l.expiryTimer.Stop()
	}
	if l.index >= 0 {
		heap.Remove(&r.schedule, l.index)
	}
}
