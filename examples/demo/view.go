package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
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
	for _, g := range []*asgemu.Group{s.plain, s.hooked, s.render} {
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
	films := s.films.Fates() // the last is the newest copy
	fates := append(s.queue.Fates(), films[len(films)-1])
	names := map[string]string{}
	for _, m := range s.machines() {
		names[m.id] = m.name
	}
	for _, fate := range fates {
		j := job{name: fate.Body, state: "waiting"}
		for i, run := range s.runsOf(fate.Body) {
			end, on := run.End, " on "+names[run.Machine]
			switch {
			case end.IsZero() && run.From > 0:
				end, j.state = time.Now(), fmt.Sprintf("resumed%s from %v", on, run.From)
			case end.IsZero():
				end, j.state = time.Now(), "running"+when(i > 0, " again")+on
			case run.Moved:
				j.state = "moving, with its checkpoint"
			case !run.Finished:
				j.state = "KILLED" + on
			case fate.State == sqsemu.Deleted:
				j.state = "finished" + on + " and deleted"
			default:
				j.state = "finished" + on
			}
			j.progress = min(1, float64(run.From+end.Sub(run.Start))/float64(run.Length))
		}
		all = append(all, j)
	}
	return append(all, s.shop.view())
}

func (s *scenario) runsOf(job string) []ledger.Run {
	return slices.DeleteFunc(s.ledger.Runs(), func(r ledger.Run) bool { return r.Job != job })
}
