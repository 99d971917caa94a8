package faulttest_test

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/worker"
)

const (
	// longestAfterStorm bounds the jobs that start once the faults are over, which keeps a long backlog cheap.
	longestAfterStorm = 20 * time.Second
	// steps is how many parts a job that checkpoints has. Its state is one byte: the number that are done.
	steps = 20
)

var (
	errFailed = errors.New("the job failed")
	errKilled = errors.New("the process is dead")
)

// handler treats a message as a batch of one.
func (tr *trial) handler(c *consumer) worker.Handler {
	handle := tr.batchHandler(c)
	return func(ctx context.Context, msg *worker.Message) error {
		err := handle(ctx, []*worker.Message{msg})
		if each, ok := errors.AsType[worker.BatchErrors](err); ok {
			return each[0]
		}
		return err
	}
}

// batchHandler misbehaves in every way that the plan allows, until the storm ends.
func (tr *trial) batchHandler(c *consumer) worker.BatchHandler {
	return func(ctx context.Context, messages []*worker.Message) (err error) {
		c.running.Add(1)
		c.machine.running.Add(1)
		defer c.running.Add(-1)
		defer c.machine.running.Add(-1)

		batch := tr.referee.started(ctx, c, messages)
		results := make([]cause, len(batch))
		defer func() { tr.referee.ended(batch, results, err) }()
		for _, msg := range messages { // which must not reach a copy
			msg.Body = "changed"
			clear(msg.Attributes)
		}

		if err := tr.work(ctx, batch, messages[0].Checkpoint); err != nil {
			return err
		}
		if tr.roll(tr.Panics) {
			panic("in the handler")
		}
		each := make(worker.BatchErrors, len(batch))
		for i := range batch {
			results[i], each[i] = tr.outcome()
		}
		return each
	}
}

// outcome is how a job ends that has done all its work.
func (tr *trial) outcome() (cause, error) {
	switch {
	case tr.roll(tr.Fails):
		return failed, pick(tr.dice, errFailed, worker.RetryAfter(tr.dice.upTo(20*time.Second), nil))
	case tr.roll(tr.Rejects):
		return rejected, worker.DeadLetter(errFailed)
	case tr.roll(tr.Discards):
		return succeeded, worker.Discard(nil)
	}
	return succeeded, nil
}

// roll reports whether a fault with the given chance happens now.
func (tr *trial) roll(chance float64) bool { return tr.storming.Load() && tr.dice.chance(chance) }

// work takes as long as the batch's first job, and returns why it could not.
func (tr *trial) work(ctx context.Context, batch []*receive, checkpoint []byte) error {
	lead, machine := batch[0], batch[0].by().machine
	if b := tr.breakdown.Load(); b != nil && b.claim() {
		time.Sleep(time.Millisecond)
		return b
	}
	length := lead.job.length
	if !tr.storming.Load() {
		length = min(length, longestAfterStorm)
	}
	for _, this := range batch {
		if this.job.poison {
			time.Sleep(min(length, 5*time.Second))
			tr.crash(machine)
			return errKilled
		}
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
	case tr.roll(tr.Deaf):
		cancelled = nil
	case lead.job.checkpoints:
		return tr.workInSteps(ctx, lead, checkpoint, func() error { return wait(length / steps) })
	case tr.roll(tr.GivesWay):
		stopping = worker.Stopping(ctx)
	}
	return wait(length)
}

// workInSteps carries on from a checkpoint, and records one after each step.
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
	}
	return nil
}

func stepsIn(checkpoint []byte) int {
	if len(checkpoint) == 0 {
		return 0
	}
	return int(checkpoint[0])
}
