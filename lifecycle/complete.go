package lifecycle

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/instance"
)

const (
	resultContinue = "CONTINUE"
	resultAbandon  = "ABANDON"

	// maxRetryPause fits several tries into the shortest hook timeout.
	maxRetryPause = 10 * time.Second
	// completeGrace is how long completing a hook is still tried after Run's context has ended.
	completeGrace = 5 * time.Second
	// maxRefusals is how often a waiting instance's hook must be called inactive before it
	// counts as completed already. That takes about a minute, since the API's replies can lag a little.
	maxRefusals = 10
)

// hookInactive reports whether AWS says that the hook does not hold the instance:
// not yet, no longer, or not in this state.
func hookInactive(err error) bool { return awserr.Code(err) == "ValidationError" }

func (r *runner) heartbeat(ctx context.Context, h hook) error {
	ctx, cancel := context.WithTimeout(ctx, instance.CallTimeout)
	defer cancel()
	_, err := r.self.API.RecordLifecycleActionHeartbeat(ctx, &autoscaling.RecordLifecycleActionHeartbeatInput{
		AutoScalingGroupName: &h.group, LifecycleHookName: &h.name, InstanceId: &r.self.ID,
	})
	return awserr.Explain("autoscaling:RecordLifecycleActionHeartbeat", err)
}

// keepHeartbeating heartbeats h until ctx ends, after a first heartbeat that returned err.
// It does not give up on an inactive hook, since a hook starts only after a load balancer has deregistered the instance.
func (r *runner) keepHeartbeating(ctx context.Context, h hook, err error) {
	for failures := 0; ctx.Err() == nil; err = r.heartbeat(ctx, h) {
		pause := backoff.Jitter(h.timeout / 3)
		if err == nil {
			failures = 0
		} else if !hookInactive(err) {
			failures++
			pause = backoff.Delay(failures, maxRetryPause)
			r.faultLog.Warn("a heartbeat failed: the hook will time out if this lasts", "hook", h.name, "error", err)
		}
		if !backoff.Sleep(ctx, pause) {
			return
		}
	}
}

// completeHook completes h, and retries for as long as due says that h may hold the instance.
// It fails only if IAM denies the call.
func (r *runner) completeHook(ctx context.Context, h hook, result string, due func(status) bool) error {
	ctx, stop := withGrace(ctx, completeGrace)
	defer stop()
	for tries, refusals := 1, 0; h.exists(); tries++ {
		s, _ := r.watch.status()
		if !due(s) {
			break
		}
		if tries == 1 || !s.beforeHook() || s.apiFailing {
			outcome, err := r.tryComplete(ctx, h, result, s)
			if outcome == accepted || err != nil {
				return err
			}
			if outcome == refused && s.heldByHook() {
				refusals++
			}
		}
		if tries == 1 {
			r.watch.describeNow()
		}
		pause, cancel := context.WithTimeout(ctx, backoff.Delay(tries, maxRetryPause))
		r.watch.await(pause, func(now status) bool { return !s.sameState(now) })
		cancel()
		if refusals == maxRefusals {
			r.log.Warn("the instance still waits, but not for this hook: it was answered already, or has timed out", "hook", h.name)
		}
		if refusals == maxRefusals || ctx.Err() != nil {
			break
		}
	}
	return nil
}

type outcome int

const (
	failed outcome = iota
	refused
	accepted
)

// tryComplete makes one attempt to complete h. It fails only if IAM denies the call.
func (r *runner) tryComplete(ctx context.Context, h hook, result string, s status) (outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, instance.CallTimeout)
	defer cancel()
	_, err := r.self.API.CompleteLifecycleAction(ctx, &autoscaling.CompleteLifecycleActionInput{
		AutoScalingGroupName: &h.group, LifecycleHookName: &h.name, InstanceId: &r.self.ID, LifecycleActionResult: &result,
	})
	switch err = awserr.Explain("autoscaling:CompleteLifecycleAction", err); {
	case err == nil:
		r.log.Info("lifecycle hook completed", "hook", h.name, "result", result)
		r.lastCompleted = s.changed
		return accepted, nil
	case hookInactive(err):
		return refused, nil
	case awserr.Denied(err):
		return failed, fmt.Errorf("lifecycle: answering hook %q: %w", h.name, err)
	}
	r.faultLog.Warn("cannot complete the hook: trying again", "hook", h.name, "error", err)
	return failed, nil
}
