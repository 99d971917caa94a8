package worker

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxCheckpoint is a small part of the smallest usual message size limit, and room for any position in a job.
	maxCheckpoint = 16 << 10
	// limitMargin is kept off the end of SQS's 12 hours, to cancel a handler and send its copy.
	limitMargin = 40 * time.Second
	// limitNotice is how long before that a job is told to move, so that it repeats no step.
	limitNotice = 5 * time.Minute
)

var errMove = fmt.Errorf("%w: the job moves to another worker", ErrShutdown)

// Checkpoint records a job's progress, so that the job can go on elsewhere with state
// as its [Message.Checkpoint]. It makes no call: it copies state, of up to 16 KiB, even if
// ctx has ended, and restarts [Config.StallTimeout].
//
// The handler should return any error. It is [ErrShutdown], perhaps wrapped, when the job
// should move: the worker is stopping, a deployment or a scale-in waits for the machine, or
// SQS's 12 hours are nearly over. It is ctx's cause if ctx has ended. It names the reason if
// the state can never be carried: it is too large, there is no [Config.Sender], the queue
// is FIFO, or the handler is a [BatchHandler].
//
// A checkpoint reaches SQS only when the job moves or a stop cancels it. After a crash
// or a failure, the job starts from the checkpoint that its message came with.
//
// Nil state is only a sign of life: it keeps the last state, moves nothing, and needs no Sender.
// Outside a handler, as in a unit test, Checkpoint records nothing.
func Checkpoint(ctx context.Context, state []byte) error {
	if len(state) > maxCheckpoint {
		return fmt.Errorf("worker: the checkpoint is %d bytes, and the limit is %d: store the state elsewhere, and checkpoint its name", len(state), maxCheckpoint)
	}
	if c, ok := ctx.Value(callKey{}).(*call); ok {
		if err := c.checkpoint(state); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func (c *call) checkpoint(state []byte) error {
	r, p := c.runner, &c.progress
	p.latest.Store(int64(time.Since(p.began)))
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case state == nil || p.sealed:
		return nil
	case r.batch.Size > 0:
		return fmt.Errorf("worker: a checkpoint cannot be carried: %w", errBatchState)
	case r.settler.sender == nil:
		return fmt.Errorf("worker: a checkpoint cannot be carried: %w", errNoSender)
	case r.settler.queue.ref.FIFO():
		return fmt.Errorf("worker: a checkpoint cannot be carried: %w", errFIFOCopy)
	}
	if p.state == nil {
		p.state = []byte{} // an empty checkpoint is still one
	}
	p.state = append(p.state[:0], state...)
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx) // a stall or a timeout must not pass for a move
	}
	if p.toldToMove = p.toldToMove || c.shouldMove(); p.toldToMove {
		return errMove
	}
	return nil
}

// shouldMove needs c.progress.mu held.
func (c *call) shouldMove() bool {
	r, p, d := c.runner, &c.progress, c.deliveries[0]
	switch {
	case c.stays:
		return false
	case r.stop.stopping():
	case r.protection.waitedFor() && r.poller.state().polls == 0: // an open poll would take the copy
	case c.endsAtLimit && d.lease.limit.Sub(p.last()) < limitMargin+limitNotice && d.progressed(p.state):
	default:
		return false
	}
	err := d.whyNoCopy(p.state)
	if err != nil && !p.reported {
		p.reported = true
		d.event(EventCopyFailed, 0, err)
	}
	return err == nil
}

// progress is what a handler has told [Checkpoint].
type progress struct {
	// These two need no lock, since those who read them hold locks that a checkpoint may wait for.
	began  time.Time
	latest atomic.Int64 // the time.Duration from began to the last checkpoint

	mu         sync.Mutex
	state      []byte // nil if there has been none
	toldToMove bool
	reported   bool // that it cannot move
	sealed     bool // the handler has returned, though a goroutine of its own may call on
	stallTimer *time.Timer
}

func (p *progress) last() time.Time { return p.began.Add(time.Duration(p.latest.Load())) }

// watch calls stalled once timeout has passed with no checkpoint.
func (p *progress) watch(timeout time.Duration, stalled func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stallTimer = time.AfterFunc(timeout, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		switch left := timeout - time.Since(p.last()); {
		case p.sealed:
		case left > 0:
			p.stallTimer.Reset(left)
		default:
			stalled()
		}
	})
}

// seal ends the record. After it, state and toldToMove no longer change.
func (p *progress) seal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sealed = true
	if p.stallTimer != nil {
		p.stallTimer.Stop()
	}
}
