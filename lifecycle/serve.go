package lifecycle

import (
	"cmp"
	"context"
	"time"
)

// stuckGrace is how long services may outlast their drain's deadline before the hook
// is answered without them. It leaves 5 s of the margin, since a hook that times out
// is abandoned, which skips other hooks and may retain the instance.
const stuckGrace = 10 * time.Second

// serve runs the services until they end or the instance leaves service, and reports whether they may be wanted again.
func (m *machine) serve(ctx context.Context) (again bool, err error) {
	m.warm = false
	c := startCrew(ctx, m.services)
	for {
		v, updated := m.watch.view()
		if !v.serving() {
			m.log.Info("draining", "state", v.state, "target", v.target)
			return m.leave(ctx, c)
		}
		select {
		case <-updated:
		case <-c.done:
			return false, c.result()
		}
	}
}

// leave drains the services, and then lets the instance go.
func (m *machine) leave(ctx context.Context, c *crew) (again bool, err error) {
	b := newBudget(ctx)
	defer b.end(context.Canceled)
	h := &hold{m: m}
	h.adjust(ctx, b) // first, so that Drain finds its deadline

	var drainErr error
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		drainErr = c.drain(b)
	}()
	h.keep(ctx, b, drained)
	err = m.answer(ctx, m.termination, resultContinue, view.departing)
	<-drained

	if c.quit || ctx.Err() != nil && !h.over {
		return false, cmp.Or(err, c.result())
	}
	if runErr := c.result(); runErr != nil || drainErr != nil {
		m.log.Warn("the services did not drain cleanly", "drain", drainErr, "run", runErr)
	}
	if !h.over {
		m.watch.prompt()
	}
	return !h.over && err == nil, err
}

// hold keeps the instance, as far as it can be kept, for the length of one drain.
type hold struct {
	m       *machine
	over    bool      // the instance will not come back
	expiry  time.Time // of the termination hook
	release func()    // stops the heartbeats; nil until they start
}

// adjust fits the heartbeats and the budget to what is known now. A Spot notice may
// come during a termination, and a termination after a Spot notice.
func (h *hold) adjust(ctx context.Context, b *budget) (updated <-chan struct{}) {
	m := h.m
	if v, _ := m.watch.view(); h.release == nil && v.departing() {
		m.rereadHooks(ctx, v)
		if hook := m.termination; hook.exists() {
			m.watch.setHeld(true)
			h.expiry = hook.expiry(v.departed())
			h.release = background(context.WithoutCancel(ctx), func(ctx context.Context) { m.keepAlive(ctx, hook, m.heartbeat(ctx, hook)) })
		}
	}
	v, updated := m.watch.view()
	h.over = v.over()
	b.limit(h.expiry, v.spot.at)
	return updated
}

// keep returns when the services have drained, or are stuck past their deadline.
func (h *hold) keep(ctx context.Context, b *budget, drained <-chan struct{}) {
	defer func() {
		if h.release != nil {
			h.release()
			h.m.watch.setHeld(false)
		}
	}()
	for {
		select {
		case <-h.adjust(ctx, b):
		case <-drained:
			return
		case <-b.Done():
			select {
			case <-drained:
			case <-time.After(stuckGrace):
				h.m.log.Error("a service has outlasted its drain's deadline: letting the instance go")
			}
			return
		}
	}
}
