package worker

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

// jobRunner has what jobs need, and starts them.
type jobRunner struct {
	handle                   func(context.Context, []*Message) []result
	batch                    BatchConfig // zero unless the handler takes batches
	jobTimeout, stallTimeout time.Duration
	backoff                  func(*Message, error) time.Duration

	stop       *shutdown
	share      *share
	protection *protection
	breaker    *breaker
	running    *runningJobs
	poller     *poller
	settler    *settler
	report     *reporter

	unsettled sync.WaitGroup // jobs
}

// received makes a job of each message that a poll brought, or one batch of them all.
func (r *jobRunner) received(from poll, messages []types.Message) {
	// Those with the fewest receives to spare get the free slots.
	slices.SortStableFunc(messages, func(a, b types.Message) int { return receiveCount(b) - receiveCount(a) })
	perJob := 1
	if r.batch.Size > 0 {
		perJob = len(messages)
	}
	var jobs []*job
	var all []*delivery
	for part := range slices.Chunk(messages, perJob) {
		j := r.newJob()
		j.deliveries = j.newDeliveries(from, part)
		j.slot = r.share.claim(from.room, j.deliveries[0].onLastReceive())
		if slices.ContainsFunc(j.deliveries, func(d *delivery) bool { return d.runsAlone }) {
			j.endAlone = r.poller.holdOff(maxAlone)
		}
		jobs, all = append(jobs, j), append(all, j.deliveries...)
	}
	r.settler.spreadLeases(all)
	for _, j := range jobs {
		go j.run()
	}
}

func (r *jobRunner) queueEmpty() { r.settler.recall(r.breaker.idle(false)) }

// job is the handler's work on one delivery, or on a batch of them: its slot, its protection and its cancellation.
type job struct {
	runner         *jobRunner
	deliveries     []*delivery
	slot           *slot
	filling        bool        // it is a batch that may still grow
	complete       atomic.Bool // no message will join or leave it
	whyUnprotected error       // nil if it has protection, or needs none
	unprotect      func()
	endAlone       func()

	ctx    context.Context // ends with a lease, with a stall, or at the stop's deadline
	cancel context.CancelCauseFunc

	unsettled atomic.Int32 // deliveries, and one more until the slot is freed
}

func (r *jobRunner) newJob() *job {
	r.unsettled.Add(1)
	j := &job{runner: r, filling: r.batch.Size > 0, unprotect: func() {}, endAlone: func() {}}
	j.ctx, j.cancel = context.WithCancelCause(r.stop.handlerCtx)
	j.unsettled.Store(1)
	return j
}

func (j *job) newDeliveries(from poll, messages []types.Message) []*delivery {
	j.unsettled.Add(int32(len(messages)))
	deliveries := make([]*delivery, len(messages))
	for i, raw := range messages {
		deliveries[i] = j.runner.settler.newDelivery(raw, from, j)
	}
	return deliveries
}

// run is a job's path: get a slot and protection, call the handler, settle each message.
func (j *job) run() {
	if !j.admit() || !j.prepare() {
		j.freeSlot()
		j.settled()
		return
	}
	if j.whyUnprotected != nil { // only now is it known which messages a batch has
		j.event(EventUnprotected, 0, j.whyUnprotected)
	}
	deadline, atLimit := j.deadline()
	ctx, cancel := context.WithDeadline(j.ctx, deadline)
	defer cancel()

	for stays := false; ; stays = true {
		c := &call{runner: j.runner, deliveries: j.deliveries, ctx: ctx, endsAtLimit: atLimit, stays: stays}
		if !c.run(func() { j.cancel(ErrStalled) }) {
			j.abandon(c)
			return
		}
		if j.conclude(c) {
			j.settled()
			return
		}
	}
}

// prepare fills a batch and waits for any random leases. It reports whether the job should still run.
func (j *job) prepare() bool {
	j.fill()
	awaitSpreadLeases(j.ctx, j.deliveries)
	j.complete.Store(true)
	j.dropLost()
	return len(j.deliveries) > 0 && (j.ctx.Err() == nil || j.handBackUnlessLast(nil))
}

// dropLost lets go of the messages whose leases are lost. They may be another worker's by now.
func (j *job) dropLost() {
	j.deliveries = slices.DeleteFunc(j.deliveries, func(d *delivery) bool {
		lost := d.leaseIsLost()
		if lost {
			d.drop()
		}
		return lost
	})
}

// deadline is when the handler is cancelled, and whether that is for SQS's 12 hours and not for the JobTimeout.
func (j *job) deadline() (_ time.Time, atLimit bool) {
	timeout := time.Now().Add(j.runner.jobTimeout)
	limit := j.deliveries[0].lease.limit.Add(-limitMargin)
	if j.runner.settler.sender != nil && !limit.After(timeout) {
		return limit, true
	}
	return timeout, false
}

// forEach calls f for each delivery and waits. A batch's are called at once, since each may make a call.
func forEach(deliveries []*delivery, f func(int, *delivery)) {
	if len(deliveries) == 1 {
		f(0, deliveries[0])
		return
	}
	var calls sync.WaitGroup
	for i, d := range deliveries {
		calls.Go(func() { f(i, d) })
	}
	calls.Wait()
}

// abandon leaves a handler that ignores its cancellation. Its slot stays taken.
func (j *job) abandon(c *call) {
	j.runner.stop.noteCutShort(j.ctx)
	j.slot.abandon()
	j.endAlone()
	for _, d := range j.deliveries {
		d.abandon()
	}
	go func() { // ends with the handler, for which nobody can wait
		<-c.returned
		j.slot.free()
		j.slot.settled()
	}()
	j.end()
}

func (j *job) freeSlot() {
	j.endAlone()
	j.slot.free()
}

// leaseLost cancels the job. A batch that is not yet complete only drops that message.
func (j *job) leaseLost() {
	if j.runner.batch.Size == 0 || j.complete.Load() {
		j.cancel(ErrLeaseLost)
	}
}

// deleteStuck lets the machine go: a delete that cannot be made must not pin it.
func (j *job) deleteStuck() { j.unprotect() }

func (j *job) settled() {
	if j.unsettled.Add(-1) == 0 {
		j.slot.settled()
		j.end()
	}
}

func (j *job) end() {
	j.unprotect()
	j.cancel(nil)
	j.runner.unsettled.Done()
}
