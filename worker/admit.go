package worker

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/worker/internal/fate"
	"github.com/holdfast/holdfast/worker/internal/queue"
	"github.com/holdfast/holdfast/worker/internal/settle"
	"github.com/holdfast/holdfast/worker/internal/stop"
)

const (
	// maxUnstartedWait is how long a message may wait here before it goes back. Each
	// return costs it a receive, so this is long enough for most refusals to pass.
	maxUnstartedWait = 15 * time.Minute
	// maxSlotWait is how long a prefetched message waits for a slot: far longer
	// than the few round trips that were expected.
	maxSlotWait = 3 * time.Second
	// leastWait lets a protector answer, even for a message that seems to have expired.
	leastWait = 5 * time.Second
	// lastChance is how long into a stop a message that cannot go back still waits for protection.
	lastChance = time.Second
)

var errNoSlot = errors.New("no slot came free")

// awaitSlot has a prefetched message wait a little for a slot. One that cannot go back unharmed waits as long as it may.
func (j *job) awaitSlot() {
	granted := j.slot.Granted()
	if granted == nil || len(j.messages) == 0 {
		return
	}
	m := j.messages[0]
	for began := time.Now(); !j.stop.Begun(); {
		select {
		case <-granted:
			return
		case <-j.stop.Receiving.Done():
		case <-time.After(maxSlotWait):
			j.intake.FoundNoSlot()
		}
		// A redelivery waits while the redrive policy is in doubt, since this may be its last receive.
		j.refreshAttributes(m)
		if m.Receives == 1 || !j.rules().PolicyInDoubt(m.Receives) || time.Since(began) >= min(maxUnstartedWait, j.maxWait(began, m)) {
			break
		}
	}
	j.handBack(because(fate.Unstarted, errNoSlot))
	if len(j.messages) > 0 {
		ctx := &wait{stage: j.stop.Handlers, limit: j.maxWait(time.Now(), j.messages...), message: m}
		defer ctx.end()
		select {
		case <-granted:
		case <-ctx.Done():
			j.handBack(because(fate.Interrupted, errNoSlot))
		}
	}
}

// maxWait is how long messages may wait to start, before one risks expiring here.
func (r *run) maxWait(from time.Time, messages ...*settle.Message) time.Duration {
	rules, limit := r.rules(), queue.MaxHidden
	for _, m := range messages {
		limit = min(limit, rules.MaxWait(m.Message, from))
	}
	return max(limit, leastWait)
}

// protect gets protection that covers the next call. After a refusal or a stop, only
// the messages that would be dead-lettered by going back are left to run.
func (j *job) protect() {
	if len(j.messages) == 0 || !j.stayedFrom.IsZero() {
		return
	}
	var refusal error
	if j.cfg.Protector != nil && (j.grant.Load() == nil || time.Until(j.protectedUntil) < j.cfg.JobTimeout) {
		if refusal = j.acquire(); refusal == nil {
			j.whyUnprotected = j.protection.unprotected()
		} else {
			j.whyUnprotected = fmt.Errorf("the message is on its last receive: %w", refusal)
		}
	}
	if (refusal != nil || j.stop.Begun()) && j.stop.Handlers.Err() == nil {
		j.handBack(because(fate.Unstarted, cmp.Or(refusal, ErrShutdown)))
	}
}

// acquire waits for protection until the stop, or for maxUnstartedWait.
func (j *job) acquire() error {
	began, first := time.Now(), j.messages[0]
	stage, limit := j.stop.Receiving, min(maxUnstartedWait, j.maxWait(began, j.messages...))
	switch {
	case j.stop.Begun() && j.rules().IsLastReceive(first.Receives):
		stage, limit = j.stop.Handlers, lastChance // it may have to run anyway
	case j.stop.Begun():
		return ErrShutdown
	}
	ctx := &wait{stage: stage, limit: limit, message: first}
	defer ctx.end()
	j.protection.beginWait()
	defer j.protection.endWait()

	until := began.Add(maxUnstartedWait + j.batch.Wait + j.cfg.JobTimeout + stop.HandlerGrace + stop.SettleGrace)
	for failures := 1; ; failures++ {
		release, err := j.protection.acquire(ctx, until)
		if err == nil {
			j.replaceGrant(&release)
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

// replaceGrant ends the job's protection, if it has any, in favour of another grant or of none.
func (j *job) replaceGrant(release *func()) {
	if previous := j.grant.Swap(release); previous != nil && *previous != nil {
		(*previous)()
	}
}

func (j *job) unprotect() { j.replaceGrant(nil) }

// deleteStuck lets the machine go once no handler needs it: a delete that cannot be made must not pin it.
func (j *job) deleteStuck() {
	if j.slotFreed.Load() {
		j.unprotect()
	}
}
