package protect

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

const (
	// closeTimeout and the log's flush make the 10 s that Close promises. After a
	// slow stop of the worker, that can run past ECS's default stopTimeout. No harm
	// comes of it, since a task that ECS is stopping has no protection to clear.
	closeTimeout = 9 * time.Second
	// closeAttempts get past a throttle without holding up an exit in an outage.
	closeAttempts = 3
)

// syncFlag sets and clears protection as the holders come and go. It is the only
// goroutine that does, so a late "off" cannot overtake a newer "on".
//
// Calls are made under callCtx, which outlasts ctx: a call that Close cut short
// could take effect after Close's own.
func (g *Guard) syncFlag(ctx, callCtx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		c, due, wait := g.plan()
		if due {
			err := g.send(callCtx, c)
			if isExemption(err) {
				g.exempt(err)
				return
			}
			g.report(c, err)
			continue
		}
		timer.Reset(wait)
		select {
		case <-ctx.Done():
		case <-timer.C:
		case <-g.wakeup:
		}
	}
}

// plan returns the call that is due, or how long nothing will be.
func (g *Guard) plan() (c call, due bool, wait time.Duration) {
	g.mu.Lock()
	s, now := &g.state, time.Now()
	before := s.yield.current.cause
	s.yield.update(now, s.usage())
	after := s.yield.current.cause
	if after != before {
		g.broadcast()
	}
	if c, due = s.nextCall(now); due && c.grant == 0 {
		s.flag.value = unknown // from here on nobody may be admitted on the old grant
	}
	g.wakeAt = s.nextChange(now)
	wait = g.wakeAt.Sub(now)
	g.mu.Unlock()

	if before == "" && after != "" {
		g.log.Info("protect: yielding: taking no new work, so that this machine can be stopped", "cause", string(after))
	} else if before != "" && after == "" {
		g.log.Info("protect: this machine was not stopped, and takes work again")
	}
	return c, due, wait
}

// send makes a call and records its result.
func (g *Guard) send(ctx context.Context, c call) (err error) {
	g.mu.Lock()
	timeout := g.state.flag.callTimeout()
	g.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	sent := time.Now()
	var lasts time.Duration
	if c.grant > 0 {
		lasts, err = g.setter.protect(ctx, c.grant)
	} else {
		err = g.setter.unprotect(ctx)
	}
	g.update(func(s *state) { s.record(c, reply{sent, time.Now(), lasts, err}) })
	return err
}

// report logs a call that failed and will be tried again.
func (g *Guard) report(c call, err error) {
	g.mu.Lock()
	awaited := g.state.inReady+g.state.inAcquire > 0
	g.mu.Unlock()
	switch {
	case err == nil, c.changesNothing(err), isOutOfService(err) && !awaited:
	case c.grant > 0 && isRefusal(err):
		g.log.Warn("protect: protection was refused; taking no new work until it is granted", "error", err)
	case c.grant > 0:
		g.log.Warn("protect: setting protection failed; will retry", "error", err)
	case !isOutOfService(err):
		g.log.Warn("protect: clearing protection failed; will retry", "error", err)
	default:
		g.log.Info("protect: taking no work until this machine is in service", "reason", err)
	}
}

// markUnknown makes syncFlag set or clear the flag again.
func (g *Guard) markUnknown() { g.update(func(s *state) { s.flag.value = unknown }) }

// exempt turns the guard into one that does nothing.
func (g *Guard) exempt(reason error) {
	g.log.Info("protect: running without scale-in protection", "reason", reason)
	g.update(func(s *state) {
		g.kind, s.flag, s.yield, s.ignoredFault = KindNone, flagState{value: off}, yieldState{}, nil
	})
	g.stop()
}

func (g *Guard) shutDown() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	defer g.flushLog()
	g.update(func(s *state) {
		if g.closed = true; s.unanswered { // there is nothing to clear, and nobody to wait for
			g.abortCall()
		}
	})
	g.stop()
	defer time.AfterFunc(minCallTimeout, g.abortCall).Stop()
	g.loops.Wait()

	var settled bool
	g.update(func(s *state) {
		settled = s.unanswered || s.flag.value == off && s.flag.repeatAt.IsZero()
		s.flag.value = unknown
	})
	if settled {
		return nil
	}
	for attempt := 1; ; attempt++ {
		err := g.send(ctx, call{})
		if err == nil || isOutOfService(err) || isExemption(err) {
			return nil
		}
		if attempt == closeAttempts || isDenied(err) || !backoff.Sleep(ctx, backoff.Delay(attempt, retryLimit)) {
			return fmt.Errorf("protect: this machine may still be protected: %w", err)
		}
	}
}
