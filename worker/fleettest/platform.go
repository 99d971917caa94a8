package fleettest

import (
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
)

const (
	// startUp is the time from a machine's launch until its service runs.
	startUp = 30 * time.Second
	// hookTimeout is the termination hook's heartbeat timeout. AWS ends a hook after 100 of them.
	hookTimeout = 5 * time.Minute
)

// platform is what differs between ECS and Auto Scaling. A machine's id is its task's or its instance's.
type platform interface {
	deploy(program emulator.Program, machines int)
	scale(machines int)
	// steady reports whether there is no deployment, and just that many machines, all running.
	steady(machines int) bool
	reclaim(id string)
	crash(id string)
	// leaving reports whether the platform has begun to take the machine away, and gone whether it has done so.
	leaving(id string) bool
	gone(id string) bool
	// mistakes returns what only the platform knows to have gone wrong.
	mistakes() []mistake
}

// newPlatform returns a platform with no machines.
func newPlatform(cloud *emulator.Cloud, cfg Config) platform {
	if cfg.Platform == ECS {
		cluster := ecsemu.New(cloud, ecsemu.Options{})
		return ecsService{cluster, cluster.CreateService(ecsemu.ServiceConfig{StartUp: startUp, StopTimeout: cfg.StopTimeout}, nil)}
	}
	group := asgemu.GroupConfig{
		MachineConfig: asgemu.MachineConfig{Boot: startUp, StopTimeout: cfg.StopTimeout},
		Refresh:       asgemu.RefreshConfig{MinHealthy: 100, MaxHealthy: 200}, // as in examples/terraform
	}
	if cfg.TerminationHook != "" {
		group.Hooks = []asgemu.Hook{{Name: cfg.TerminationHook, Timeout: hookTimeout}}
	}
	service := asgemu.New(cloud, asgemu.Config{})
	return autoScalingGroup{service, service.Create("workers", group)}
}

type ecsService struct {
	cluster *ecsemu.Cluster
	service *ecsemu.Service
}

func (e ecsService) deploy(program emulator.Program, machines int) {
	e.service.Deploy(program)
	e.scale(machines)
}

func (e ecsService) steady(machines int) bool {
	live := slices.DeleteFunc(e.service.Tasks(), func(t ecsemu.Task) bool { return t.State == ecsemu.Stopped })
	return !e.service.Deploying() && e.service.Running() == machines && len(live) == machines
}

func (e ecsService) scale(machines int)     { e.service.SetDesired(machines) }
func (e ecsService) reclaim(id string)      { e.cluster.Reclaim(id) }
func (e ecsService) crash(id string)        { e.cluster.Kill(id) }
func (e ecsService) leaving(id string) bool { return e.cluster.Task(id).State != ecsemu.Running }
func (e ecsService) gone(id string) bool    { return e.cluster.Task(id).State == ecsemu.Stopped }
func (e ecsService) mistakes() []mistake    { return nil }

type autoScalingGroup struct {
	service *asgemu.Service
	group   *asgemu.Group
}

func (a autoScalingGroup) deploy(program emulator.Program, machines int) {
	a.group.Deploy(program)
	a.scale(machines)
}

func (a autoScalingGroup) steady(machines int) bool {
	live := slices.DeleteFunc(a.group.Instances(), func(i asgemu.Snapshot) bool { return i.State == types.LifecycleStateTerminated })
	return !a.group.Deploying() && a.group.Running() == machines && len(live) == machines
}

func (a autoScalingGroup) scale(machines int)  { a.group.SetDesired(machines) }
func (a autoScalingGroup) reclaim(id string)   { a.service.Instance(id).Interrupt(asgemu.SpotNotice) }
func (a autoScalingGroup) crash(id string)     { a.service.Instance(id).Interrupt(0) }
func (a autoScalingGroup) gone(id string) bool { return a.state(id) == types.LifecycleStateTerminated }
func (a autoScalingGroup) leaving(id string) bool {
	return a.state(id) != types.LifecycleStateInService && a.state(id) != types.LifecycleStatePending
}

func (a autoScalingGroup) state(id string) types.LifecycleState {
	return a.service.Instance(id).Snapshot().State
}

func (a autoScalingGroup) mistakes() (found []mistake) {
	if slices.ContainsFunc(a.group.Actions(), func(action asgemu.Action) bool { return action.TimedOut }) {
		found = append(found, mistake{hookTimedOut, "the termination hook timed out: run the worker under lifecycle.Run, with the hook's name in lifecycle.Config.TerminationHook"})
	}
	if slices.ContainsFunc(a.group.Refreshes(), func(r asgemu.Refresh) bool { return r.Status == types.InstanceRefreshStatusFailed }) {
		found = append(found, mistake{refreshFailed, "the instance refresh failed, because instances stayed protected for the hour that it waits: make long jobs call worker.Checkpoint"})
	}
	return found
}
