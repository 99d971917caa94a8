package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/awserr"
)

// targetPatience is how long Warmup waits for a new instance's metadata to name its kind of pool.
const targetPatience = time.Minute

// meetHook answers whichever hook of ours holds an instance on which no service runs.
// The state does not say which: Warmed:Pending:Wait is the launch hook's on the way into
// a pool, and the termination hook's on the way back. If neither is answered now,
// the next news from the API brings another try.
func (m *machine) meetHook(ctx context.Context, v view) error {
	m.rereadHooks(ctx, v)
	if m.launch.exists() {
		switch err := m.heartbeat(ctx, m.launch); {
		case awserr.Denied(err):
			return fmt.Errorf("lifecycle: holding hook %q: %w", m.launch.name, err)
		case !inactive(err):
			return m.warmUnderHook(ctx, v, err)
		}
	}
	if v.state == pendingWait || !m.termination.exists() {
		return nil
	}
	_, err := m.tryAnswer(ctx, m.termination, resultContinue, v)
	return err
}

// warmUnderHook runs Warmup, after a first heartbeat that returned beatErr, and answers the launch hook by its result.
func (m *machine) warmUnderHook(ctx context.Context, v view, beatErr error) error {
	hook := m.launch
	stop := background(ctx, func(ctx context.Context) { m.keepAlive(ctx, hook, beatErr) })
	limited, cancel := context.WithDeadline(ctx, hook.expiry(time.Time{}).Add(-margin))
	finished, err := m.warmWhile(limited, m.destination(limited, v), func(now view) bool { return v.sameState(now) && !now.over() })
	if !finished && ctx.Err() == nil && limited.Err() != nil {
		err = fmt.Errorf("lifecycle: Warmup outlasted the global timeout of hook %q: lengthen its heartbeat timeout: %w", hook.name, limited.Err())
	}
	cancel()
	stop()
	defer m.watch.prompt()
	switch {
	case err != nil:
		return errors.Join(err, m.answer(ctx, hook, resultAbandon, v.sameState))
	case finished:
		return m.answer(ctx, hook, resultContinue, v.sameState)
	}
	return nil // after a restart the next process takes the hook up
}

// destination is where a launch hook leads. The API says whether to a pool, and only metadata to which kind.
func (m *machine) destination(ctx context.Context, v view) types.LifecycleState {
	if !isWarmed(v.state) {
		return inService
	}
	if m.cfg.Warmup != nil {
		ctx, cancel := context.WithTimeout(ctx, targetPatience)
		defer cancel()
		v = m.watch.await(ctx, func(now view) bool { return isWarmed(now.target) })
	}
	if isWarmed(v.target) {
		return v.target
	}
	return types.LifecycleStateWarmedPending
}

// warmWhile runs Warmup for as long as it is wanted, and reports whether it ran to a successful end.
func (m *machine) warmWhile(ctx context.Context, target types.LifecycleState, wanted func(view) bool) (finished bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer background(ctx, func(ctx context.Context) {
		defer cancel()
		m.watch.await(ctx, func(v view) bool { return !wanted(v) })
	})()
	err = m.cfg.warmUp(ctx, target)
	finished = err == nil && ctx.Err() == nil
	m.warm = finished && target == inService
	return finished, err
}

// warmUp runs Warmup, if there is one. What it returns once ctx has ended is no verdict on the instance.
func (cfg Config) warmUp(ctx context.Context, target types.LifecycleState) error {
	if cfg.Warmup == nil || ctx.Err() != nil {
		return nil
	}
	if err := cfg.Warmup(ctx, string(target)); err != nil && ctx.Err() == nil {
		return fmt.Errorf("lifecycle: Warmup for %s: %w", target, err)
	}
	return nil
}
