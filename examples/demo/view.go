package main

import (
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/testground/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/testground/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/testground/emulator/sqsemu"
)

// machine and job are what the emulator knows at one moment, in words.
type (
	machine struct {
		id, name, state string
		protected       bool
	}
	job struct {
		name, state string
		progress    float64
	}
)

const gone = "gone"

func (s *scenario) machines() (all []machine) {
	for i, t := range s.service.Tasks() {
		state := map[ecsemu.State]string{ecsemu.Pending: "starting", ecsemu.Running: "running", ecsemu.Stopping: "stopping", ecsemu.Stopped: gone}[t.State]
		all = append(all, machine{t.ID, fmt.Sprint("ecs-", i+1), state, t.Protected && state != gone})
	}
	for _, g := range []*asgemu.Group{s.plain, s.hooked} {
		for n, i := range g.Instances() {
			state := instanceState(i.State)
			all = append(all, machine{i.ID, fmt.Sprint(g.Name, "-", n+1), state, i.Protected && state != gone})
		}
	}
	return all
}

func instanceState(state types.LifecycleState) string {
	switch state {
	case types.LifecycleStateInService:
		return "running"
	case types.LifecycleStateTerminatingWait:
		return "draining under its hook"
	case types.LifecycleStateTerminating, types.LifecycleStateTerminatingProceed:
		return "stopping"
	case types.LifecycleStateTerminated:
		return gone
	}
	return "starting"
}

func (s *scenario) jobs() (all []job) {
	fates, runs := s.queue.Fates(), s.ledger.Runs()
	names := map[string]string{}
	for _, m := range s.machines() {
		names[m.id] = m.name
	}
	for _, fate := range fates {
		j, again := job{name: fate.Body, state: "waiting"}, ""
		for _, run := range runs {
			if run.Job != fate.ID {
				continue
			}
			end, on := run.End, " on "+names[run.Machine]
			switch {
			case end.IsZero():
				end, j.state = time.Now(), "running"+again+on
			case !run.Finished:
				j.state = "KILLED" + on
			case fate.State == sqsemu.Deleted:
				j.state = "finished" + on + " and deleted"
			default:
				j.state = "finished" + on
			}
			j.progress, again = min(1, float64(end.Sub(run.Start))/float64(run.Length)), " again"
		}
		all = append(all, j)
	}
	return all
}
