package asgemu

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/emulator"
)

// destination is which of the group's counts an instance belongs to.
type destination int

const (
	toNowhere destination = iota
	toService
	toWarmPool
)

// Instance is an EC2 instance.
type Instance struct {
	ID string

	s       *Service
	group   *Group // nil for an instance in no group
	cfg     MachineConfig
	program emulator.Program
	release int
	zone    int

	state              types.LifecycleState
	bound              destination
	entered            time.Time // the state
	launched, stopped  time.Time
	step               timer
	waiting            *wait
	protected          bool
	unprotected        time.Time
	metadata           metadata
	process            *emulator.Process // nil while there is none
	started            time.Time         // the process
	starts             int
	powered            bool
	thaw               func() // nil unless hibernated
	restart, reclaimer timer
}

// Snapshot describes an instance at one moment.
type Snapshot struct {
	ID                string
	State             types.LifecycleState // "" for an instance in no group, until it is Terminated
	Protected         bool
	Launched, Stopped time.Time // Stopped is zero until it is Terminated
	Release           int       // how many deployments preceded its launch
	Starts            int       // of its program
	Zone              int       // the index of its Availability Zone
}

// Snapshot describes the instance now.
func (i *Instance) Snapshot() Snapshot {
	i.s.mu.Lock()
	defer i.s.mu.Unlock()
	return i.snapshot()
}

// Process returns the instance's running program, or nil. If that is killed, it restarts.
func (i *Instance) Process() *emulator.Process {
	i.s.mu.Lock()
	defer i.s.mu.Unlock()
	return i.process
}

// SetProtected sets the flag from outside, as an operator or an earlier process might have.
func (i *Instance) SetProtected(on bool) {
	i.s.mu.Lock()
	defer i.s.mu.Unlock()
	i.protect(on)
}

func (i *Instance) snapshot() Snapshot {
	return Snapshot{i.ID, i.state, i.protected, i.launched, i.stopped, i.release, i.starts, i.zone}
}

func (i *Instance) active() bool { return i.bound == toService }
func (i *Instance) pooled() bool { return i.bound == toWarmPool }

// listed reports whether Auto Scaling knows the instance.
func (i *Instance) listed() bool {
	return i.group != nil && i.state != types.LifecycleStateTerminated && i.state != types.LifecycleStateDetached
}

func (i *Instance) protect(on bool) {
	if i.protected && !on {
		i.unprotected = time.Now()
	}
	i.protected = on
}

// enter moves to a state, and drops whatever was to follow the last one.
func (i *Instance) enter(state types.LifecycleState) {
	i.step.stop()
	i.abortWait()
	if i.state == types.LifecycleStateInService {
		i.group.inService--
	}
	if state == types.LifecycleStateInService {
		i.group.inService++
	}
	i.state, i.entered = state, time.Now()
}

// next runs f after d, unless the state changes first.
func (i *Instance) next(d time.Duration, f func()) { i.step.set(i.s, d, f) }

// boot gets the program running, from whatever power state, and then runs f.
func (i *Instance) boot(f func()) {
	switch {
	case i.thaw != nil:
		i.thaw()
		i.thaw = nil
		f()
	case i.powered:
		f()
	default:
		i.next(i.cfg.Boot, func() { i.powerOn(); f() })
	}
}

func (i *Instance) powerOn() {
	i.powered = true
	i.metadata.booted = time.Now()
	i.startProgram()
}

func (i *Instance) startProgram() {
	if i.program == nil {
		return
	}
	vars := map[string]string{"AWS_EC2_METADATA_DISABLED": ""}
	maps.Copy(vars, i.cfg.Vars)
	p := i.s.cloud.Start(i.ID, vars, i.program)
	i.process, i.started = p, time.Now()
	i.starts++
	i.whenDead(p, func() {
		if i.process != p {
			return
		}
		i.process = nil
		if i.powered && i.cfg.Restart >= 0 {
			i.restart.set(i.s, cmp.Or(i.cfg.Restart, 5*time.Second), i.startProgram)
		}
	})
}

// shutDown stops the program as an operating system does, and then runs f, unless the state has changed.
func (i *Instance) shutDown(f func()) {
	if i.process == nil || i.thaw != nil {
		i.powerOff()
		f()
		return
	}
	i.powered = false
	state := i.state
	i.process.Stop(cmp.Or(i.cfg.StopTimeout, 90*time.Second))
	i.whenDead(i.process, func() {
		if i.state == state {
			i.powerOff()
			f()
		}
	})
}

func (i *Instance) powerOff() {
	i.restart.stop()
	if i.process != nil {
		i.process.Kill()
	}
	i.powered, i.process, i.thaw, i.metadata.tokens = false, nil, nil, nil
}

func (i *Instance) hibernate() {
	if i.process == nil {
		i.powerOff() // there is nothing to resume
		return
	}
	i.thaw, i.metadata.tokens = i.process.Freeze(), nil
}

func (i *Instance) whenDead(p *emulator.Process, f func()) {
	i.s.cloud.Go(func(ctx context.Context) {
		<-p.Dead()
		i.s.mu.Lock()
		defer i.s.mu.Unlock()
		if ctx.Err() == nil {
			f()
		}
	})
}
