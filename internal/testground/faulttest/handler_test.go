package faulttest_test

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/track"
)

const (
	// longestAfterStorm bounds the jobs that start once the faults are over, which keeps a long backlog cheap.
	longestAfterStorm = 20 * time.Second
	// steps is how many parts a job that checkpoints has. Its state is one byte: the number that are done.
	steps = 20
)

var (
	errFailed    = errors.New("the job failed")
	errRejected  = errors.New("the job can never succeed")
	errDiscarded = errors.New("the job is not wanted")
	errKilled    = errors.New("the process is dead")
)

// watched tells the referee of each call that the worker makes of h.
func (tr *trial) watched(c *consumer, h worker.BatchHandler) worker.BatchHandler {
	return func(ctx context.Context, messages []*worker.Message) (err error) {
		c.running.Add(1)
		c.machine.running.Add(1)
		defer c.running.Add(-1)
		defer c.machine.running.Add(-1)

		batch := tr.referee.started(ctx, c, messages)
		err = errFailed // if it panics
		defer func() { tr.referee.ended(batch, err) }()
		return h(ctx, messages)
	}
}

// single treats a message as a batch of one.
func single(h worker.BatchHandler) worker.Handler {
	return func(ctx context.Context, msg *worker.Message) error {
		return errorOf(0, h(ctx, []*worker.Message{msg}))
	}
}

func errorOf(i int, err error) error {
	if each, ok := errors.AsType[worker.BatchErrors](err); ok {
		return each[i]
	}
	return err
}

// tracked is [trial.handle] under a tracker.
func (tr *trial) tracked(tracker *track.Tracker) worker.BatchHandler {
	h := tracker.Handler(single(tr.handle))
	return func(ctx context.Context, messages []*worker.Message) error { return h(ctx, messages[0]) }
}

// handle misbehaves in every way that the plan allows, until the storm ends.
func (tr *trial) handle(ctx context.Context, messages []*worker.Message) error {
	deaf := tr.roll(tr.Deaf)
	batch, leave := tr.referee.working(ctx, messages, deaf)
	defer leave()
	for _, msg := range messages { // which must not reach a copy
		msg.Body = "changed"
		clear(msg.Attributes)
	}

	b := tr.breakdown.Load()
	broken := func(r *receive) bool { return b != nil && r.job.tenant < b.share }
	if slices.ContainsFunc(batch, broken) && b.atOnce {
		time.Sleep(10 * time.Millisecond)
		return b.err
	}
	if err := tr.work(ctx, batch, messages[0].Checkpoint, deaf); err != nil {
		return err
	}
	if tr.roll(tr.Panics) {
		panic("in the handler")
	}
	each := make(worker.BatchErrors, len(batch))
	for i, this := range batch {
		switch {
		case this.job.bad:
			each[i] = errFailed
		case broken(this):
			each[i] = b.err
		default:
			each[i] = tr.outcome()
		}
	}
	return each
}

// outcome is how a job ends, if not by a success.
func (tr *trial) outcome() error {
	switch {
	case tr.roll(tr.Fails):
		return tr.failure()
	case tr.roll(tr.Defers):
		return worker.Defer(tr.dice.upTo(pick(tr.dice, time.Second, tr.LongestWait)))
	case tr.roll(tr.Rejects):
		return worker.DeadLetter(errRejected)
	case tr.roll(tr.Discards):
		return worker.Discard(errDiscarded)
	}
	return nil
}

func (tr *trial) failure() error {
	wait := tr.dice.upTo(pick(tr.dice, 20*time.Second, tr.LongestWait))
	return pick(tr.dice, errFailed, errFailed, worker.RetryAfter(wait, errFailed))
}

// roll reports whether a fault with the given chance happens now.
func (tr *trial) roll(chance float64) bool { return tr.storming.Load() && tr.dice.chance(chance) }

// work takes as long as the batch's first job, and returns why it could not.
func (tr *trial) work(ctx context.Context, batch []*receive, checkpoint []byte, deaf bool) error {
	lead, machine := batch[0], batch[0].by().machine
	length := lead.job.length
	if !tr.storming.Load() {
		length = min(length, longestAfterStorm)
	}
	if slices.ContainsFunc(batch, func(r *receive) bool { return r.job.poison }) {
		time.Sleep(min(length, 5*time.Second))
		tr.crash(machine)
		return errKilled
	}

	cancelled := ctx.Done()
	var stopping <-chan struct{}
	wait := func(d time.Duration) error {
		select {
		case <-time.After(d):
			return nil
		case <-stopping:
			return worker.ErrShutdown
		case <-cancelled:
			return ctx.Err()
		case <-machine.Dead():
			return errKilled
		}
	}
	switch {
	case deaf:
		cancelled = nil
	case lead.job.checkpoints && stepsIn(checkpoint) < steps:
		return tr.workInSteps(ctx, lead, checkpoint, func() error { return wait(length / steps) })
	case tr.roll(tr.GivesWay):
		stopping = worker.Stopping(ctx)
	}
	return wait(length)
}

// workInSteps carries on from a checkpoint, and records one after each step. It may end early, after any of them.
func (tr *trial) workInSteps(ctx context.Context, this *receive, checkpoint []byte, step func() error) error {
	for done := stepsIn(checkpoint); done < steps; done++ {
		if err := step(); err != nil {
			return err
		}
		err := worker.Checkpoint(ctx, []byte{byte(done + 1)})
		tr.referee.checkpointed(this, done+1, err)
		if errors.Is(err, worker.ErrShutdown) { // any other error says that the state cannot be carried
			return err
		}
		if tr.roll(2.0 / steps) {
			if err := tr.outcome(); err != nil {
				return err
			}
		}
	}
	return nil
}

func stepsIn(checkpoint []byte) int {
	if len(checkpoint) == 0 {
		return 0
	}
	return int(checkpoint[0])
}
