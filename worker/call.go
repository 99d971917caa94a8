package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/afterdelete"
)

// call is a job's call of the handler, and its result. A job makes a second one only if it could not move.
type call struct {
	runner      *jobRunner
	deliveries  []*delivery
	ctx         context.Context
	endsAtLimit bool // ctx's deadline is for SQS's 12 hours, and not for the JobTimeout
	stays       bool // it is not to be told to move

	number   uint64
	began    time.Time
	progress progress
	cleanUps []afterdelete.Func // guarded by progress.mu

	returned  chan struct{} // closed when the handler has, after setting the rest
	results   []result      // one for each delivery
	cancelled error         // the cause, if the handler's context had ended
	took      time.Duration
}

// result is what the handler said of one message.
type result struct {
	err      error
	decision *decision
	gaveWay  bool // err is ErrShutdown
}

func newResult(err error) result {
	if err == nil {
		return result{}
	}
	return result{err, decisionIn(err), errors.Is(err, ErrShutdown)}
}

// reason is what a dead letter says: the error given to DeadLetter, with whatever the handler wrapped it in or joined to it.
func (r result) reason() error {
	if d, bare := r.err.(*decision); bare { //nolint:errorlint // a wrapped one has more to say
		return d.cause
	}
	return r.err
}

type callKey struct{}

// callContext is the context that a handler gets.
type callContext struct {
	context.Context
	call *call
}

func (c callContext) Value(key any) any {
	if key == (callKey{}) || key == (afterdelete.Key{}) && c.call.runner.batch.Size == 0 {
		return c.call
	}
	return c.Context.Value(key)
}

// run calls the handler, and reports whether it returned in time.
func (c *call) run(stalled func()) bool {
	c.began, c.returned = time.Now(), make(chan struct{})
	c.progress.began = c.began
	if timeout := c.runner.stallTimeout; timeout > 0 {
		c.progress.watch(timeout, stalled)
	}
	defer c.progress.seal()
	c.runner.running.add(c)
	go c.callHandler()

	select {
	case <-c.returned:
		return true
	case <-c.ctx.Done():
	}
	select {
	case <-c.returned:
		return true
	case <-time.After(handlerGrace):
		return false
	}
}

var errGoexit = errors.New("the handler called runtime.Goexit")

// callHandler is the handler's goroutine.
func (c *call) callHandler() {
	messages := make([]*Message, len(c.deliveries))
	for i, d := range c.deliveries {
		messages[i] = d.message
		d.message.LastAttempt = d.onLastReceive()
		var waited time.Duration
		if !d.sentAt.IsZero() {
			waited = max(0, c.began.Sub(d.sentAt))
		}
		d.event(EventStarted, waited, nil)
	}

	defer func() {
		if p := recover(); p != nil {
			c.results = slices.Repeat([]result{{err: newPanicError(p)}}, len(messages))
		} else if c.results == nil {
			c.results = slices.Repeat([]result{{err: errGoexit}}, len(messages))
		}
		c.took, c.cancelled = time.Since(c.began), context.Cause(c.ctx)
		c.runner.stop.noteCutShort(c.ctx)
		c.runner.running.remove(c)
		close(c.returned)
	}()
	c.results = c.runner.handle(callContext{c.ctx, c}, messages) // which reads the error too, since its methods can panic
}

// agreedToMove reports whether the handler was told to move, and returned for that.
func (c *call) agreedToMove() bool {
	return c.progress.toldToMove && c.results[0].gaveWay && c.results[0].decision == nil
}

// explain adds why the handler was cancelled, which its own error often leaves out.
func (c *call) explain(err error) error {
	if c.cancelled == nil || errors.Is(err, c.cancelled) {
		return err
	}
	return fmt.Errorf("%w: %w", c.cancelled, err)
}

// AfterDelete implements [afterdelete.Registry].
func (c *call) AfterDelete(f afterdelete.Func) {
	c.progress.mu.Lock()
	defer c.progress.mu.Unlock()
	if !c.progress.sealed {
		c.cleanUps = append(c.cleanUps, f)
	}
}

// cleanUp returns what adapters left for after the delete, or nil.
func (c *call) cleanUp() func() {
	if len(c.cleanUps) == 0 {
		return nil
	}
	return func() {
		ctx, cancel := context.WithTimeout(c.runner.stop.flushCtx, callTimeout)
		defer cancel()
		for _, f := range c.cleanUps {
			if err := f(ctx); err != nil {
				c.runner.report.jobLog.Warn("cleaning up after a finished job failed", slog.Any("error", err), slog.String("message_id", c.deliveries[0].id))
			}
		}
	}
}
