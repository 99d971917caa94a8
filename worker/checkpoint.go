package worker

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/worker/internal/fate"
)

const (
	// twelveHourMargin is kept off the end of SQS's 12 hours, to cancel a handler and send its copy.
	twelveHourMargin = 40 * time.Second
	// twelveHourNotice is how long before their end a job is told to move, so that it repeats no step.
	twelveHourNotice = 5*time.Minute + twelveHourMargin
	// countEvery keeps the count of the queue's messages fresh enough for a move.
	countEvery = fate.MaxCountAge / 3
	// maxNote is a line of text.
	maxNote = 256
)

var errMove = fmt.Errorf("%w: the job moves to another worker", ErrShutdown)

// Checkpoint records a job's progress. After a stop, a move, a failure or [Defer], the job goes on with
// state as its [Message.Checkpoint]. After a crash it starts from the checkpoint that its message came
// with, unless it runs under package track. Checkpoint makes no call: it copies state, of up to 16 KiB,
// even if ctx has ended, and restarts [Config.StallTimeout].
//
// The handler should return any error. It is [ErrShutdown], perhaps wrapped, when the job
// should move: the worker is stopping, a deployment or a scale-in waits for the machine and few
// messages are waiting, or SQS's 12 hours are nearly over. It is ctx's cause if ctx has ended.
// It names the reason if the state can never be carried: it is too large, the handler is a
// [BatchHandler], or the job is not tracked and the queue is FIFO or copies are off.
//
// Nil state is only a sign of life: it keeps the last state, moves nothing, and works everywhere.
// Outside a handler, as in a unit test, Checkpoint records nothing.
func Checkpoint(ctx context.Context, state []byte) error {
	if len(state) > attribute.MaxCheckpoint {
		return fmt.Errorf("worker: the checkpoint is %d bytes, and the limit is %d: store the state elsewhere, and checkpoint its name", len(state), attribute.MaxCheckpoint)
	}
	if c, ok := callOf(ctx); ok {
		if err := c.checkpoint(state); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// Note says how far a job is, for [JobStatus.Note] and package track. It makes no
// call, and cuts text to 256 bytes. Outside a handler it does nothing.
func Note(ctx context.Context, text string) {
	if c, ok := callOf(ctx); ok {
		c.note.Store(new(strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxNote)], ""))))
	}
}

func (c *call) noted() string {
	if note := c.note.Load(); note != nil {
		return *note
	}
	return ""
}

func (c *call) checkpoint(state []byte) error {
	c.lastSign.Store(int64(time.Since(c.began)))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stall != nil && !c.sealed {
		c.stall.Reset(c.cfg.StallTimeout)
	}
	if state == nil || c.sealed {
		return nil
	}
	if c.batch.Size > 0 {
		return fmt.Errorf("worker: a checkpoint cannot be carried: %w", errBatchState)
	}
	if err := c.settler.WhyNeverCopy(); err != nil && !c.messages[0].Stored {
		return fmt.Errorf("worker: a checkpoint cannot be carried: %w", err)
	}
	if c.state == nil {
		c.state = []byte{} // an empty checkpoint is still one
		select {
		case c.checkpointed <- struct{}{}:
		default:
		}
	}
	c.state = append(c.state[:0], state...)
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx) // a stall or a timeout must not pass for a move
	}
	if c.toldToMove = c.toldToMove || c.shouldMove() && c.canMove(); c.toldToMove {
		return errMove
	}
	return nil
}

// saveCheckpoint gives the message the checkpoint of a call that is sealed, and reports whether that is a new one.
func (c *call) saveCheckpoint() (progressed bool) {
	m := c.messages[0]
	if progressed = m.IsNew(c.state); progressed {
		m.Checkpoint = c.state
	}
	return progressed
}

// shouldMove and canMove need c.mu held.
func (c *call) shouldMove() bool {
	switch m := c.messages[0]; {
	case c.moveFailed:
		return false
	case c.stop.Begun(), c.twelveHours && time.Until(m.HiddenUntilAtMost) < twelveHourNotice && m.IsNew(c.state):
		return true
	case !c.protection.waitedFor() || c.intake.State().Polls > 0: // an open poll would take the copy
		return false
	}
	return c.protection.mustLeave() || c.rules().BacklogIsShort(time.Now(), c.protection.fleetSlots(c.slots.Counts()))
}

func (c *call) canMove() bool {
	m := c.messages[0]
	move := c.caseOf(m, because(fate.Interrupted, nil), c.state, nil)
	move.Progressed, move.CanStay = m.IsNew(c.state), true
	if f := fate.Decide(move); f.Action == fate.Copy {
		err := c.settler.WhyNoCopy(m, f, c.state)
		move.CanCopy = err == nil
		if err != nil && !c.reported {
			c.reported = true
			c.about(m).event(EventCopyFailed, 0, err)
		}
	}
	return fate.Decide(move).Action != fate.Run
}

// watchBacklog counts the queue's messages while jobs that checkpoint keep a deployment or a scale-in waiting.
func (r *run) watchBacklog() {
	for {
		select {
		case <-r.checkpointed:
		case <-r.stop.Receiving.Done():
			return
		}
		for more := true; more && r.slots.Counts().Own.Running > 0; more = backoff.Sleep(r.stop.Receiving, countEvery/10) {
			n := r.slots.Counts()
			others := int64(n.Total.Running - n.Own.Running)
			if r.protection.waitedFor() {
				r.queue.Refresh(countEvery)
				others = max(others, r.protection.otherQueues.Load()) // their jobs end here, but go on elsewhere
			}
			r.protection.otherQueues.Store(others)
		}
	}
}

// progressed is when the handler last gave a sign of life, or began.
func (c *call) progressed() time.Time { return c.began.Add(time.Duration(max(0, c.lastSign.Load()))) }
