package faulttest_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
)

// platform keeps the trial's program running on some machines.
type platform interface {
	resize(machines int)
	// replace ends a machine, or the whole fleet, in a way that waits for jobs.
	replace(machine string)
	// reclaim ends a machine, or the whole fleet, in a way that does not.
	reclaim(machine string)
	// exposed reports whether scale-in could take the machine now.
	exposed(machine string) bool
	// flagged reports whether any machine that could be taken is protected.
	flagged() bool
	deploying() bool
	// hooks returns every lifecycle action so far.
	hooks() []asgemu.Action
}

func newPlatform(tr *trial) platform {
	switch tr.Platform {
	case "ecs":
		cluster := ecsemu.New(tr.cloud, ecsemu.Options{BlockRenewals: tr.OtherReading, CountPerDeployment: tr.OtherReading})
		return onECS{tr, cluster, cluster.CreateService(ecsemu.ServiceConfig{StartUp: 10 * time.Second, NoAgent: tr.dice.chance(0.3)}, tr.program)}
	case "asg":
		service := asgemu.New(tr.cloud, asgemu.Config{})
		return onASG{tr, service, service.Create("workers", asgemu.GroupConfig{
			MachineConfig: asgemu.MachineConfig{Boot: 10 * time.Second},
			Program:       tr.program,
			ProtectNew:    tr.dice.chance(0.3),
			Hooks: []asgemu.Hook{
				{Name: "holdfast", Timeout: pick(tr.dice, 40*time.Second, 40*time.Second, 40*time.Second, 5*time.Minute)},
				{Name: "holdfast-launch", Launch: true, Timeout: 5 * time.Minute},
			},
			WarmPool: pick(tr.dice, asgemu.WarmPool{}, asgemu.WarmPool{Min: 1, Prepared: tr.Machines + 1, State: types.WarmPoolStateRunning, Reuse: true}),
		})}
	}
	return &bare{trial: tr}
}

// bare is a fixed set of machines off AWS, each of which restarts the program.
type bare struct {
	*trial
	once sync.Once
}

func (b *bare) resize(machines int) {
	b.once.Do(func() {
		for i := range machines {
			b.cloud.Go(func(ctx context.Context) {
				for backoff.Sleep(ctx, time.Second) {
					<-b.cloud.Start(fmt.Sprint("machine-", i), nil, b.program).Dead()
				}
			})
		}
	})
}

func (b *bare) reclaim(string) {
	for _, m := range b.living() {
		b.referee.disturb(m.ID)
		m.Stop(30 * time.Second)
	}
}

func (*bare) replace(string)         {}
func (*bare) hooks() []asgemu.Action { return nil }
func (*bare) exposed(string) bool    { return false }
func (*bare) deploying() bool        { return false }
func (*bare) flagged() bool          { return false }

type onECS struct {
	*trial
	cluster *ecsemu.Cluster
	service *ecsemu.Service
}

func (e onECS) resize(machines int)    { e.service.SetDesired(machines) }
func (e onECS) deploying() bool        { return e.service.Deploying() }
func (e onECS) flagged() bool          { return e.service.Protected() > 0 }
func (e onECS) replace(string)         { e.service.Deploy(e.program) }
func (e onECS) reclaim(machine string) { e.cluster.Reclaim(machine) }
func (onECS) hooks() []asgemu.Action   { return nil }

func (e onECS) exposed(machine string) bool {
	task := e.cluster.Task(machine)
	return task.State == ecsemu.Running && !task.Protected
}

type onASG struct {
	*trial
	service *asgemu.Service
	group   *asgemu.Group
}

func (a onASG) resize(machines int)    { a.group.SetDesired(machines) }
func (a onASG) reclaim(machine string) { a.service.Instance(machine).Interrupt(asgemu.SpotNotice) }
func (a onASG) deploying() bool        { return a.group.Deploying() }
func (a onASG) hooks() []asgemu.Action { return a.group.Actions() }

func (a onASG) replace(machine string) {
	i := a.service.Instance(machine)
	pick(a.dice, func() { a.group.Deploy(a.program) }, i.Terminate, i.Terminate)()
}

func (a onASG) exposed(machine string) bool {
	i := a.service.Instance(machine).Snapshot()
	return i.State == types.LifecycleStateInService && !i.Protected
}

func (a onASG) flagged() bool {
	return slices.ContainsFunc(a.group.Instances(), func(i asgemu.Snapshot) bool {
		return i.State == types.LifecycleStateInService && i.Protected
	})
}
