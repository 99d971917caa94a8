package ecsemu

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/emulator"
)

// State is where a task is in its life.
type State string

// The states, in order.
const (
	Pending  State = "PENDING"
	Running  State = "RUNNING"
	Stopping State = "STOPPING"
	Stopped  State = "STOPPED"
)

// StopCause says what ended a task.
type StopCause string

// The causes. Protection holds only against the first.
const (
	StoppedByScheduler StopCause = "scheduler"
	StoppedByUser      StopCause = "StopTask"
	StoppedBySpot      StopCause = "Spot"
	StoppedByHost      StopCause = "host failure"
	StoppedByExit      StopCause = "exit"
)

// Task is a snapshot of one task. A time is zero until it comes.
type Task struct {
	ID             string
	State          State
	Protected      bool
	ProtectedUntil time.Time
	Deployment     string // its id; "" for a standalone task
	Zone           int    // the index of its Availability Zone

	Launched, Started, Stopped time.Time
	StopCause                  StopCause
	Process                    *emulator.Process // nil until it starts
}

type task struct {
	Task
	arn         string
	deployment  *deployment // nil for a standalone task
	launchType  string      // of a standalone task
	unprotected time.Time   // when protection last ended
	doomed      bool        // the scheduler has decided to stop it
	agentLimit  emulator.Bucket
}

func (c *Cluster) newTask(d *deployment) *task {
	c.serial++
	id := fmt.Sprintf("%032x", c.serial)
	t := &task{
		Task: Task{ID: id, Launched: time.Now()},
		arn:  arnPrefix + "task/" + c.Name + "/" + id, deployment: d,
		agentLimit: emulator.Bucket{Burst: 60, PerSecond: 40}, // the agent's default
	}
	if d != nil {
		t.Deployment = d.id
	}
	t.become(Pending)
	c.tasks[id] = t
	return t
}

func (t *task) config() ServiceConfig {
	if t.deployment == nil {
		return ServiceConfig{LaunchType: t.launchType}.withDefaults()
	}
	return t.deployment.service.cfg
}

func (c *Cluster) start(t *task, program emulator.Program) {
	t.become(Running)
	t.Started = time.Now()
	p := c.cloud.Start(t.ID, c.vars(t), program)
	t.Process = p
	c.cloud.Go(func(context.Context) {
		<-p.Dead()
		c.mu.Lock()
		defer c.mu.Unlock()
		if t.State == Running {
			t.StopCause = StoppedByExit
		}
		t.become(Stopped)
	})
}

func (t *task) stop(cause StopCause, timeout time.Duration) {
	switch t.State {
	case Pending:
		t.StopCause = cause
		t.become(Stopped)
	case Running:
		t.StopCause = cause
		t.become(Stopping)
		fallthrough
	case Stopping:
		if timeout == 0 {
			t.Process.Kill()
		}
		t.Process.Stop(timeout)
	}
}

// become and protect keep the deployment's counts, so that no call walks the fleet.
func (t *task) become(state State) {
	if state == Stopping || state == Stopped {
		t.protect(time.Time{})
	}
	if state == Stopped {
		t.Stopped = time.Now()
	}
	if d := t.deployment; d != nil {
		d.tasks[t.State]--
		d.tasks[state]++
	}
	t.State = state
}

// protect sets the expiry of the task's protection. The zero time ends it.
func (t *task) protect(until time.Time) {
	switch on := !until.IsZero(); {
	case on && !t.Protected:
		t.deployment.protected++
	case !on && t.Protected:
		t.deployment.protected--
		t.unprotected = time.Now()
	}
	t.Protected, t.ProtectedUntil = !until.IsZero(), until
}

func (t *task) expire() {
	if t.Protected && !time.Now().Before(t.ProtectedUntil) {
		t.protect(time.Time{})
	}
}

func (t *task) group() string {
	if t.deployment == nil {
		return "family:" + t.config().Name
	}
	return "service:" + t.config().Name
}

func (t *task) desiredStatus() State {
	if t.State == Stopping || t.State == Stopped {
		return Stopped
	}
	return Running
}
