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
	// rereadTimeout is all that a drain waits for news of the hooks.
	rereadTimeout = time.Second
)

// hook is a lifecycle hook of ours. The zero value is one that the group lacks.
type hook struct {
	group, name     string
	timeout, global time.Duration
}

func (h hook) exists() bool { return h.name != "" }

// expiry is the earliest time at which a wait that we have just met can reach its global timeout.
// AWS does not say when it began. That was after notBefore, and less than a heartbeat timeout
// ago, or it would be over. The second bound holds whatever a hibernation did to the first.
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
func (m *machine) readHooks(ctx context.Context, group string) ([]types.LifecycleHook, error) {
	ctx, cancel := context.WithTimeout(ctx, instance.CallTimeout)
	defer cancel()
	out, err := m.self.API.DescribeLifecycleHooks(ctx, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: &group})
	if err != nil {
		return nil, awserr.Explain("autoscaling:DescribeLifecycleHooks", err)
	}
	m.termination = findHook(out.LifecycleHooks, group, cmp.Or(m.cfg.TerminationHook, defaultTerminationHook), onTermination)
	m.launch = findHook(out.LifecycleHooks, group, cmp.Or(m.cfg.LaunchHook, defaultLaunchHook), onLaunch)
	m.hooksRead = time.Now()
	return out.LifecycleHooks, nil
}

// rereadHooks catches up with hooks that were added or changed while the process
// ran. If it fails, those last read stand.
func (m *machine) rereadHooks(ctx context.Context, v view) {
	if !m.hooksRead.Before(v.changed) || v.group == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rereadTimeout)
	defer cancel()
	if _, err := m.readHooks(ctx, v.group); err != nil {
		m.faults.Warn("cannot read the group's hooks again: going by those last read", "error", err)
	}
}

// checkHooks finds at start-up what would otherwise show only when a job is at stake.
func (m *machine) checkHooks(ctx context.Context, member instance.Member) error {
	all, err := instance.Persist(ctx, func(ctx context.Context) ([]types.LifecycleHook, error) { return m.readHooks(ctx, member.Group) })
	switch {
	case err != nil:
		return err
	case m.cfg.TerminationHook != "" && !m.termination.exists():
		return missingHook("TerminationHook", m.cfg.TerminationHook, onTermination, member.Group, all)
	case m.cfg.LaunchHook != "" && !m.launch.exists():
		return missingHook("LaunchHook", m.cfg.LaunchHook, onLaunch, member.Group, all)
	}
	log := m.log.With("group", member.Group)
	if !m.launch.exists() && m.cfg.Warmup != nil {
		log.Warn("the group has no launch hook of ours, so it will not wait for Warmup: create it, or set Config.LaunchHook",
			"hook", defaultLaunchHook, "others", hookNames(all, onLaunch))
	}
	if !m.termination.exists() {
		log.Warn("the group has no termination hook of ours, so it will not wait for a drain: create it, or set Config.TerminationHook",
			"hook", defaultTerminationHook, "others", hookNames(all, onTermination))
		return nil
	}
	if m.cfg.PollInterval > m.termination.timeout/2 {
		log.Warn("the termination hook may time out before it is seen: shorten Config.PollInterval, or lengthen the hook's heartbeat timeout",
			"poll_interval", m.cfg.PollInterval, "heartbeat_timeout", m.termination.timeout)
	}
	// IAM is checked before the hook's state, so a needless heartbeat tests the permission.
	if err := m.heartbeat(ctx, m.termination); awserr.Denied(err) {
		return err
	}
	return nil
}

func missingHook(field, name, transition, group string, all []types.LifecycleHook) error {
	return fmt.Errorf("group %q has no hook %q on %s: create it, or set Config.%s to one of those that it has, %q",
		group, name, transition, field, hookNames(all, transition))
}

func hookNames(all []types.LifecycleHook, transition string) (names []string) {
	for _, h := range all {
		if aws.ToString(h.LifecycleTransition) == transition {
			names = append(names, aws.ToString(h.LifecycleHookName))
		}
	}
	return names
}
