package worker

import (
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/worker/internal/fate"
	"github.com/holdfast/holdfast/worker/internal/queue"
	"github.com/holdfast/holdfast/worker/internal/settle"
	"github.com/holdfast/holdfast/worker/internal/slots"
)

// job is the work of one slot: a message, or a batch of them. One goroutine at a time takes it along its path.
type job struct {
	*run
	slot     *slots.Slot
	messages []*settle.Message // those that the handler has yet to get
	parts    atomic.Int32      // that are under way: its path, and each delete or release

	grant          atomic.Pointer[func()] // ends its protection. A delete that is stuck may do that from another goroutine
	protectedUntil time.Time
	whyUnprotected error // nil if it has protection, or needs none

	announced  bool          // EventStarted has been reported, and no result since
	stayedFrom time.Time     // if it could not move, when its first call began
	waitsSince time.Time     // if its batch was split or it could not start yet, when its first call began
	overdue    []*time.Timer // during a call, one for each message that waits behind it

	slotFreed  atomic.Bool
	holdsUpRun bool // it counts in the run's busy jobs
	gaveUp     bool // on its handler, which keeps the slot
}

// newJob returns a job with one part under way. slot is nil if it has nothing to run.
func (r *run) newJob(slot *slots.Slot, messages []*settle.Message) *job {
	j := &job{run: r, slot: slot, messages: messages, holdsUpRun: true}
	j.parts.Store(1)
	r.busy.Add(1)
	r.jobs.Add(1)
	return j
}

func (r *run) startJob(slot *slots.Slot, messages []*settle.Message) {
	go r.newJob(slot, messages).follow()
}

// follow is a job's path. Each step takes out the messages that are to go no further, and gives them their fates.
func (j *job) follow() {
	j.dropLost() // as a kept message may be
	j.setAsideEarly()
	j.awaitSlot()
	j.protect()
	j.fill()
	j.logLastReceives()
	j.callNext()
}

// callNext calls the handler, and acts on its result. A job makes several calls if its batch has been split, or it could not move.
func (j *job) callNext() {
	if !j.hasCallToMake() {
		j.end()
		return
	}
	c := j.newCall(j.split())
	stopWatching := j.watch(c)
	defer func() { // since a handler may call runtime.Goexit
		stopWatching()
		j.afterCall(c)
	}()
	c.callHandler()
}

func (j *job) afterCall(c *call) {
	if c.abandoned != nil && !j.rejoin(c) {
		return
	}
	j.reclaimRest()
	j.conclude(c)
	if len(j.messages) == 0 {
		j.end()
		return
	}
	j.protect()
	go j.callNext()
}

func (j *job) end() {
	j.freeSlot()
	j.endPart()
}

// alongside runs f as a part of the job.
func (j *job) alongside(f func()) {
	j.parts.Add(1)
	go func() {
		defer j.endPart()
		f()
	}()
}

// endPart ends the job with its last part.
func (j *job) endPart() {
	if j.parts.Add(-1) > 0 {
		return
	}
	if j.slot != nil && !j.gaveUp {
		j.slot.Settled()
	}
	j.unprotect()
	j.letRunEnd()
	j.jobs.Done()
}

// setAsideEarly takes out the messages that are not to run yet.
func (j *job) setAsideEarly() {
	mayWait := false
	for _, m := range j.messages {
		if m.Receives > 1 { // how many it has left may matter at once
			j.awaitAttributes(m)
		} else {
			j.refreshAttributes(m)
		}
		mayWait = mayWait || m.MayWait()
	}
	if mayWait {
		j.handBack(because(fate.Arrived, nil))
	}
}

// fill lets a batch grow until it is due to start.
func (j *job) fill() {
	if j.batch.Size > 0 && len(j.messages) > 0 {
		began := j.messages[0].Lease.Received
		for done := false; !done && len(j.messages) > 0 && !j.protection.waitedFor(); {
			due := began.Add(min(j.batch.Wait, j.maxWait(began, j.messages...)))
			j.messages, done = j.intake.Fill(j.slot, j.messages, due)
			j.dropLost()
		}
		j.setAsideEarly()
	}
	j.slot.Start()
	for _, m := range j.messages {
		m.Lease.AwaitRandom(j.stop.Handlers)
	}
}

// logLastReceives waits for the log, since its line is the only trace of a message that kills the process.
func (j *job) logLastReceives() {
	rules, logged := j.rules(), false
	for _, m := range j.messages {
		if rules.IsLastReceive(m.Receives) {
			j.report.output.Warn("message is on its last receive", j.about(m).attrs()...)
			logged = true
		}
	}
	if logged && j.stop.Handlers.Err() == nil { // else no handler will start, and the stop has no second to spare
		j.report.output.Wait()
	}
}

// hasCallToMake takes out the messages that are not to run after all, and reports whether any is left.
func (j *job) hasCallToMake() bool {
	if j.batch.Size > 0 && j.intake.State().OverBudget { // as the batch's earlier calls may have made it
		j.setAsideEarly()
	}
	j.dropLost()
	if j.stop.Handlers.Err() != nil {
		j.handBack(because(fate.Interrupted, ErrShutdown))
	}
	return len(j.messages) > 0
}

// dropLost takes out the messages that may be another worker's by now.
func (j *job) dropLost() {
	if slices.ContainsFunc(j.messages, func(m *settle.Message) bool { return m.Lease.Lost() }) {
		j.handBack(because(fate.Waited, ErrLeaseLost))
	}
}

// handBack gives each waiting message its fate, and leaves in the job those whose fate is to run.
func (j *job) handBack(v verdict) {
	if j.announced {
		v.event, v.err = EventInterrupted, v.cause
	}
	forEach(j.messages, func(i int, m *settle.Message) {
		if j.carryOut(m, v) != fate.Run {
			j.messages[i] = nil
		}
	})
	j.messages = slices.DeleteFunc(j.messages, func(m *settle.Message) bool { return m == nil })
}

func (j *job) freeSlot() {
	if !j.slotFreed.Swap(true) {
		j.slot.Free()
	}
}

func (j *job) letRunEnd() {
	if j.holdsUpRun {
		j.holdsUpRun = false
		j.busy.Done()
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
