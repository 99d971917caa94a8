package worker

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/worker/internal/fate"
	"github.com/holdfast/holdfast/worker/internal/queue"
	"github.com/holdfast/holdfast/worker/internal/settle"
	"github.com/holdfast/holdfast/worker/internal/slots"
)

// againAfter is the wait between calls of a handler that cannot start its job yet.
const againAfter = 5 * time.Second

// job is the work of one slot: a message, or a batch of them. One goroutine takes it along its path.
type job struct {
	*run
	slot     *slots.Slot
	messages []*settle.Message // those that the handler has yet to get
	settling sync.WaitGroup    // deletes and releases that the job does not wait for at once

	hold           hold
	protectedUntil time.Time
	whyUnprotected error // nil if it has protection, or needs none

	slotFreed  bool
	announced  bool      // EventStarted has been reported, and no result since
	stayedFrom time.Time // if it could not move, when its first call began
}

func (r *run) startJob(slot *slots.Slot, messages []*settle.Message) {
	r.jobs.Go((&job{run: r, slot: slot, messages: messages}).follow)
}

// follow is a job's path. Each step takes out the messages that are to go no further, and gives them their fates.
func (j *job) follow() {
	j.setAsideEarly()
	j.awaitSlot()
	j.protect()
	j.fill()
	for j.dropUnrunnable(); len(j.messages) > 0; j.dropUnrunnable() {
		c := j.call(j.nextMessages())
		if !c.await() && !j.outlive(c) {
			break
		}
		j.conclude(c)
		j.protect() // for the next call, if there is one
	}
	if j.freeSlot(); j.slot != nil {
		defer j.slot.Settled()
	}
	j.settling.Wait()
	j.unprotect()
}

// setAsideEarly takes out the messages that are not to run yet.
func (j *job) setAsideEarly() {
	mayWait := false
	for _, m := range j.messages {
		j.refreshAttributes(m, m.Receives > 1)
		mayWait = mayWait || m.MayWait()
	}
	if mayWait {
		j.handBack(verdict{reason: fate.Arrived})
	}
}

// fill lets a batch grow until it is due to start.
func (j *job) fill() {
	if j.batch.Size > 0 && len(j.messages) > 0 {
		due := j.messages[0].Lease.Received.Add(j.batch.Wait)
		for done := false; !done && len(j.messages) > 0 && !j.protection.waitedFor(); j.dropLost() {
			j.messages, done = j.intake.Fill(j.slot, j.messages, due)
		}
		j.setAsideEarly()
	}
	j.slot.Start()
	for _, m := range j.messages {
		m.Lease.AwaitRandom(j.stop.Handlers)
	}
}

// dropUnrunnable takes out the messages for which a handler would be cancelled at once.
func (j *job) dropUnrunnable() {
	if j.dropLost(); j.stop.Handlers.Err() != nil {
		j.handBack(verdict{reason: fate.Interrupted, cause: ErrShutdown})
	}
}

func (j *job) dropLost() {
	j.messages = slices.DeleteFunc(j.messages, func(m *settle.Message) bool {
		lost := m.Lease.Lost()
		if lost {
			j.drop(m, ErrLeaseLost)
		}
		return lost
	})
}

// nextMessages takes the messages for one call. That is all of them, unless some may only be in a smaller batch.
func (j *job) nextMessages() (next []*settle.Message) {
	n := 1
	if rules := j.rules(); len(j.messages) > 1 {
		limit := func(m *settle.Message) int { return rules.BatchLimit(m.Message, j.batch.Size) }
		slices.SortStableFunc(j.messages, func(a, b *settle.Message) int { return limit(b) - limit(a) })
		for n < len(j.messages) && n < limit(j.messages[n]) {
			n++
		}
	}
	next, j.messages = j.messages[:n:n], j.messages[n:]
	return next
}

// outlive waits for a handler that ignores its cancellation, and reports whether it returned before the stop.
// Its messages stay hidden and its slot stays taken, so that the job does not run beside itself.
func (j *job) outlive(c *call) bool {
	j.stop.NoteEnd(c.ctx)
	j.slot.Abandon()
	j.unprotect() // it may never return, and must not pin the machine
	j.protectedUntil, j.announced = time.Time{}, false
	for _, m := range c.messages {
		j.about(m).event(EventAbandoned, 0, ErrAbandoned)
	}
	j.handBack(verdict{reason: fate.Interrupted, cause: ErrAbandoned})
	select {
	case <-c.returned:
		return true
	case <-j.stop.Receiving.Done():
	}
	for _, m := range c.messages {
		j.reportIfLast(m, ErrAbandoned)
	}
	slot := j.slot
	j.slot = nil
	go func() { // ends with the handler, for which nobody can wait
		<-c.returned
		for _, m := range c.messages {
			j.settler.Drop(m)
		}
		slot.Free()
		slot.Settled()
	}()
	return false
}

