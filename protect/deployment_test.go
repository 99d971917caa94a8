package protect_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	ecstypes "github.com/aws/aws-sdk-go-v2/service/ecs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/protect"
)

const (
	blueGreen = ecstypes.DeploymentStrategyBlueGreen
	linear    = ecstypes.DeploymentStrategyLinear
	canary    = ecstypes.DeploymentStrategyCanary
)

// startedOn counts the jobs that a machine has started since a time.
func (w *world) startedOn(id string, since time.Time) (n int) {
	for _, run := range w.ledger.Runs() {
		if run.Machine == id && !run.Start.Before(since) {
			n++
		}
	}
	return n
}

// trickle sends a job of the given length at each interval, for d.
func (w *world) trickle(d, interval, length time.Duration) {
	for range d / interval {
		w.send(length)
		pass(interval)
	}
}

func TestAnOldTaskStaysFreeThroughABakeAndWorksAgainAfterARollback(t *testing.T) {
	for _, strategy := range []ecstypes.DeploymentStrategy{blueGreen, linear, canary} {
		for name, before := range map[string]time.Duration{"busy": 10 * time.Minute, "idle": 0} {
			scenario(t, fmt.Sprint(strategy, ", ", name), func(t *testing.T, w *world) {
				if strategy != blueGreen || name == "idle" {
					slow(t)
				}
				w.concurrency = 4
				// The percentages apply to rolling deployments only.
				cfg := ecsemu.ServiceConfig{Strategy: strategy, Bake: 2 * time.Hour, StepBake: time.Minute, StartUp: startUp, MinPercent: 50, MaxPercent: 100}
				_, service := w.task(ecsemu.Options{}, cfg, w.work)
				pass(5 * time.Minute)
				w.trickle(before, 2*time.Minute, 3*time.Minute)
				old := service.Tasks()[0].ID

				service.Deploy(w.work)
				pass(startUp + time.Minute) // the new task has been healthy for 20 s
				fullStrength := time.Now()
				w.trickle(116*time.Minute, 2*time.Minute, 3*time.Minute)
				assert.Zero(t, w.startedOn(old, fullStrength))
				assert.False(t, service.Tasks()[0].Protected)

				service.RollBack()
				const settled = surveyed + 20*time.Second // or the new task's last poll could take the only job
				pass(settled)
				w.send(time.Minute)
				took := settled + w.await(5*time.Minute-settled, func() bool { return w.startedOn(old, fullStrength) > 0 })
				t.Logf("worked again within %v of the rollback", took)
				w.await(5*time.Minute, func() bool { return !service.Deploying() })
				w.requireNoHarm()
			})
		}
	}
}

func TestAnOldTaskWorksAgainWhenTheNewOnesCrashDuringABake(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		m, service := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{Strategy: blueGreen, Bake: 2 * time.Hour}, idle)
		g := w.guard(m)
		new(stream).offer(w, g, time.Minute, time.Minute)
		broken, crash := context.WithTimeout(t.Context(), 30*time.Minute)
		defer crash()
		service.Deploy(func(ctx context.Context, _ *emulator.Process) error {
			select {
			case <-ctx.Done():
			case <-broken.Done():
			}
			return nil
		})
		pass(29 * time.Minute)
		require.True(t, g.Status().Yielding)
		pass(time.Minute + surveyed)
		assert.False(t, g.Status().Yielding)
	})
}

func TestAnOldTaskStaysFreeOnceECSCallsTheDeploymentComplete(t *testing.T) {
	for _, unlisted := range []bool{false, true} {
		scenario(t, fmt.Sprint("unlisted: ", unlisted), func(t *testing.T, w *world) {
			m, service := w.task(ecsemu.Options{UnlistDeferred: unlisted}, ecsemu.ServiceConfig{DeferredCleanup: 30 * time.Minute}, w.work)
			w.backlog(20)
			pass(time.Minute)
			service.Deploy(w.work)
			pass(surveyed)
			assert.False(t, service.Deploying())
			completed := time.Now()
			w.await(time.Hour, func() bool { return service.Running() == 1 })
			assert.Zero(t, w.startedOn(m.ID, completed))
			w.requireNoHarm()
		})
	}
}

