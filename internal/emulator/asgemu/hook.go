package asgemu

import (
	"cmp"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// The values of [Hook.Launch].
const (
	onLaunch      = true
	onTermination = false
)

// The results of a lifecycle action.
const (
	Continue = "CONTINUE"
	Abandon  = "ABANDON"
)

// Action records one hook holding one instance.
type Action struct {
	Instance, Hook string
	State          types.LifecycleState // in which the instance waited
	Start, End     time.Time            // End is zero while it waits
	Heartbeats     []time.Time
	Result         string // Continue or Abandon; "" if it waits, or was overtaken by another hook or a reclaim
	TimedOut       bool   // Result is the hook's default
}

// Actions returns every lifecycle action in the group, in the order begun.
func (g *Group) Actions() []Action {
	g.s.mu.Lock()
	defer g.s.mu.Unlock()
	all := make([]Action, len(g.actions))
	for n, a := range g.actions {
		all[n] = *a
		all[n].Heartbeats = slices.Clone(a.Heartbeats)
	}
	return all
}

func (h Hook) timeout() time.Duration       { return cmp.Or(h.Timeout, time.Hour) }
func (h Hook) globalTimeout() time.Duration { return min(100*h.timeout(), 48*time.Hour) }

func (h Hook) defaultResult() string {
	if h.Continue {
		return Continue
	}
	return Abandon
}

// wait is an instance's stay in a Wait state.
type wait struct {
	open    map[string]*openAction // by hook name
	proceed func(abandoned bool)
}

type openAction struct {
	*Action
	hook   Hook
	expiry timer
}

// passHooks takes the instance from its state through that state's Wait and Proceed,
// if the group has hooks of the given kind, and then runs f.
func (i *Instance) passHooks(launch bool, f func(abandoned bool)) {
	g, phase := i.group, i.state
	i.next(g.cfg.Step, func() {
		hooks := slices.DeleteFunc(slices.Clone(g.cfg.Hooks), func(h Hook) bool { return h.Launch != launch })
		if len(hooks) == 0 {
			f(false)
			return
		}
		i.enter(phase + ":Wait")
		i.waiting = &wait{open: map[string]*openAction{}, proceed: func(abandoned bool) {
			i.enter(phase + ":Proceed")
			i.next(g.cfg.Step, func() { f(abandoned) })
		}}
		for _, hook := range hooks {
			a := &openAction{Action: &Action{Instance: i.ID, Hook: hook.Name, State: i.state, Start: time.Now()}, hook: hook}
			g.actions, i.waiting.open[hook.Name] = append(g.actions, a.Action), a
			i.extend(a)
		}
	})
}

// extend gives an action a whole heartbeat timeout, or what is left of the global one.
func (i *Instance) extend(a *openAction) {
	a.expiry.set(i.s, min(a.hook.timeout(), a.hook.globalTimeout()-time.Since(a.Start)), func() {
		a.TimedOut = true
		i.settle(a, a.hook.defaultResult())
	})
}

func (i *Instance) settle(a *openAction, result string) {
	a.expiry.stop()
	a.End, a.Result = time.Now(), result
	delete(i.waiting.open, a.Hook)
	if result == Abandon || len(i.waiting.open) == 0 {
		i.waiting.proceed(result == Abandon)
	}
}

// abortWait ends the actions that are still open, without a result.
func (i *Instance) abortWait() {
	if i.waiting == nil {
		return
	}
	for _, a := range i.waiting.open {
		a.expiry.stop()
		a.End = time.Now()
	}
	i.waiting = nil
}

func (s *Service) findAction(group, hook, id *string) (*Instance, *openAction, error) {
	g, err := s.findGroup(group)
	if err != nil {
		return nil, nil, err
	}
	if i := s.instances[aws.ToString(id)]; i != nil && i.group == g && i.waiting != nil {
		if a, ok := i.waiting.open[aws.ToString(hook)]; ok {
			return i, a, nil
		}
	}
	return nil, nil, invalid("No active Lifecycle Action found with instance ID %s", aws.ToString(id))
}

func (s *Service) recordHeartbeat(in *autoscaling.RecordLifecycleActionHeartbeatInput) (*autoscaling.RecordLifecycleActionHeartbeatOutput, error) {
	i, a, err := s.findAction(in.AutoScalingGroupName, in.LifecycleHookName, in.InstanceId)
	if err != nil {
		return nil, err
	}
	a.Heartbeats = append(a.Heartbeats, time.Now())
	i.extend(a)
	return &autoscaling.RecordLifecycleActionHeartbeatOutput{}, nil
}

func (s *Service) completeAction(in *autoscaling.CompleteLifecycleActionInput) (*autoscaling.CompleteLifecycleActionOutput, error) {
	result := aws.ToString(in.LifecycleActionResult)
	if result != Continue && result != Abandon {
		return nil, invalid("LifecycleActionResult must be CONTINUE or ABANDON")
	}
	i, a, err := s.findAction(in.AutoScalingGroupName, in.LifecycleHookName, in.InstanceId)
	if err != nil {
		return nil, err
	}
	i.settle(a, result)
	return &autoscaling.CompleteLifecycleActionOutput{}, nil
}

func (s *Service) describeHooks(in *autoscaling.DescribeLifecycleHooksInput) (*autoscaling.DescribeLifecycleHooksOutput, error) {
	g, err := s.findGroup(in.AutoScalingGroupName)
	if err != nil {
		return nil, err
	}
	var out autoscaling.DescribeLifecycleHooksOutput
	for _, h := range g.cfg.Hooks {
		transition := "autoscaling:EC2_INSTANCE_TERMINATING"
		if h.Launch {
			transition = "autoscaling:EC2_INSTANCE_LAUNCHING"
		}
		if asked(in.LifecycleHookNames, h.Name) {
			out.LifecycleHooks = append(out.LifecycleHooks, types.LifecycleHook{
				AutoScalingGroupName: &g.Name, LifecycleHookName: &h.Name, LifecycleTransition: &transition,
				HeartbeatTimeout: seconds(h.timeout()), GlobalTimeout: seconds(h.globalTimeout()), DefaultResult: new(h.defaultResult()),
			})
		}
	}
	return &out, nil
}
