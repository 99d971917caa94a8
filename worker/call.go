package worker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/worker/internal/settle"
)

var errGoexit = errors.New("the handler called runtime.Goexit")

// call is one call of the handler.
type call struct {
	*run
	messages    []*settle.Message // never changed, since Status reads it
	given       []*Message        // to the handler, which may change them
	ctx         context.Context
	timed       context.Context // its parent, which ends with it and costs less to watch
	cancel      context.CancelCauseFunc
	twelveHours bool // ctx's deadline is for SQS's 12 hours, and not for the JobTimeout
	moveFailed  bool // it is not to be told to move again
	number      uint64
	began       time.Time
	stall       *time.Timer // nil if there is no StallTimeout

	lastSign atomic.Int64 // the time.Duration from began to the last sign of life, or -1
	note     atomic.Pointer[string]

	mu         sync.Mutex // guards the next group, which no longer changes once sealed is set
	sealed     bool       // the handler has returned, though a goroutine of its own may call on
	state      []byte     // the newest checkpoint of this call, or nil
	toldToMove bool
	reported   bool      // that it cannot move
	abandoned  chan bool // nil unless it ignored its cancellation; then says whether its job has waited for it
	cleanUps   []func(context.Context) error

	// These are set when the handler returns.
	results   []result // one for each message
	cancelled error    // the cause, if the handler's context had ended
	took      time.Duration
}

func (j *job) newCall(messages []*settle.Message) *call {
	c := &call{run: j.run, messages: messages, moveFailed: !j.stayedFrom.IsZero()}
	c.began = time.Now()
	c.lastSign.Store(-1)
	deadline := cmp.Or(j.stayedFrom, c.began).Add(j.cfg.JobTimeout)
	for _, m := range messages {
		if limit := m.HiddenUntilAtMost.Add(-twelveHourMargin); !limit.After(deadline) {
			deadline, c.twelveHours = limit, true
		}
	}
	timed, stopTimer := context.WithDeadline(j.stop.Handlers, deadline)
	ctx, cancel := context.WithCancelCause(timed)
	c.timed, c.ctx, c.cancel = timed, ctx, func(cause error) { cancel(cause); stopTimer() }

	for _, m := range messages {
		m.CancelIfLost(c.cancel)
		m.LastAttempt = j.rules().IsLastAttempt(m.Message, c.began)
		c.given = append(c.given, newMessage(m))
		j.announce(m, c.began)
	}
	j.announced = true
	if j.cfg.StallTimeout > 0 {
		c.stall = time.AfterFunc(j.cfg.StallTimeout, func() { c.cancel(ErrStalled) })
	}
	j.running.add(c)
	return c
}

func (j *job) announce(m *settle.Message, now time.Time) {
	about := j.about(m)
	if j.whyUnprotected != nil {
		about.event(EventUnprotected, 0, j.whyUnprotected)
	}
	if j.announced {
		return
	}
	var waited time.Duration
	if !m.SentAt.IsZero() {
		waited = max(0, now.Sub(m.SentAt))
	}
	about.event(EventStarted, waited, nil)
}

func (c *call) callHandler() {
	defer func() {
		if p := recover(); p != nil {
			c.results = slices.Repeat([]result{{err: newPanicError(p)}}, len(c.messages))
		} else if c.results == nil {
			c.results = slices.Repeat([]result{{err: errGoexit}}, len(c.messages))
		}
		c.took, c.cancelled = time.Since(c.began), context.Cause(c.ctx)
		c.seal()
		c.stop.NoteEnd(c.ctx)
		c.running.remove(c)
	}()
	errs := c.handle(callContext{c.ctx, c}, c.given)
	results := make([]result, len(errs))
	for i, err := range errs {
		results[i] = c.read(err)
	}
	c.results = results
}

func (c *call) seal() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sealed = true
	if c.stall != nil {
		c.stall.Stop()
	}
}

func (c *call) read(err error) result { return newResult(err, c.ctx.Err(), context.Cause(c.ctx)) }
