package faulttest_test

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/worker"
)

// longestAfterStorm bounds the jobs that start once the faults are over, which keeps a long backlog cheap.
const longestAfterStorm = 20 * time.Second

var (
	errFailed    = errors.New("the job failed")
	errBreakdown = errors.New("every job fails")
	errKilled    = errors.New("the process is dead")
)

// handler misbehaves in every way that the plan allows, until the storm ends.
func (tr *trial) handler(c *consumer) worker.Handler {
	return func(ctx context.Context, msg *worker.Message) (err error) {
		c.running.Add(1)
		c.machine.running.Add(1)
		defer c.running.Add(-1)
		defer c.machine.running.Add(-1)

		this := tr.referee.started(ctx, c, msg)
		result := failed
		defer func() { tr.referee.ended(this, result, err) }()
		if err := tr.work(ctx, c, this.job.length); err != nil {
			return err
		}
		switch {
		case tr.roll(tr.Panics):
			panic("in the handler")
		case tr.roll(tr.Fails):
			return pick(tr.dice, errFailed, worker.RetryAfter(tr.dice.upTo(20*time.Second), nil))
		}
		result = succeeded
		if tr.roll(tr.Discards) {
			return worker.Discard(nil)
		}
		return nil
	}
}

// roll reports whether a fault with the given chance happens now.
func (tr *trial) roll(chance float64) bool { return tr.storming.Load() && tr.dice.chance(chance) }

// work takes a job's time, and returns why it could not.
func (tr *trial) work(ctx context.Context, c *consumer, length time.Duration) error {
	if b := tr.breakdown.Load(); b != nil && b.claim() {
		time.Sleep(time.Millisecond)
		return errBreakdown
	}
	if !tr.storming.Load() {
		length = min(length, longestAfterStorm)
	}
	cancelled := ctx.Done()
	var stopping <-chan struct{}
	if tr.roll(tr.Deaf) {
		cancelled = nil
	} else if tr.roll(tr.Saves) {
		stopping = worker.Stopping(ctx)
	}
	select {
	case <-time.After(length):
		return nil
	case <-stopping:
		return worker.ErrShutdown
	case <-cancelled:
		return ctx.Err()
	case <-c.machine.Dead():
		return errKilled
	}
}
