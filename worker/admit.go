package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/worker/internal/fate"
	"github.com/holdfast/holdfast/worker/internal/queue"
	"github.com/holdfast/holdfast/worker/internal/stop"
)

const (
	// maxUnstartedWait is how long a message may wait here before it goes back. Each
	// return costs it a receive, so this is long enough for most refusals to pass.
	maxUnstartedWait = 15 * time.Minute
	// maxSlotWait is how long a prefetched message waits for a slot: far longer
	// than the few round trips that were expected.
	maxSlotWait = 3 * time.Second
	// lastChance is how long into a stop a message that cannot go back still waits for protection.
	lastChance = time.Second
)

var errNoSlot = errors.New("no slot came free")

// awaitSlot has a prefetched message wait a little for a slot. One that cannot go back unharmed waits as long as it must.
func (j *job) awaitSlot() {
	granted := j.slot.Granted()
	if granted == nil || len(j.messages) == 0 {
		return
	}
	m := j.messages[0]
	for waited := maxSlotWait; !j.stop.Begun(); waited += maxSlotWait {
		select {
		case <-granted:
			return
		case <-j.stop.Receiving.Done():
		case <-time.After(maxSlotWait):
			j.intake.FoundNoSlot()
		}
		// A redelivery waits while the redrive policy is in doubt, since this may be its last receive.
		if j.refreshAttributes(m, false); m.Receives == 1 || !j.rules().PolicyInDoubt(m.Receives) || waited >= maxUnstartedWait {
			break
		}
	}
	if j.handBack(verdict{reason: fate.Unstarted, cause: errNoSlot}); len(j.messages) > 0 {
		ctx, cancel := j.waitContext(j.stop.Handlers, queue.MaxHidden)
		defer cancel()
		select {
		case <-granted:
		case <-ctx.Done():
			j.handBack(verdict{reason: fate.Interrupted, cause: errNoSlot})
		}
	}
}

// waitContext bounds a wait for the job's sake. It also ends when the job's first message loses its lease.
func (j *job) waitContext(stage context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(stage, limit)
	j.messages[0].OnLeaseLost(cancel)
	return ctx, cancel
}

// protect gets protection that covers the next call. After a refusal or a stop, only
// the messages that would be dead-lettered by going back are left to run.
func (j *job) protect() {
	if len(j.messages) == 0 || !j.stayedFrom.IsZero() {
		return
	}
	var refusal error
	if j.cfg.Protector != nil && time.Until(j.protectedUntil) < j.cfg.JobTimeout {
		if refusal = j.acquire(); refusal == nil {
			j.whyUnprotected = j.protection.unprotected()
		} else {
			j.whyUnprotected = fmt.Errorf("the message is on its last receive: %w", refusal)
		}
	}
	if (refusal != nil || j.stop.Begun()) && j.stop.Handlers.Err() == nil {
		j.handBack(verdict{reason: fate.Unstarted, cause: cmp.Or(refusal, ErrShutdown)})
	}
}

// acquire waits for protection until the stop, or for maxUnstartedWait.
func (j *job) acquire() error {
	began, first := time.Now(), j.messages[0]
	stage, limit := j.stop.Receiving, maxUnstartedWait
	switch {
	case j.stop.Begun() && j.rules().IsLastReceive(first.Receives):
		stage, limit = j.stop.Handlers, lastChance // it may have to run anyway
	case j.stop.Begun():
		return ErrShutdown
	}
	ctx, cancel := j.waitContext(stage, limit)
	defer cancel()
	j.protection.beginWait()
	defer j.protection.endWait()

	until := began.Add(maxUnstartedWait + j.batch.Wait + j.cfg.JobTimeout + stop.HandlerGrace + stop.SettleGrace)
	for failures := 1; ; failures++ {
		release, err := j.protection.acquire(ctx, until)
		if err == nil {
			j.grant.replace(release)
			j.protectedUntil = until.Add(-stop.HandlerGrace - stop.SettleGrace)
			j.about(first).event(EventProtected, time.Since(began), nil)
			return nil
		}
		if stage.Err() != nil && limit != lastChance {
			return j.acquire() // the stop came first
		}
		if stage.Err() == nil {
			j.about(first).event(EventProtectFailed, time.Since(began), err)
		}
		// Giving up at once would receive and return the message in a loop.
		if !backoff.Sleep(ctx, backoff.Delay(failures, queue.MaxPollBackoff)) {
			return err
		}
	}
}

// grant is a job's protection. A delete that is stuck may end it from another goroutine.
type grant struct {
	mu      sync.Mutex
	release func()
}

// replace ends the current grant, if there is one, in favour of another or of none.
func (g *grant) replace(release func()) {
	g.mu.Lock()
	previous := g.release
	g.release = release
	g.mu.Unlock()
	if previous != nil {
		previous()
	}
}

func (j *job) unprotect() { j.grant.replace(nil) }

// deleteStuck lets the machine go once no handler needs it: a delete that cannot be made must not pin it.
func (j *job) deleteStuck() {
	if j.slotFreed.Load() {
		j.unprotect()
	}
}
