package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/testground/emulator"
	"github.com/holdfast/holdfast/internal/testground/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/testground/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/testground/emulator/ledger"
	"github.com/holdfast/holdfast/internal/testground/emulator/sqsemu"
	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

// Minutes are shrunk to seconds, in about their usual proportions.
const (
	jobs      = 5 // one for each machine
	jobLength = 8 * time.Second
	lease     = 2 * time.Second
	grace     = time.Second
	tick      = 200 * time.Millisecond // of the schedulers and the screen
	timeLimit = 27 * time.Second
)

// scenario is three small fleets on one queue.
type scenario struct {
	unprotected bool
	sqs         *sqsemu.Service
	cluster     *ecsemu.Cluster
	autoScaling *asgemu.Service
	ledger      ledger.Ledger

	queue         *sqsemu.Queue
	service       *ecsemu.Service
	plain, hooked *asgemu.Group
}

func newScenario(cloud *emulator.Cloud, unprotected bool) *scenario {
	return &scenario{
		unprotected: unprotected, sqs: sqsemu.New(cloud),
		cluster: ecsemu.New(cloud, ecsemu.Options{Interval: tick}), autoScaling: asgemu.New(cloud, asgemu.Config{}),
	}
}

// program is what every machine runs: the common case, on a faster clock.
func (s *scenario) program(ctx context.Context, p *emulator.Process) error {
	awsCfg, silent := p.Config(), slog.New(slog.DiscardHandler)
	cfg := worker.Config{Queue: "jobs", MinLease: lease, ShutdownGrace: grace, Logger: silent}
	if !s.unprotected {
		guard, err := protect.Detect(ctx, awsCfg, protect.Config{Linger: time.Second, Logger: silent})
		if err != nil {
			return err
		}
		defer guard.Close()
		cfg.Protector = guard
	}
	w, err := worker.New(sqs.NewFromConfig(awsCfg), func(ctx context.Context, m *worker.Message) error {
		return s.ledger.Work(ctx, p, m.ID, jobLength)
	}, cfg)
	if err != nil {
		return err
	}
	return lifecycle.Run(ctx, awsCfg, lifecycle.Config{PollInterval: time.Second, Logger: silent}, w)
}

// play runs the story, and returns an error if a promise broke.
func (s *scenario) play(out *screen) error {
	limit := time.Now().Add(timeLimit)
	until := func(done func() bool) bool {
		for ; time.Now().Before(limit); time.Sleep(tick) {
			finished := done()
			out.show(s.machines(), s.jobs())
			if finished {
				return true
			}
		}
		return false
	}

	s.launch()
	out.say("%d jobs of %v, on leases of %v, for two ECS tasks and three instances.", jobs, jobLength, lease)
	if !until(func() bool {
		runs := s.ledger.Runs()
		return len(runs) == jobs && time.Since(runs[jobs-1].Start) > jobLength/4
	}) {
		return errors.New("the workers did not take their jobs")
	}

	out.say("Mid-job, the ECS service and the plain group scale in from 2 to 1.")
	out.say("The instance with a termination hook is terminated.")
	s.service.SetDesired(1)
	s.plain.SetDesired(1)
	s.autoScaling.Instance(s.hooked.Instances()[0].ID).Terminate()
	s.hooked.SetDesired(0)

	settled := until(func() bool {
		left := slices.DeleteFunc(s.machines(), func(m machine) bool { return m.state == gone })
		return s.queue.Depth().Unsettled() == 0 && len(left) == 2 && !left[0].protected && !left[1].protected
	})
	return s.judge(out, settled)
}

func (s *scenario) launch() {
	s.queue = s.sqs.Create("jobs", sqsemu.QueueConfig{Visibility: lease})
	for i := range jobs {
		s.queue.Send(fmt.Sprint("job-", i+1))
	}
	s.service = s.cluster.CreateService(ecsemu.ServiceConfig{Desired: 2, StopTimeout: 2 * grace}, s.program)
	group := asgemu.GroupConfig{Program: s.program, Desired: 2, Tick: tick, Step: tick, MachineConfig: asgemu.MachineConfig{StopTimeout: 2 * grace}}
	s.plain = s.autoScaling.Create("plain", group)
	group.Desired, group.Hooks = 1, []asgemu.Hook{{Name: "holdfast", Timeout: 30 * time.Second}}
	s.hooked = s.autoScaling.Create("hooked", group)
}

// judge goes by the emulator's records alone.
func (s *scenario) judge(out *screen, settled bool) error {
	t := s.ledger.Tally(s.queue)
	out.finish("The emulator's count: %d finished, %d killed, %d repeated, %d lost.", t.Finished, t.Killed, t.Repeated, t.Lost)
	hooks := s.hooked.Actions()
	switch {
	case t.Killed > 0 && s.unprotected:
		return errors.New("without the guard, scale-in killed jobs")
	case t != ledger.Tally{Finished: jobs}:
		return errors.New("a promise broke: every job should finish, once")
	case len(hooks) != 1 || hooks[0].Result != asgemu.Continue || hooks[0].TimedOut:
		return errors.New("a promise broke: the termination hook was not answered")
	case !settled:
		return errors.New("a promise broke: the fleets did not shrink and let go of their protection")
	}
	return nil
}
