package protect_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/protect"
)

const (
	workers = 10
	startUp = time.Minute
	// surveyed is when every machine of a small fleet has seen a change.
	surveyed = 75 * time.Second
	// settling leaves every worker with jobs that have only just begun, which is the worst case.
	settling = startUp + 2*time.Minute
)

// busyFleet is a service or a group.
type busyFleet interface {
	SetDesired(int)
	AddZone()
	Running() int
	Deploy(emulator.Program)
	Deploying() bool
}

func (w *world) busyService(opts ecsemu.Options, cfg ecsemu.ServiceConfig) *ecsemu.Service {
	slow(w.t)
	cfg.Desired, cfg.StartUp = workers, startUp
	w.backlog(300 * w.concurrency)
	service := ecsemu.New(w.Cloud, opts).CreateService(cfg, w.work)
	pass(settling)
	return service
}

func (w *world) busyGroup(refresh asgemu.RefreshConfig) *asgemu.Group {
	slow(w.t)
	w.backlog(300 * w.concurrency)
	group := asgemu.New(w.Cloud, asgemu.Config{TakeAfter: 30 * time.Second}).Create("workers", asgemu.GroupConfig{
		Desired: workers, Program: w.work, MachineConfig: asgemu.MachineConfig{Boot: startUp}, Refresh: refresh,
		Hooks: []asgemu.Hook{{Name: "holdfast", Timeout: 10 * time.Minute}},
	})
	pass(settling)
	return group
}

// deploy runs a deployment to its end, and logs its length and its cost.
func (w *world) deploy(f busyFleet, limit time.Duration) {
	w.t.Helper()
	start := time.Now()
	f.Deploy(w.work)
	took := w.await(limit, func() bool { return !f.Deploying() })
	w.t.Logf("took %v, at %.0f%% of the usual throughput", took, 100*w.busy(start, workers*w.concurrency))
	w.requireNoHarm()
}

func (w *world) yielding() (n int) {
	for _, g := range w.guards.Range {
		if g.(*protect.Guard).Status().Yielding {
			n++
		}
	}
	return n
}

func atEachConcurrency(t *testing.T, name string, f func(t *testing.T, w *world)) {
	for _, concurrency := range []int{1, 8} {
		scenario(t, fmt.Sprintf("%s, concurrency %d", name, concurrency), func(t *testing.T, w *world) {
			w.concurrency = concurrency
			f(t, w)
		})
	}
}

func TestRollingDeploymentEndsWithin40Minutes(t *testing.T) {
	for name, reading := range readings {
		atEachConcurrency(t, name, func(t *testing.T, w *world) {
			onlyIfThorough(t, w.concurrency > 1 || name != "per service" && name != harshest)
			w.deploy(w.busyService(reading, ecsemu.ServiceConfig{}), 40*time.Minute)
			pass(time.Minute)
			assert.Greater(t, w.busy(time.Now().Add(-time.Second), workers*w.concurrency), 0.95, "the new tasks work")
		})
	}
}

func TestBlueGreenDeploymentEndsWithItsBake(t *testing.T) {
	for _, name := range []string{"per service", "per deployment", harshest} {
		atEachConcurrency(t, name, func(t *testing.T, w *world) {
			onlyIfThorough(t, true)
			w.deploy(w.busyService(readings[name], ecsemu.ServiceConfig{Strategy: blueGreen, Bake: time.Hour}), 65*time.Minute)
		})
	}
}

func TestDeploymentWithoutSpareRoomGoesOneTaskAtATime(t *testing.T) {
	for name, least := range map[string]float64{"per service": 0.85, "per deployment": 0.85, harshest: 0.4} {
		atEachConcurrency(t, name, func(t *testing.T, w *world) {
			onlyIfThorough(t, w.concurrency > 1 || name != "per service")
			service := w.busyService(readings[name], ecsemu.ServiceConfig{MinPercent: 90, MaxPercent: 100})
			start := time.Now()
			w.deploy(service, 6*time.Hour)
			assert.Greater(t, w.busy(start, workers*w.concurrency), least)
		})
	}
}

func TestDeploymentEndsInTimeThoughTheDesiredCountMoves(t *testing.T) {
	for name, desired := range map[string]int{"down": 3, "up": 30} {
		scenario(t, name, func(t *testing.T, w *world) {
			onlyIfThorough(t, desired > workers)
			w.concurrency = 8
			service := w.busyService(ecsemu.Options{}, ecsemu.ServiceConfig{})
			if desired < workers {
				service.SetDesired(desired)
			}
			time.AfterFunc(12*time.Minute, func() { service.SetDesired(desired) })
			w.deploy(service, 40*time.Minute)
		})
	}
}