// hold is the program of a machine that is busy until its guard yields, and then for ten minutes more.
func (w *world) hold(ctx context.Context, p *emulator.Process) error {
	guard, err := protect.Detect(ctx, p.Config(), w.cfg)
	if err != nil {
		return err
	}
	defer guard.Close()
	w.guards.Store(p.ID, guard)
	for guard.Ready(ctx) == nil {
		release, err := guard.Acquire(ctx, time.Time{})
		if err != nil {
			break
		}
		time.AfterFunc(10*time.Minute, release)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Minute):
		}
	}
	return nil
}

func TestOnlyAMachineInTheFullestZoneYieldsToRebalancing(t *testing.T) {
	// Three machines in two zones, of which the oldest is replaced. The lowest id is then in the emptier zone.
	check := func(t *testing.T, w *world, f busyFleet, zones func() map[string]int) {
		pass(3 * time.Minute)
		f.AddZone()
		pass(3 * time.Minute)
		require.Equal(t, 4, f.Running())
		var yielding []int
		for id, zone := range zones() {
			if g, _ := w.guards.Load(id); g.(*protect.Guard).Status().Yielding && zone != 2 { // which may be refused
				yielding = append(yielding, zone)
			}
		}
		assert.Equal(t, []int{0}, yielding)
		w.await(12*time.Minute, func() bool { return f.Running() == 3 })
	}
	scenario(t, "ECS", func(t *testing.T, w *world) {
		cluster := ecsemu.New(w.Cloud, ecsemu.Options{})
		service := cluster.CreateService(ecsemu.ServiceConfig{Desired: 3, Zones: 2}, w.hold)
		pass(time.Minute)
		cluster.Kill(service.Tasks()[0].ID)
		check(t, w, service, func() map[string]int {
			zones := map[string]int{}
			for _, task := range service.LiveTasks() {
				zones[task.ID] = task.Zone
			}
			return zones
		})
	})
	scenario(t, "ASG", func(t *testing.T, w *world) {
		autoScaling := asgemu.New(w.Cloud, asgemu.Config{})
		group := autoScaling.Create("workers", asgemu.GroupConfig{Desired: 3, Zones: 2, Program: w.hold})
		pass(time.Minute)
		autoScaling.Instance(group.Instances()[0].ID).Terminate()
		check(t, w, group, func() map[string]int {
			zones := map[string]int{}
			for _, i := range group.LiveInstances() {
				zones[i.ID] = i.Zone
			}
			return zones
		})
	})
}

func TestAnOldInstanceFromTheWarmPoolYieldsToARefresh(t *testing.T) {
	for name, refresh := range map[string]asgemu.RefreshConfig{
		"with no DesiredConfiguration":   {NoDesiredConfiguration: true},
		"that keeps the launch template": {SameTemplate: true},
	} {
		scenario(t, name, func(t *testing.T, w *world) {
			refresh.MinHealthy, refresh.MaxHealthy = 100, 200
			_, _, group := w.instance(asgemu.GroupConfig{WarmPool: asgemu.WarmPool{Min: 1}, Refresh: refresh}, w.hold)
			pass(3 * time.Minute)
			group.Deploy(w.hold)
			pass(time.Minute)
			group.SetDesired(2)
			t.Logf("took %v", w.await(30*time.Minute, func() bool { return !group.Deploying() }))
			assert.EqualValues(t, "Successful", group.Refreshes()[0].Status)
		})
	}
}

// A message must not spend its receives on one idle old task after another, each refused and then stopped.
func TestRefusalsAmongIdleOldTasksHarmNoJob(t *testing.T) {
	for name, cfg := range map[string]ecsemu.ServiceConfig{
		"rolling 100-200":  {},
		"rolling 90-100":   {MinPercent: 90, MaxPercent: 100},
		"deferred cleanup": {DeferredCleanup: 10 * time.Minute},
		"blue-green":       {Strategy: blueGreen, Bake: time.Hour},
	} {
		scenario(t, name, func(t *testing.T, w *world) {
			slow(t)
			onlyIfThorough(t, name != "rolling 90-100")
			cfg.Desired, cfg.StartUp = workers, startUp
			service := ecsemu.New(w.Cloud, readings[harshest]).CreateService(cfg, w.work)
			w.send(90 * time.Minute)
			pass(settling)
			service.Deploy(w.work)
			w.trickle(20*time.Minute, 5*time.Minute, 5*time.Minute)
			w.await(3*time.Hour, func() bool { return !service.Deploying() && w.queue.Depth().Unsettled() == 0 })
			w.requireNoHarm()
		})
	}
}
