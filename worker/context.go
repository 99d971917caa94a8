package worker

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/jobhook"
	"github.com/holdfast/holdfast/worker/internal/fate"
	"github.com/holdfast/holdfast/worker/internal/queue"
)

// Stopping returns a channel that is closed when the worker running this handler
// begins to stop or drain. The job may go on until [StopDeadline], or checkpoint
// and return [ErrShutdown]. Outside a handler the channel is nil, which never closes.
func Stopping(ctx context.Context) <-chan struct{} {
	if c, ok := callOf(ctx); ok {
		return c.stop.Receiving.Done()
	}
	return nil
}

// StopDeadline returns when a stop or drain will cancel this handler, if one is
// under way and has a deadline. A later call may return an earlier time.
func StopDeadline(ctx context.Context) (time.Time, bool) {
	if c, ok := callOf(ctx); ok {
		return c.stop.Deadline()
	}
	return time.Time{}, false
}

type callKey struct{}

// callContext is the context that a handler gets.
type callContext struct {
	context.Context
	call *call
}

func (c callContext) Value(key any) any {
	if key == (callKey{}) || key == (jobhook.Key{}) && c.call.batch.Size == 0 {
		return c.call
	}
	return c.Context.Value(key)
}

func callOf(ctx context.Context) (*call, bool) {
	c, ok := ctx.Value(callKey{}).(*call)
	return c, ok
}

// The methods below implement [jobhook.Job].

func (c *call) AfterDelete(f func(context.Context) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.sealed {
		c.cleanUps = append(c.cleanUps, f)
	}
}

func (c *call) Progress() (checkpoint []byte, note string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.state), c.noted()
}

func (c *call) Adopt(checkpoint []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := c.messages[0]; !c.sealed {
		m.Stored = true
		if checkpoint != nil {
			m.Checkpoint = slices.Clone(checkpoint)
		}
	}
}

func (c *call) Outcome(err error) jobhook.Outcome {
	r, m := c.read(err), c.messages[0]
	c.mu.Lock()
	defer c.mu.Unlock()
	switch reason, _ := c.classify(m, r, context.Cause(c.ctx), !c.sealed && m.IsNew(c.state)); {
	case err == nil:
		return jobhook.Succeeded
	case reason == fate.Finished || reason == fate.Rejected:
		return jobhook.GivenUp
	case reason != fate.Failed || r.isAgain:
		return jobhook.NoFailure
	case m.LastAttempt:
		return jobhook.Exhausted
	}
	return jobhook.Retried
}

func (c *call) Fault(err error) {
	c.faults.Note(err)
	if err != nil {
		c.report.log.Warn("jobs are waiting for something that fails", slog.Any("error", err))
	}
}

// cleanUpAfter returns what adapters left for after the delete of a job that ended with err, or nil.
func (c *call) cleanUpAfter(err error) func() {
	if err != nil || len(c.cleanUps) == 0 {
		return nil
	}
	return func() {
		ctx, cancel := context.WithTimeout(c.stop.Settling, queue.CallTimeout)
		defer cancel()
		for _, f := range c.cleanUps {
			if err := f(ctx); err != nil {
				c.report.jobLog.Warn("cleaning up after a finished job failed", slog.Any("error", err), slog.String("message_id", c.messages[0].ID))
			}
		}
	}
}