func TestDeploymentEndsForARoleThatMayNotReadTheService(t *testing.T) {
	atEachConcurrency(t, "ECS", func(t *testing.T, w *world) {
		onlyIfThorough(t, w.concurrency > 1)
		w.Deny("ecs:DescribeTasks", "ecs:DescribeServices")
		w.deploy(w.busyService(ecsemu.Options{}, ecsemu.ServiceConfig{}), 95*time.Minute)
		assert.Contains(t, w.logged(), "allow ecs:DescribeTasks")
	})
}

func TestInstanceRefreshEnds(t *testing.T) {
	for name, tc := range map[string]struct {
		asgemu.RefreshConfig
		limit time.Duration
	}{
		"Wait at 100-200":                  {asgemu.RefreshConfig{MinHealthy: 100, MaxHealthy: 200, Warmup: 5 * time.Minute}, 40 * time.Minute},
		"Wait at 100-200, launching ahead": {asgemu.RefreshConfig{MinHealthy: 100, MaxHealthy: 200, LaunchAhead: true, SameTemplate: true}, 40 * time.Minute},
		"Wait at 90-100":                   {asgemu.RefreshConfig{}, 6 * time.Hour},
		"Refresh at 100-200":               {asgemu.RefreshConfig{MinHealthy: 100, MaxHealthy: 200, Protected: types.ScaleInProtectedInstancesRefresh}, 40 * time.Minute},
	} {
		atEachConcurrency(t, name, func(t *testing.T, w *world) {
			onlyIfThorough(t, w.concurrency > 1 || name != "Wait at 100-200")
			group := w.busyGroup(tc.RefreshConfig)
			w.deploy(group, tc.limit)
			assert.Equal(t, types.InstanceRefreshStatusSuccessful, group.Refreshes()[0].Status)
		})
	}
}

func TestScaleInTakesOnlyTheSurplus(t *testing.T) {
	fleets := map[string]func(*world) busyFleet{
		"ASG": func(w *world) busyFleet { return w.busyGroup(asgemu.RefreshConfig{}) },
	}
	for _, name := range []string{"per service", "per deployment, renewals too"} {
		fleets[name] = func(w *world) busyFleet { return w.busyService(readings[name], ecsemu.ServiceConfig{}) }
	}
	for name, start := range fleets {
		atEachConcurrency(t, name, func(t *testing.T, w *world) {
			onlyIfThorough(t, w.concurrency > 1)
			f := start(w)
			f.SetDesired(5)
			pass(surveyed)
			assert.Equal(t, 5, w.yielding())
			t.Logf("took %v", surveyed+w.await(40*time.Minute-surveyed, func() bool { return f.Running() == 5 }))
			w.requireNoHarm()
		})
	}
}

func TestScaleInEndsForARoleThatMayNotReadTheGroup(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.Deny("autoscaling:DescribeAutoScalingGroups")
		w.backlog(20)
		_, _, group := w.instance(asgemu.GroupConfig{}, w.work)
		pass(time.Minute)
		group.SetDesired(0)
		t.Logf("took %v", w.await(95*time.Minute, func() bool { return group.Running() == 0 }))
		assert.Contains(t, w.logged(), "allow autoscaling:DescribeAutoScalingGroups")
		w.requireNoHarm()
	})
}

func TestRaisingTheDesiredCountCallsAYieldOff(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.concurrency = 8
		service := w.busyService(ecsemu.Options{}, ecsemu.ServiceConfig{})
		service.SetDesired(7)
		pass(surveyed)
		require.Equal(t, 3, w.yielding())
		service.SetDesired(workers)
		pass(surveyed)
		assert.Zero(t, w.yielding())
	})
}

func crashAfter(d time.Duration) emulator.Program {
	return func(ctx context.Context, _ *emulator.Process) error {
		backoff.Sleep(ctx, d)
		return errors.New("a broken release")
	}
}

