package fleet_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// rig is a fleet of two real workers, one of which runs a job of half an hour.
type rig struct {
	platform interface {
		SetDesired(int)
		Deploy(emulator.Program)
	}
	program emulator.Program
	status  func() fleet.Status
	busy    string // the id of the machine with the job
}

func onEachPlatform(t *testing.T, test func(*testing.T, *rig)) {
	for _, name := range []string{"ECS", "ASG", "ASG with an unchanged template"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newRig(t, name)) })
		})
	}
}

func newRig(t *testing.T, platform string) *rig {
	cloud := emulator.New()
	t.Cleanup(cloud.Close)
	queues, log, r := sqsemu.New(cloud), slog.New(slog.DiscardHandler), &rig{}
	var started sync.WaitGroup
	started.Add(1)
	r.program = func(ctx context.Context, p *emulator.Process) error {
		guard, err := protect.Detect(ctx, p.Config(), protect.Config{Logger: log})
		if err != nil {
			return err
		}
		defer guard.Close()
		w, err := worker.New(queues.Client(p), func(ctx context.Context, _ *worker.Message) error {
			r.busy = p.ID
			started.Done()
			select {
			case <-time.After(30 * time.Minute):
			case <-ctx.Done():
			}
			return nil
		}, worker.Config{Queue: "jobs", Concurrency: 1, Protector: guard, Logger: log})
		if err != nil {
			return err
		}
		return w.Run(ctx)
	}
	queue := queues.Create("jobs", sqsemu.QueueConfig{})
	ref := fleet.Ref{Group: "workers"}
	if platform == "ECS" {
		ref = fleet.Ref{Cluster: "default", Service: "worker"}
		r.platform = ecsemu.New(cloud, ecsemu.Options{}).CreateService(ecsemu.ServiceConfig{}, r.program)
	} else {
		r.platform = asgemu.New(cloud, asgemu.Config{}).Create("workers", asgemu.GroupConfig{
			Program: r.program, Max: 10,
			Refresh: asgemu.RefreshConfig{MinHealthy: 100, MaxHealthy: 200, SameTemplate: platform != "ASG"},
		})
	}
	r.status = func() fleet.Status {
		status, err := fleet.New(cloud.Config(), ref).Status(t.Context())
		require.NoError(t, err)
		return status
	}
	r.platform.SetDesired(2)
	time.Sleep(5 * time.Minute)
	queue.Send("a long job")
	started.Wait()
	return r
}

func ids(machines []fleet.Machine) (ids []string) {
	for _, m := range machines {
		ids = append(ids, m.ID)
	}
	return ids
}

func TestASteadyFleetWaitsForNothing(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, r *rig) {
		status := r.status()
		require.Len(t, status.Machines, 2)
		for _, m := range status.Machines {
			assert.Equal(t, m.ID == r.busy, m.Protected)
			assert.Regexp(t, `^workers?:1$`, m.Release)
		}
		assert.Zero(t, status.DeployingSince)
		assert.Empty(t, status.DeploymentWaitsFor())
		assert.Empty(t, status.ScaleInWaitsFor())
	})
}

func TestADeploymentWaitsForTheMachineWithTheLongJob(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, r *rig) {
		start := time.Now()
		r.platform.Deploy(r.program)
		time.Sleep(15 * time.Minute)
		status := r.status()
		assert.WithinDuration(t, start, status.DeployingSince, time.Second)
		assert.Equal(t, []string{r.busy}, ids(status.DeploymentWaitsFor()))
		assert.Empty(t, status.ScaleInWaitsFor())
		for _, m := range status.Machines {
			assert.Equal(t, m.ID == r.busy, m.Old)
		}

		time.Sleep(30 * time.Minute)
		assert.Zero(t, r.status().DeployingSince)
	})
}

func TestAScaleInWaitsForTheMachineWithTheLongJob(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, r *rig) {
		r.platform.SetDesired(0)
		time.Sleep(5 * time.Minute)
		assert.Equal(t, []string{r.busy}, ids(r.status().ScaleInWaitsFor()))
	})
}
