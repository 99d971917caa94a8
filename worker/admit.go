package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

const (
	// maxUnstartedWait is how long a message may wait here before it goes back. Each
	// return costs it a receive, so this is long enough for most refusals to pass.
	maxUnstartedWait = 15 * time.Minute
	// maxSlotWait is how long a prefetched message waits for a slot: far longer
	// than the few round trips that were expected.
	maxSlotWait = 3 * time.Second
)

var errNoSlot = errors.New("no slot came free")

// admit gets the job a slot and protection, and reports whether it should run. If not, its messages have gone back.
//
// A message on its last receive would be dead-lettered by going back. Unless a copy can take
// its place, it waits as long as it must for a slot, and runs in spite of a stop or a refusal.
func (j *job) admit() bool {
	defer j.runner.poller.jobAdmitted()
	if !j.awaitSlot() {
		if !j.handBackUnlessLast(errNoSlot) {
			return false
		}
		select {
		case <-j.slot.granted:
		case <-j.ctx.Done():
		}
	}
	refusal := j.protect()
	if (refusal != nil || j.ctx.Err() != nil || j.runner.stop.stopping()) && !j.handBackUnlessLast(cmp.Or(refusal, ErrShutdown)) {
		return false
	}
	if j.whyUnprotected = j.runner.protection.unprotected(); refusal != nil {
		j.whyUnprotected = fmt.Errorf("the message is on its last receive: %w", refusal)
	}
	return true
}

// handBackUnlessLast returns what can go back unharmed, and reports whether any message is left.
func (j *job) handBackUnlessLast(cause error) bool {
	j.endFilling() // during a stop, a hand-back waits for that
	cancelled := context.Cause(j.ctx)
	forEach(j.deliveries, func(i int, d *delivery) {
		if cancelled != nil || !d.onLastReceive() {
			d.handBack(unstartedDelay, cmp.Or(cancelled, cause))
		} else if !d.wantsCopy() || !d.replaceWithCopy(unstartedDelay) {
			return
		}
		j.deliveries[i] = nil
	})
	j.deliveries = slices.DeleteFunc(j.deliveries, func(d *delivery) bool { return d == nil })
	return len(j.deliveries) > 0
}

// awaitSlot reports whether a slot came soon, and before the stop. A redelivery waits
// longer while the redrive policy is unread, since this may be its last receive.
func (j *job) awaitSlot() bool {
	if j.slot.granted == nil {
		return true
	}
	for waited := maxSlotWait; ; waited += maxSlotWait {
		select {
		case <-j.slot.granted:
			return true
		case <-j.runner.stop.receiveCtx.Done():
			return false
		case <-j.ctx.Done():
			return false
		case <-time.After(maxSlotWait):
			j.runner.poller.foundNoSlot()
		}
		mayBeLast := j.deliveries[0].count > 1 && !j.runner.settler.settings.get().known
		if !mayBeLast || waited >= maxUnstartedWait {
			return false
		}
	}
}

// protect waits for protection until the stop, or for maxUnstartedWait.
func (j *job) protect() error {
	r := j.runner
	if r.protection.protector == nil || j.ctx.Err() != nil {
		return nil
	}
	stage := r.stop.receiveCtx
	if j.deliveries[0].onLastReceive() {
		stage = r.stop.pollCtx // it may have to run anyway, so give protection a moment more
	} else if stage.Err() != nil {
		return ErrShutdown
	}
	ctx, cancel := context.WithTimeout(j.ctx, maxUnstartedWait)
	defer cancel()
	defer context.AfterFunc(stage, cancel)()
	r.protection.beginWait()
	defer r.protection.endWait()

	began := time.Now()
	until := began.Add(maxUnstartedWait + r.batch.Wait + r.jobTimeout + handlerGrace + flushGrace)
	for failures := 1; ; failures++ {
		release, err := r.protection.acquire(ctx, until)
		if err == nil {
			if release != nil {
				j.unprotect = sync.OnceFunc(release)
			}
			j.deliveries[0].event(EventProtected, time.Since(began), nil)
			return nil
		}
		if ctx.Err() == nil || stage.Err() == nil {
			j.deliveries[0].event(EventProtectFailed, time.Since(began), err)
		}
		// Giving up at once would receive and return the message in a loop.
		if !backoff.Sleep(ctx, backoff.Delay(failures, maxPollBackoff)) {
			return err
		}
	}
}

// event reports the same of each of the job's messages.
func (j *job) event(kind EventKind, duration time.Duration, err error) {
	for _, d := range j.deliveries {
		d.event(kind, duration, err)
	}
}
