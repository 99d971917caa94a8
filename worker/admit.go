package worker

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

const (
	// maxHold is how long a message may wait here before it goes back. Each return
	// costs it a receive, so it is long enough for most refusals to pass.
	maxHold = 15 * time.Minute
	// slotPatience is how long a message that was fetched ahead waits for a slot,
	// far beyond the few beats that were expected.
	slotPatience = 3 * time.Second
)

// admit gets the job a slot and protection, and reports whether it should run.
//
// A message on its last receive would be dead-lettered by going back, so it waits
// as long as it must for a slot, and runs in spite of a stop or a refusal.
func (j *job) admit() bool {
	last := j.queue.lastReceive(j.count)
	if !j.takeSlot(last) {
		return false
	}
	refusal := j.protect(last)
	if j.ctx.Err() != nil || !last && (refusal != nil || j.stop.taking.Err() != nil) {
		<-j.slots
		return false
	}
	if refusal != nil {
		j.event(EventUnprotected, 0, fmt.Errorf("the message is on its last receive: %w", refusal))
	} else if err := unprotected(j.cfg.Protector); err != nil {
		j.event(EventUnprotected, 0, err)
	}
	return true
}

func (j *job) takeSlot(last bool) bool {
	select {
	case j.slots <- struct{}{}:
		return true
	default:
	}

	var stopping <-chan struct{}
	var tooLong <-chan time.Time
	if !last {
		patience := maxHold
		if j.count == 1 { // fetching ahead may cost a message only its first receive
			patience = slotPatience
		}
		stopping, tooLong = j.stop.taking.Done(), time.After(patience)
	}
	select {
	case j.slots <- struct{}{}:
		return true
	case <-tooLong:
		j.intake.stalled()
	case <-stopping:
	case <-j.ctx.Done():
	}
	return false
}

// protect waits for protection until the stop, or for maxHold.
func (j *job) protect(last bool) error {
	if j.cfg.Protector == nil {
		return nil
	}
	stage := j.stop.taking
	if last {
		stage = j.stop.polling // it will run anyway, so give protection a moment more
	} else if stage.Err() != nil {
		return ErrShutdown
	}
	ctx, cancel := context.WithTimeout(j.ctx, maxHold)
	defer cancel()
	defer context.AfterFunc(stage, cancel)()

	began := time.Now()
	until := began.Add(maxHold + j.cfg.JobTimeout + handlerGrace + settleGrace)
	for failures := 1; ; failures++ {
		release, err := j.cfg.Protector.Acquire(ctx, until)
		if err == nil {
			if release != nil {
				j.unprotect = release
			}
			j.event(EventProtected, time.Since(began), nil)
			return nil
		}
		if ctx.Err() == nil || stage.Err() == nil {
			j.event(EventProtectFailed, time.Since(began), err)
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
