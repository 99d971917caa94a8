package asgemu

import (
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// warmed begins the name of every state in a warm pool.
const warmed = "Warmed:"

// Terminate terminates the instance under its group's hooks, protected or not, as
// TerminateInstanceInAutoScalingGroup does. The scheduler replaces it.
func (i *Instance) Terminate() {
	i.s.mu.Lock()
	defer i.s.mu.Unlock()
	switch {
	case !i.listed():
		i.shutDown(i.vanish)
	case !strings.Contains(string(i.state), "Terminating"):
		i.terminate()
	}
}

// ReplaceRootVolume takes an instance in service through the termination hooks,
// a reboot and the launch hooks.
func (i *Instance) ReplaceRootVolume() {
	i.s.mu.Lock()
	defer i.s.mu.Unlock()
	i.enter(types.LifecycleStateReplacingRootVolume)
	if !i.s.cfg.QuietMetadata {
		i.aim(types.LifecycleStateTerminated)
	}
	i.passHooks(onTermination, func(bool) { i.shutDown(i.enterService) })
}

// SetState puts an instance in service, such as one on Standby, or takes it out to
// a state that fires no hook: Standby, Detached, or one that AWS has yet to invent.
// Metadata names the same state.
func (i *Instance) SetState(state types.LifecycleState) {
	i.s.mu.Lock()
	defer i.s.mu.Unlock()
	i.enter(state)
	i.aim(state)
	i.protected = i.protected && state != types.LifecycleStateDetached
	i.bound = toNowhere
	if state == types.LifecycleStateInService {
		i.bound = toService
	}
}

// Attach adds a running instance that is in no group, and raises the desired capacity.
func (g *Group) Attach(i *Instance) {
	g.s.mu.Lock()
	defer g.s.mu.Unlock()
	i.group, i.release, i.bound = g, g.release, toService
	g.all, g.live = append(g.all, i), append(g.live, i)
	g.cfg.Desired++
	i.enter(types.LifecycleStateInService)
	i.aim(types.LifecycleStateInService)
}

func (i *Instance) enterService() {
	i.bound = toService
	i.enter(types.LifecycleStatePending)
	i.aim(types.LifecycleStateInService)
	i.launchHooks(func() {
		i.enter(types.LifecycleStateInService)
		i.protected, i.unprotected = i.group.cfg.ProtectNew, time.Now()
	})
}

func (i *Instance) enterPool() {
	i.bound = toWarmPool
	i.enter(types.LifecycleStateWarmedPending)
	i.aim(i.group.poolState())
	i.launchHooks(i.rest)
}

// launchHooks boots the instance and runs f, unless a launch hook is abandoned.
func (i *Instance) launchHooks(f func()) {
	i.boot(func() {
		i.passHooks(onLaunch, func(abandoned bool) {
			if abandoned {
				i.terminate()
			} else {
				f()
			}
		})
	})
}

// returnToPool waits in the same state as enterPool does, but for the termination hooks.
func (i *Instance) returnToPool() {
	i.enter(types.LifecycleStateWarmedPending)
	i.aim(i.group.poolState())
	i.passHooks(onTermination, func(abandoned bool) {
		if abandoned {
			i.bound = toNowhere
			i.end(types.LifecycleStateWarmedPending, abandoned)
		} else {
			i.protected = false
			i.rest()
		}
	})
}

// rest brings the instance to its pool's power state.
func (i *Instance) rest() {
	arrive := func() { i.enter(i.group.poolState()) }
	switch i.group.cfg.WarmPool.State {
	case types.WarmPoolStateStopped:
		i.shutDown(arrive)
	case types.WarmPoolStateHibernated:
		i.hibernate()
		arrive()
	default:
		arrive()
	}
}

func (i *Instance) terminate() {
	state, target := types.LifecycleStateTerminating, types.LifecycleStateTerminated
	if i.inPool() {
		state, target = warmed+state, warmed+target
	}
	i.bound = toNowhere
	i.enter(state)
	i.aim(target)
	i.group.note("Terminating EC2 instance: " + i.ID)
	i.passHooks(onTermination, func(abandoned bool) { i.end(state, abandoned) })
}

// end shuts the instance down for good after the termination hooks of phase, or retains it.
func (i *Instance) end(phase types.LifecycleState, abandoned bool) {
	if !abandoned || !i.group.cfg.RetainAbandoned {
		i.shutDown(i.vanish)
		return
	}
	i.enter(phase + ":Retained")
	if i.s.cfg.QuietMetadata {
		i.aim(types.LifecycleStateInService)
	}
}

// vanish is the end of the machine, whatever still runs on it.
func (i *Instance) vanish() {
	if i.state == types.LifecycleStateTerminated {
		return
	}
	i.enter(types.LifecycleStateTerminated)
	i.powerOff()
	i.reclaimer.stop()
	i.bound, i.protected, i.stopped = toNowhere, false, time.Now()
}

func (i *Instance) inPool() bool { return strings.HasPrefix(string(i.state), warmed) }
