package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

// Minutes are shrunk to seconds, in about their usual proportions.
const (
	jobs      = 5 // and the film: one for each machine, but for the film's spare
	jobLength = 8 * time.Second
	step      = time.Second // between the film's checkpoints
	lease     = 2 * time.Second
	grace     = time.Second
	tick      = 200 * time.Millisecond // of the schedulers and the screen
	timeLimit = 27 * time.Second
)

// scenario is three small fleets on a queue of jobs, one on a queue with a film, which checkpoints, and one on a shop's orders.
type scenario struct {
	unprotected bool
	sqs         *sqsemu.Service
	cluster     *ecsemu.Cluster
	autoScaling *asgemu.Service
	ledger      ledger.Ledger // names each job by its body

	shop                  shop
	queue, films          *sqsemu.Queue
	service               *ecsemu.Service
	plain, hooked, render *asgemu.Group
}

func newScenario(cloud *emulator.Cloud, unprotected bool) *scenario {
	return &scenario{
		unprotected: unprotected, sqs: sqsemu.New(cloud),
		cluster: ecsemu.New(cloud, ecsemu.Options{Interval: tick}), autoScaling: asgemu.New(cloud, asgemu.Config{}),
	}
}

func (s *scenario) workJobs(ctx context.Context, p *emulator.Process) error {
	return s.serve(ctx, p, "jobs", func(ctx context.Context, m *worker.Message) error {
		return s.ledger.Work(ctx, p, m.Body, jobLength)
	})
}

func (s *scenario) renderFilms(ctx context.Context, p *emulator.Process) error {
	return s.serve(ctx, p, "films", func(ctx context.Context, m *worker.Message) error {
		from, _ := time.ParseDuration(string(m.Checkpoint)) // 0 if there is none
		save := func(done time.Duration) error { return worker.Checkpoint(ctx, []byte(done.String())) }
		return s.ledger.Resume(ctx, p, m.Body, jobLength, ledger.Checkpoints{From: from, Every: step, Save: save})
	})
}

// serve is what every machine runs: the common case, on a faster clock.
func (s *scenario) serve(ctx context.Context, p *emulator.Process, queue string, handle worker.Handler) error {
	awsCfg, silent := p.Config(), slog.New(slog.DiscardHandler)
	cfg := worker.Config{Queue: queue, MinLease: lease, ShutdownGrace: grace, Logger: silent}
	cfg.Backoff = func(*worker.Message, error) time.Duration { return step }
	if !s.unprotected {
		guard, err := protect.Detect(ctx, awsCfg, protect.Config{Linger: time.Second, Logger: silent})
		if err != nil {
			return err
		}
		defer guard.Close()
		cfg.Protector = guard
	}
	w, err := worker.New(sqs.NewFromConfig(awsCfg), handle, cfg)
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
	out.say("%d jobs of %v, on leases of %v, for two ECS tasks and five instances. Only the film checkpoints.", jobs+1, jobLength, lease)
	out.say("A third task has %d orders to save, with a maxReceiveCount of %d. Its database is down for %v.", orders, maxReceives, outage)
	defer time.AfterFunc(outage, func() { s.shop.up.Store(true) }).Stop()
	if !until(func() bool {
		runs := s.ledger.Runs()
		return len(runs) == jobs+1 && time.Since(runs[jobs].Start) > jobLength/4
	}) {
		return errors.New("the workers did not take their jobs")
	}

	out.say("Mid-job, the ECS service and the plain group scale in from 2 to 1.")
	out.say("The instance with a termination hook is terminated, and the film's gets a Spot notice.")
	s.service.SetDesired(1)
	s.plain.SetDesired(1)
	s.autoScaling.Instance(s.hooked.Instances()[0].ID).Terminate()
	s.hooked.SetDesired(0)
	s.autoScaling.Instance(s.runsOf("film")[0].Machine).Interrupt(asgemu.SpotNotice)

	settled := until(func() bool {
		left := slices.DeleteFunc(s.machines(), func(m machine) bool { return m.state == gone })
		return s.queue.Depth().Unsettled()+s.films.Depth().Unsettled()+s.shop.queue.Depth().Unsettled() == 0 &&
			len(left) == 4 && !slices.ContainsFunc(left, func(m machine) bool { return m.protected })
	})
	return s.judge(out, settled)
}

func (s *scenario) launch() {
	s.queue = s.sqs.Create("jobs", sqsemu.QueueConfig{Visibility: lease})
	for i := range jobs {
		s.queue.Send(fmt.Sprint("job-", i+1))
	}
	s.films = s.sqs.Create("films", sqsemu.QueueConfig{Visibility: lease})
	s.films.Send("film")
	s.service = s.cluster.CreateService(ecsemu.ServiceConfig{Desired: 2, StopTimeout: 2 * grace}, s.workJobs)
	s.shop.open(s.sqs)
	s.cluster.CreateService(ecsemu.ServiceConfig{Name: "shop", Desired: 1, StopTimeout: 2 * grace}, s.saveOrders)
	group := asgemu.GroupConfig{Program: s.workJobs, Desired: 2, Tick: tick, Step: tick, MachineConfig: asgemu.MachineConfig{StopTimeout: 2 * grace}}
	s.plain = s.autoScaling.Create("plain", group)
	group.Desired, group.Hooks = 1, []asgemu.Hook{{Name: "holdfast", Timeout: 30 * time.Second}}
	s.hooked = s.autoScaling.Create("hooked", group)
	group.Program, group.Desired = s.renderFilms, 2
	s.render = s.autoScaling.Create("render", group)
}

// judge goes by the emulator's records alone.
func (s *scenario) judge(out *screen, settled bool) error {
	byBody := func(f sqsemu.Fate) string { return f.Body }
	t, film := s.ledger.TallyBy(s.queue, byBody), s.ledger.TallyBy(s.films, byBody)
	redone := ledger.Redone(s.runsOf("film"))
	out.finish("The emulator's count of the jobs: %d finished, %d killed, %d repeated, %d lost.\nAnd of the film: %d moved, %d finished, %.1f s of work done twice.",
		t.Finished, t.Killed, t.Repeated, t.Lost, film.Moved, film.Finished, redone.Seconds())
	saved, dead := s.shop.done.Load(), s.shop.queue.Depth().DeadLettered
	out.finish("And of the orders: %d tries failed in the outage, %d saved, %d dead-lettered.", s.shop.failures.Load(), saved, dead)
	hooks := s.hooked.Actions()
	switch {
	case t.Killed > 0 && s.unprotected:
		return errors.New("without the guard, scale-in killed jobs")
	case t != ledger.Tally{Finished: jobs}:
		return errors.New("a promise broke: every job should finish, once")
	case film.Moved != 1 || film.Finished != 1 || film.Lost > 0 || redone >= step:
		return errors.New("a promise broke: the film should move, and repeat no step")
	case saved != orders || dead > 0:
		return errors.New("a promise broke: the outage should cost no order")
	case len(hooks) != 1 || hooks[0].Result != asgemu.Continue || hooks[0].TimedOut:
		return errors.New("a promise broke: the termination hook was not answered")
	case !settled:
		return errors.New("a promise broke: the fleets did not shrink and let go of their protection")
	}
	return nil
}