func TestOldWorkersKeepWorkingWhileAReleaseCrashLoops(t *testing.T) {
	check := func(t *testing.T, w *world, f busyFleet, life time.Duration, least float64) {
		start := time.Now()
		f.Deploy(crashAfter(life))
		pass(time.Hour) // when an instance refresh gives up
		kept := w.busy(start, workers*w.concurrency)
		t.Logf("kept %.1f%% of the throughput", 100*kept)
		assert.GreaterOrEqual(t, kept, least)
		if *thorough {
			w.deploy(f, 40*time.Minute) // the fix does not wait for anyone's rest
		}
	}
	for _, life := range []time.Duration{0, 30 * time.Second} {
		for name, tc := range map[string]struct {
			ecsemu.Options
			ecsemu.ServiceConfig
		}{
			"rolling":              {},
			"blue-green":           {ServiceConfig: ecsemu.ServiceConfig{Strategy: blueGreen, Bake: time.Minute}},
			"the harshest refusal": {Options: readings[harshest]},
		} {
			atEachConcurrency(t, fmt.Sprintf("ECS, %s, crash after %v", name, life), func(t *testing.T, w *world) {
				onlyIfThorough(t, life == 0 || name != "rolling" || w.concurrency > 1)
				check(t, w, w.busyService(tc.Options, tc.ServiceConfig), life, 0.8)
			})
		}
	}
	// Instances stay in service while their program crashes, so only a yield shows it.
	// The old ones must wait out the warm-up to be sure, so a long one costs more.
	for warmUp, least := range map[time.Duration]float64{2 * time.Minute: 0.8, 5 * time.Minute: 0.75} {
		atEachConcurrency(t, fmt.Sprint("ASG, a warm-up of ", warmUp), func(t *testing.T, w *world) {
			onlyIfThorough(t, true)
			group := w.busyGroup(asgemu.RefreshConfig{MinHealthy: 100, MaxHealthy: 200, Warmup: warmUp, CheckProgram: true})
			check(t, w, group, time.Minute, least)
		})
	}
}

func TestWithNothingToYieldToABusyFleetLosesLittle(t *testing.T) {
	atEachConcurrency(t, "for a day", func(t *testing.T, w *world) {
		slow(t)
		size := 1
		if onlyIfThorough(t, w.concurrency > 1); *thorough {
			size = 2 * workers // enough for the mean to be steady
		}
		w.backlog(100 * size * w.concurrency)
		ecsemu.New(w.Cloud, ecsemu.Options{}).CreateService(ecsemu.ServiceConfig{Desired: size}, w.work)
		start := time.Now()
		pass(24 * time.Hour)
		lost := 1 - w.busy(start, size*w.concurrency)
		t.Logf("lost %.2f%%", 100*lost)
		assert.Less(t, lost, 0.03)
		assert.Contains(t, w.logged(), "max hold")
		w.requireNoHarm()
	})
}

// rates returns the calls a second to each throttled action while d passes.
func (w *world) rates(d time.Duration) map[string]float64 {
	before := w.Calls()
	pass(d)
	after, rates := w.Calls(), map[string]float64{}
	for _, action := range []string{ecsProtection, ecsReadProtection, "ecs:DescribeServices", "ecs:DescribeTasks", "ecs:ListTasks"} {
		rates[action] = math.Round(10*float64(after[action]-before[action])/d.Seconds()) / 10
	}
	return rates
}

func TestAThousandWorkersUseUnderHalfOfEachRateLimit(t *testing.T) {
	const size = 1000
	start := func(t *testing.T, w *world, program emulator.Program) *ecsemu.Service {
		onlyIfThorough(t, true)
		w.cfg.Logger = slog.New(slog.DiscardHandler)
		return ecsemu.New(w.Cloud, ecsemu.Options{}).CreateService(ecsemu.ServiceConfig{Desired: size, StartUp: startUp}, program)
	}
	measure := func(t *testing.T, w *world, phase string) {
		r := w.rates(5 * time.Minute)
		t.Logf("%s: calls a second: %v", phase, r)
		assert.Less(t, r[ecsProtection]+r[ecsReadProtection], 40.0)
		assert.Less(t, r["ecs:DescribeServices"], 10.0)
		assert.Less(t, r["ecs:DescribeTasks"]+r["ecs:ListTasks"], 10.0)
	}

	scenario(t, "long jobs", func(t *testing.T, w *world) {
		service := start(t, w, w.work)
		w.backlog(8 * size)
		pass(5 * time.Minute)
		measure(t, w, "steady")

		service.Deploy(w.work)
		pass(5 * time.Minute)
		measure(t, w, "deploying")
		t.Logf("the deployment took %v", 10*time.Minute+w.await(30*time.Minute, func() bool { return !service.Deploying() }))

		service.SetDesired(size / 2)
		measure(t, w, "scaling in")
		t.Logf("the scale-in took %v", 5*time.Minute+w.await(35*time.Minute, func() bool { return service.Running() == size/2 }))
		w.requireNoHarm()
	})
	// The worst trickle brings each worker a job just after its protection has cleared.
	for _, gap := range []time.Duration{32 * time.Second, 52 * time.Second} {
		scenario(t, fmt.Sprint("a short job for each worker every ", gap), func(t *testing.T, w *world) {
			start(t, w, func(ctx context.Context, p *emulator.Process) error {
				guard, err := protect.Detect(ctx, p.Config(), w.cfg)
				if err != nil {
					return err
				}
				defer guard.Close()
				for wait := rand.N(gap); backoff.Sleep(ctx, wait); wait = gap {
					if release, err := guard.Acquire(ctx, time.Time{}); err == nil {
						release()
					}
				}
				return nil
			})
			pass(7 * time.Minute)
			measure(t, w, "steady")
		})
	}
}