// conclude acts on what the handler returned.
func (j *job) conclude(c *call) {
	defer c.cancel(nil)
	first := c.messages[0]
	progressed := first.IsNew(c.state)
	if c.state != nil {
		first.Checkpoint = c.state
	}
	if c.results[0].isAgain && j.batch.Size == 0 {
		j.waitToCallAgain(c)
		return
	}
	abandoned := !j.announced
	j.announced = false
	if c.agreedToMove(c.results[0]) && !abandoned {
		j.about(first).event(EventInterrupted, c.took, c.results[0].err)
		j.messages, j.stayedFrom = c.messages, c.began // unless it goes
		j.handBack(verdict{reason: fate.Interrupted, cause: c.results[0].err, progressed: progressed, stayWhile: c.ctx})
		return
	}

	verdicts := make([]verdict, len(c.messages))
	for i := range verdicts {
		if verdicts[i] = c.judge(i, c.results[i], progressed); abandoned {
			verdicts[i].event = "" // EventAbandoned was its last
		}
	}
	j.tellIntake(c, verdicts)
	settleAll := func() {
		forEach(c.messages, func(i int, m *settle.Message) {
			if j.settle(m, verdicts[i], j.unprotect) && c.results[i].err == nil {
				c.cleanUp()
			}
		})
	}
	if len(j.messages) > 0 {
		j.settling.Go(settleAll)
		return
	}
	j.freeSlot()
	settleAll()
}

// waitToCallAgain keeps a message whose job cannot start yet, unless the machine or the message has to go.
func (j *job) waitToCallAgain(c *call) {
	m := c.messages[0]
	j.messages = c.messages
	backoff.Sleep(j.stop.Until(j.stop.Receiving), againAfter)
	v := verdict{reason: fate.Unstarted, cause: c.results[0].err, event: EventInterrupted, err: c.results[0].err, took: c.took}
	switch {
	case m.Lease.Lost() || j.stop.Handlers.Err() != nil || time.Until(m.HiddenUntilAtMost) < twelveHourNotice:
		v.reason = fate.Interrupted
	case j.stop.Begun():
	case j.protection.waitedFor() && j.intake.State().Polls == 0:
		v.stayWhile = j.stop.Receiving
	default:
		return
	}
	j.handBack(v)
}

// handBack gives each waiting message its fate, and leaves in the job those whose fate is to run.
func (j *job) handBack(v verdict) {
	forEach(j.messages, func(i int, m *settle.Message) {
		if f := j.place(m, v); f.Action != fate.Run {
			j.messages[i] = nil
			j.settling.Go(func() { j.finish(m, f, j.unprotect) })
		}
	})
	j.messages = slices.DeleteFunc(j.messages, func(m *settle.Message) bool { return m == nil })
}

func (j *job) freeSlot() {
	if j.slot != nil && !j.slotFreed {
		j.slotFreed = true
		j.slot.Free()
	}
}

// forEach calls f for each message and waits. A batch's are called together, enough to fill every call that may be in flight.
func forEach(messages []*settle.Message, f func(int, *settle.Message)) {
	if len(messages) == 1 {
		f(0, messages[0])
		return
	}
	var calls errgroup.Group
	calls.SetLimit(2 * queue.MaxCalls * queue.MaxBatch)
	for i, m := range messages {
		calls.Go(func() error { f(i, m); return nil })
	}
	_ = calls.Wait() // none fails
}

// cleanUp runs what adapters left for after the delete.
func (c *call) cleanUp() {
	for _, f := range c.cleanUps {
		ctx, cancel := context.WithTimeout(c.stop.Settling, queue.CallTimeout)
		if err := f(ctx); err != nil {
			c.report.jobLog.Warn("cleaning up after a finished job failed", slog.Any("error", err), slog.String("message_id", c.messages[0].ID))
		}
		cancel()
	}
}
