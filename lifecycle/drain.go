package lifecycle

import (
	"cmp"
	"context"
	"time"
)

// stuckGrace is how long services may outlast their drain's deadline before the hook
// is completed without them. It leaves 5 s of deadlineMargin, since a hook that times out
// is abandoned, which skips other hooks and may retain the instance.
const stuckGrace = 10 * time.Second

// serve runs the services until they end or the instance leaves service, and reports whether they may be wanted again.
func (r *runner) serve(ctx context.Context) (again bool, err error) {
	r.warmedUp = false
	g := startServices(ctx, r.services)
	for {
		s, updated := r.watch.status()
		if !s.serving() {
			r.log.Info("draining", "state", s.state, "target", s.target)
			return r.drain(ctx, g)
		}
		select {
		case <-updated:
		case <-g.done:
			return false, g.result()
		}
	}
}

// drain drains the services, and then completes the termination hook.
func (r *runner) drain(ctx context.Context, g *serviceGroup) (again bool, err error) {
	d := &departure{runner: r}
	s, _ := d.refresh(ctx)
	// Only a final notice is sure to stand, and a context's Deadline can never be put off.
	var sureReclaim time.Time
	if s.spot.final {
		sureReclaim = s.spot.at
	}
	drainCtx := newDrainContext(ctx, drainDeadline(d.hookExpiry, sureReclaim))
	defer drainCtx.end(context.Canceled)
	drainCtx.endAt(drainDeadline(d.hookExpiry, s.spot.at))

	var drainErr error
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		drainErr = g.drain(drainCtx)
	}()
	d.wait(ctx, drainCtx, drained)
	err = r.completeHook(ctx, r.termination, resultContinue, status.leavingService)
	<-drained

	if g.endedUnasked || ctx.Err() != nil && !d.forGood {
		return false, cmp.Or(err, g.result())
	}
	if runErr := g.result(); runErr != nil || drainErr != nil {
		r.log.Warn("the services did not drain cleanly", "drain", drainErr, "run", runErr)
	}
	if !d.forGood {
		r.watch.describeNow()
	}
	return !d.forGood && err == nil, err
}

// departure follows the termination hook and the Spot notice for the length of one drain.
// A notice may come during a termination, and a termination after a notice.
type departure struct {
	runner         *runner
	forGood        bool      // the instance will not come back into service
	hookExpiry     time.Time // zero until the heartbeats start
	stopHeartbeats func()    // nil until they start
}

// refresh starts the heartbeats once the termination hook may hold the instance, and returns the current status.
func (d *departure) refresh(ctx context.Context) (_ status, updated <-chan struct{}) {
	r := d.runner
	if s, _ := r.watch.status(); d.stopHeartbeats == nil && s.leavingService() {
		r.rereadHooks(ctx, s)
		if hook := r.termination; hook.exists() {
			r.watch.setHeartbeating(true)
			d.hookExpiry = hook.expiry(s.hookStartedAfter())
			d.stopHeartbeats = background(context.WithoutCancel(ctx), func(ctx context.Context) {
				r.keepHeartbeating(ctx, hook, r.heartbeat(ctx, hook))
			})
		}
	}
	s, updated := r.watch.status()
	d.forGood = s.goingForGood()
	return s, updated
}

// wait keeps drainCtx's end current until the services have drained, or are stuck past that end.
func (d *departure) wait(ctx context.Context, drainCtx *drainContext, drained <-chan struct{}) {
	defer func() {
		if d.stopHeartbeats != nil {
			d.stopHeartbeats()
			d.runner.watch.setHeartbeating(false)
		}
	}()
	for {
		s, updated := d.refresh(ctx)
		drainCtx.endAt(drainDeadline(d.hookExpiry, s.spot.at))
		select {
		case <-updated:
		case <-drained:
			return
		case <-drainCtx.Done():
			select {
			case <-drained:
			case <-time.After(stuckGrace):
				d.runner.log.Error("a service has outlasted its drain's deadline: letting the instance go")
			}
			return
		}
	}
}
