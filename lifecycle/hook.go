package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/instance"
)

const (
	defaultTerminationHook = "holdfast"
	defaultLaunchHook      = "holdfast-launch"

	onTermination = "autoscaling:EC2_INSTANCE_TERMINATING"
	onLaunch      = "autoscaling:EC2_INSTANCE_LAUNCHING"

	// shortestTimeout is the least that AWS allows, and is assumed where a reply gives none.
	shortestTimeout = 30 * time.Second
	// rereadTimeout is the longest that reading the hooks again may delay a drain.
	rereadTimeout = time.Second
)

// hook is a lifecycle hook of ours. The zero value is one that the group lacks.
type hook struct {
	group, name     string
	timeout, global time.Duration
}

func (h hook) exists() bool { return h.name != "" }

// expiry is the earliest time at which a hook that we have just noticed can reach its global timeout.
// AWS does not say when the hook began. It began after notBefore, and less than one heartbeat
// timeout ago, or it would have timed out. The second bound also holds after a hibernation.
func (h hook) expiry(notBefore time.Time) time.Time {
	return time.Now().Add(h.global - min(time.Since(notBefore), h.timeout))
}

func findHook(all []types.LifecycleHook, group, name, transition string) hook {
	for _, h := range all {
		if aws.ToString(h.LifecycleHookName) == name && aws.ToString(h.LifecycleTransition) == transition {
			timeout := cmp.Or(seconds(h.HeartbeatTimeout), shortestTimeout)
			return hook{group, name, timeout, cmp.Or(seconds(h.GlobalTimeout), min(100*timeout, 48*time.Hour))}
		}
	}
	return hook{}
}

func seconds(n *int32) time.Duration { return time.Duration(max(0, aws.ToInt32(n))) * time.Second }

// readHooks notes our hooks, and returns all of the group's.
func (r *runner) readHooks(ctx context.Context, group string) ([]types.LifecycleHook, error) {
	ctx, cancel := context.WithTimeout(ctx, instance.CallTimeout)
	defer cancel()
	out, err := r.self.API.DescribeLifecycleHooks(ctx, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: &group})
	if err != nil {
		return nil, awserr.Explain("autoscaling:DescribeLifecycleHooks", err)
	}
	r.termination = findHook(out.LifecycleHooks, group, cmp.Or(r.cfg.TerminationHook, defaultTerminationHook), onTermination)
	r.launch = findHook(out.LifecycleHooks, group, cmp.Or(r.cfg.LaunchHook, defaultLaunchHook), onLaunch)
	r.hooksRead = time.Now()
	return out.LifecycleHooks, nil
}

// rereadHooks picks up hooks that were added or changed while the process
// ran. If it fails, those last read are used.
func (r *runner) rereadHooks(ctx context.Context, s status) {
	if !r.hooksRead.Before(s.changed) || s.group == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rereadTimeout)
	defer cancel()
	if _, err := r.readHooks(ctx, s.group); err != nil {
		r.faultLog.Warn("cannot read the group's hooks again: going by those last read", "error", err)
	}
}

// checkHooks finds missing hooks and permissions at start-up, and not during the first termination.
func (r *runner) checkHooks(ctx context.Context, member instance.Member) error {
	all, err := instance.Persist(ctx, func(ctx context.Context) ([]types.LifecycleHook, error) { return r.readHooks(ctx, member.Group) })
	switch {
	case err != nil:
		return err
	case r.cfg.TerminationHook != "" && !r.termination.exists():
		return missingHook(r.cfg.TerminationHook, onTermination, member.Group, all)
	case r.cfg.LaunchHook != "" && !r.launch.exists():
		return missingHook(r.cfg.LaunchHook, onLaunch, member.Group, all)
	}
	log := r.log.With("group", member.Group)
	if !r.launch.exists() && r.cfg.Warmup != nil {
		log.Warn("the group has no launch hook of ours, so it will not wait for the warm-up: create it, or give the name of yours",
			"hook", defaultLaunchHook, "others", hookNames(all, onLaunch))
	}
	if !r.termination.exists() {
		log.Warn("the group has no termination hook of ours, so it will not wait for a drain: create it, or give the name of yours",
			"hook", defaultTerminationHook, "others", hookNames(all, onTermination))
		return nil
	}
	if r.cfg.PollInterval > r.termination.timeout/2 {
		log.Warn("the termination hook may time out before it is seen: shorten the poll interval, or lengthen the hook's heartbeat timeout",
			"poll_interval", r.cfg.PollInterval, "heartbeat_timeout", r.termination.timeout)
	}
	// IAM is checked before the hook's state, so a needless heartbeat tests the permission.
	if err := r.heartbeat(ctx, r.termination); awserr.Denied(err) {
		return err
	}
	return nil
}

func missingHook(name, transition, group string, all []types.LifecycleHook) error {
	return fmt.Errorf("group %q has no hook %q on %s: create it, or name one of those that it has, %q",
		group, name, transition, hookNames(all, transition))
}

func hookNames(all []types.LifecycleHook, transition string) (names []string) {
	for _, h := range all {
		if aws.ToString(h.LifecycleTransition) == transition {
			names = append(names, aws.ToString(h.LifecycleHookName))
		}
	}
	return names
}
