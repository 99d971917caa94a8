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
	// answerGrace is how long an answer is still tried after Run's context has ended.
	answerGrace = 5 * time.Second
	// maxRefusals is how often a waiting instance's hook must be called inactive before it
	// counts as answered already. That takes about a minute: less might be the API lagging behind itself.
	maxRefusals = 10
)

// inactive reports whether AWS says that the hook does not hold the instance:
// not yet, no longer, or not in this state.
func inactive(err error) bool { return awserr.Code(err) == "ValidationError" }

func (m *machine) heartbeat(ctx context.Context, h hook) error {
	ctx, cancel := context.WithTimeout(ctx, instance.CallTimeout)
	defer cancel()
	_, err := m.self.API.RecordLifecycleActionHeartbeat(ctx, &autoscaling.RecordLifecycleActionHeartbeatInput{
		AutoScalingGroupName: &h.group, LifecycleHookName: &h.name, InstanceId: &m.self.ID,
	})
	return awserr.Explain("autoscaling:RecordLifecycleActionHeartbeat", err)
}

// keepAlive heartbeats h until ctx ends, after a first heartbeat that returned err.
// It does not give up on an inactive hook, which a load balancer may be delaying.
func (m *machine) keepAlive(ctx context.Context, h hook, err error) {
	for failures := 0; ctx.Err() == nil; err = m.heartbeat(ctx, h) {
		pause := backoff.Jitter(h.timeout / 3)
		if err == nil {
			failures = 0
		} else if !inactive(err) {
			failures++
			pause = backoff.Delay(failures, maxRetryPause)
			m.faults.Warn("a heartbeat failed: the hook will time out if this lasts", "hook", h.name, "error", err)
		}
		if !backoff.Sleep(ctx, pause) {
			return
		}
	}
}

// answer completes h, and tries for as long as due says that h may hold the instance.
// It fails only if IAM denies the call.
func (m *machine) answer(ctx context.Context, h hook, result string, due func(view) bool) error {
	ctx, stop := outlast(ctx, answerGrace)
	defer stop()
	for tries, refusals := 1, 0; h.exists(); tries++ {
		v, _ := m.watch.view()
		if !due(v) {
			break
		}
		if tries == 1 || !v.early() || v.unsure {
			outcome, err := m.tryAnswer(ctx, h, result, v)
			if outcome == accepted || err != nil {
				return err
			}
			if outcome == refused && v.waiting() {
				refusals++
			}
		}
		if tries == 1 {
			m.watch.prompt()
		}
		pause, cancel := context.WithTimeout(ctx, backoff.Delay(tries, maxRetryPause))
		m.watch.await(pause, func(now view) bool { return !v.sameState(now) })
		cancel()
		if refusals == maxRefusals {
			m.log.Warn("the instance still waits, but not for this hook: it was answered already, or has timed out", "hook", h.name)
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

// tryAnswer makes one attempt to complete h. It fails only if IAM denies the call.
func (m *machine) tryAnswer(ctx context.Context, h hook, result string, v view) (outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, instance.CallTimeout)
	defer cancel()
	_, err := m.self.API.CompleteLifecycleAction(ctx, &autoscaling.CompleteLifecycleActionInput{
		AutoScalingGroupName: &h.group, LifecycleHookName: &h.name, InstanceId: &m.self.ID, LifecycleActionResult: &result,
	})
	switch err = awserr.Explain("autoscaling:CompleteLifecycleAction", err); {
	case err == nil:
		m.log.Info("lifecycle hook completed", "hook", h.name, "result", result)
		m.answered = v.changed
		return accepted, nil
	case inactive(err):
		return refused, nil
	case awserr.Denied(err):
		return failed, fmt.Errorf("lifecycle: answering hook %q: %w", h.name, err)
	}
	m.faults.Warn("cannot complete the hook: trying again", "hook", h.name, "error", err)
	return failed, nil
}
