package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/awserr"
)

// targetTimeout is how long Warmup waits for a new instance's metadata to name its kind of pool.
const targetTimeout = time.Minute

// completePendingHook completes whichever hook of ours holds an instance on which no service runs.
// The state does not say which: Warmed:Pending:Wait is the launch hook's on the way into
// a pool, and the termination hook's on the way back. If neither is completed now,
// the next reply from the API brings another try.
func (r *runner) completePendingHook(ctx context.Context, s status) error {
	r.rereadHooks(ctx, s)
	if r.launch.exists() {
		switch err := r.heartbeat(ctx, r.launch); {
		case awserr.Denied(err):
			return fmt.Errorf("lifecycle: holding hook %q: %w", r.launch.name, err)
		case !hookInactive(err):
			return r.warmUnderHook(ctx, s, err)
		}
	}
	if s.state == pendingWait || !r.termination.exists() {
		return nil
	}
	_, err := r.tryComplete(ctx, r.termination, resultContinue, s)
	return err
}

// warmUnderHook runs Warmup, after a first heartbeat that returned heartbeatErr, and completes the launch hook by its result.
func (r *runner) warmUnderHook(ctx context.Context, s status, heartbeatErr error) error {
	hook := r.launch
	stop := background(ctx, func(ctx context.Context) { r.keepHeartbeating(ctx, hook, heartbeatErr) })
	limited, cancel := context.WithDeadline(ctx, hook.expiry(time.Time{}).Add(-deadlineMargin))
	finished, err := r.warmWhile(limited, r.launchTarget(limited, s), func(now status) bool { return s.sameState(now) && !now.goingForGood() })
	if !finished && ctx.Err() == nil && limited.Err() != nil {
		err = fmt.Errorf("lifecycle: the warm-up outlasted the global timeout of hook %q: lengthen its heartbeat timeout: %w", hook.name, limited.Err())
	}
	cancel()
	stop()
	defer r.watch.describeNow()
	switch {
	case err != nil:
		return errors.Join(err, r.completeHook(ctx, hook, resultAbandon, s.sameState))
	case finished:
		return r.completeHook(ctx, hook, resultContinue, s.sameState)
	}
	return nil // after a restart the next process takes the hook up
}

// launchTarget is where a launch hook leads. The API says whether to a pool, and only metadata to which kind.
func (r *runner) launchTarget(ctx context.Context, s status) types.LifecycleState {
	if !isWarmed(s.state) {
		return inService
	}
	if r.cfg.Warmup != nil {
		ctx, cancel := context.WithTimeout(ctx, targetTimeout)
		defer cancel()
		s = r.watch.await(ctx, func(now status) bool { return isWarmed(now.target) })
	}
	if isWarmed(s.target) {
		return s.target
	}
	return types.LifecycleStateWarmedPending
}

// warmWhile runs Warmup for as long as it is wanted, and reports whether it ran to a successful end.
func (r *runner) warmWhile(ctx context.Context, target types.LifecycleState, wanted func(status) bool) (finished bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer background(ctx, func(ctx context.Context) {
		defer cancel()
		r.watch.await(ctx, func(s status) bool { return !wanted(s) })
	})()
	err = r.cfg.warmUp(ctx, target)
	finished = err == nil && ctx.Err() == nil
	r.warmedUp = finished && target == inService
	return finished, err
}

// warmUp runs Warmup, if there is one. An error after ctx has ended is ignored, since the instance is not at fault.
func (cfg Config) warmUp(ctx context.Context, target types.LifecycleState) error {
	if cfg.Warmup == nil || ctx.Err() != nil {
		return nil
	}
	if err := cfg.Warmup(ctx, string(target)); err != nil && ctx.Err() == nil {
		return fmt.Errorf("lifecycle: the warm-up for %s: %w", target, err)
	}
	return nil
}
