package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

// admit gets the job a slot and protection. It returns why the job must not run, or nil.
//
// A message on its last receive would be dead-lettered by going back, so it waits
// as long as it must for a slot, and runs in spite of a stop or a refusal.
func (j *job) admit() error {
	defer j.runner.poller.jobAdmitted()
	last := j.delivery.onLastReceive()
	if !j.awaitSlot(last) {
		return cmp.Or(context.Cause(j.ctx), errNoSlot)
	}
	refusal := j.protect(last)
	last = j.delivery.onLastReceive() // the redrive policy may have changed meanwhile
	if j.ctx.Err() != nil || !last && (refusal != nil || j.runner.stop.stopping()) {
		return cmp.Or(context.Cause(j.ctx), refusal, ErrShutdown)
	}
	if refusal != nil {
		j.delivery.event(EventUnprotected, 0, fmt.Errorf("the message is on its last receive: %w", refusal))
	} else if err := unprotected(j.runner.cfg.Protector); err != nil {
		j.delivery.event(EventUnprotected, 0, err)
	}
	return nil
}

func (j *job) awaitSlot(last bool) bool {
	if j.slot.granted == nil {
		return true
	}
	var stopping <-chan struct{}
	var tooLong <-chan time.Time
	if !last {
		wait := maxSlotWait
		if j.delivery.count > 1 && !j.runner.settler.settings.get().known { // this may be its last receive
			wait = maxUnstartedWait
		}
		stopping, tooLong = j.runner.stop.receiveCtx.Done(), time.After(wait)
	}
	select {
	case <-j.slot.granted:
		return true
	case <-tooLong:
		j.runner.poller.foundNoSlot()
	case <-stopping:
	case <-j.ctx.Done():
	}
	return false
}

// protect waits for protection until the stop, or for maxUnstartedWait.
func (j *job) protect(last bool) error {
	cfg, stop := j.runner.cfg, j.runner.stop
	if cfg.Protector == nil {
		return nil
	}
	stage := stop.receiveCtx
	if last {
		stage = stop.pollCtx // it will run anyway, so give protection a moment more
	} else if stage.Err() != nil {
		return ErrShutdown
	}
	ctx, cancel := context.WithTimeout(j.ctx, maxUnstartedWait)
	defer cancel()
	defer context.AfterFunc(stage, cancel)()

	began := time.Now()
	until := began.Add(maxUnstartedWait + cfg.JobTimeout + handlerGrace + flushGrace)
	for failures := 1; ; failures++ {
		release, err := cfg.Protector.Acquire(ctx, until)
		if err == nil {
			if release != nil {
				j.unprotect = sync.OnceFunc(release)
			}
			j.delivery.event(EventProtected, time.Since(began), nil)
			return nil
		}
		if ctx.Err() == nil || stage.Err() == nil {
			j.delivery.event(EventProtectFailed, time.Since(began), err)
		}
		// Giving up at once would receive and return the message in a loop.
		if !backoff.Sleep(ctx, backoff.Delay(failures, maxPollBackoff)) {
			return err
		}
	}
}

// unprotected returns why p lets jobs run without protection, if it says that it does.
func unprotected(p Protector) error {
	if p, ok := p.(interface{ Unprotected() error }); ok {
		return p.Unprotected()
	}
	return nil
}
