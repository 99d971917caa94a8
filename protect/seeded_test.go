package protect_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
)

// seededSize is the smallest fleet that can be replaced a quarter at a time, and rebalanced.
const seededSize = 4

// onSeeds runs a scenario on ten seeds with -thorough, and otherwise on one.
func onSeeds(t *testing.T, name string, f func(t *testing.T, w *world, dice *rand.Rand)) {
	slow(t)
	for seed := range uint64(10) {
		if seed == uint64(len(name))%10 || *thorough {
			scenario(t, fmt.Sprint(name, "/seed ", seed), func(t *testing.T, w *world) {
				dice := rand.New(rand.NewPCG(seed, uint64(len(name))))
				w.concurrency = 1 + dice.IntN(4)
				w.jobTimeout = []time.Duration{0, 20 * time.Minute}[dice.IntN(2)]
				f(t, w, dice)
			})
		}
	}
}

// deployUnderLoad sends jobs of up to 15 minutes at random times, at anything from a fifth of the fleet's
// capacity to more than all of it. Meanwhile it adds a zone, deploys, and changes the desired count.
func (w *world) deployUnderLoad(dice *rand.Rand, f busyFleet, during func(), oldLeft func() bool) {
	const longest = 15 * time.Minute
	gap := float64(longest/2) / float64(seededSize*w.concurrency) / (0.2 + dice.Float64())
	arrivals := rand.New(rand.NewPCG(dice.Uint64(), 0))
	sending, stop := context.WithCancel(w.t.Context())
	defer stop()
	go func() {
		for backoff.Sleep(sending, time.Duration(gap*arrivals.ExpFloat64())) {
			w.send(time.Second + time.Duration(arrivals.Int64N(int64(longest))))
		}
	}()
	upTo := func(d time.Duration) { pass(time.Duration(dice.Int64N(int64(d)))) }

	pass(settling)
	f.AddZone()
	upTo(20 * time.Minute)
	f.Deploy(w.work)
	upTo(10 * time.Minute)
	f.SetDesired(seededSize + dice.IntN(3)*2 - 1)
	during()
	w.await(2*time.Hour, func() bool { return !f.Deploying() && !oldLeft() })
	stop()
	w.await(3*time.Hour, func() bool { return w.queue.Depth().Unsettled() == 0 })
	w.requireNoHarm()
}

func TestEveryECSDeploymentEndsAndHarmsNoJobUnderEveryReading(t *testing.T) {
	const bake = 20 * time.Minute
	for strategy, cfg := range map[string]ecsemu.ServiceConfig{
		"rolling 100-200":  {},
		"rolling 50-100":   {MinPercent: 50, MaxPercent: 100},
		"deferred cleanup": {DeferredCleanup: 10 * time.Minute},
		"blue-green":       {Strategy: blueGreen, Bake: bake},
		"linear":           {Strategy: linear, Bake: bake, StepBake: time.Minute},
		"canary":           {Strategy: canary, Bake: bake, StepBake: 5 * time.Minute},
		"rollback":         {Strategy: blueGreen, Bake: bake},
	} {
		for name, reading := range readings {
			if reading.RefusalUnprotects {
				continue // which would kill jobs whatever a guard did, and which no source supports
			}
			onSeeds(t, strategy+"/"+name, func(t *testing.T, w *world, dice *rand.Rand) {
				onlyIfThorough(t, name != harshest)
				cfg, reading := cfg, reading
				cfg.Desired, cfg.StartUp, cfg.Zones, reading.UnlistDeferred = seededSize, startUp, 2, dice.IntN(2) == 0
				service := ecsemu.New(w.Cloud, reading).CreateService(cfg, w.work)
				w.deployUnderLoad(dice, service, func() {
					if strategy == "rollback" {
						service.RollBack()
					}
				}, func() bool {
					tasks := service.LiveTasks()
					return tasks[0].Deployment != tasks[len(tasks)-1].Deployment
				})
			})
		}
	}
}

func TestEveryRefreshSucceedsAndHarmsNoJob(t *testing.T) {
	for name, refresh := range map[string]asgemu.RefreshConfig{
		"100-200":                 {MinHealthy: 100, MaxHealthy: 200},
		"launching ahead":         {MinHealthy: 100, MaxHealthy: 200, LaunchAhead: true},
		"90-100":                  {},
		"no DesiredConfiguration": {MinHealthy: 100, MaxHealthy: 200, NoDesiredConfiguration: true},
		"the same template":       {MinHealthy: 100, MaxHealthy: 200, SameTemplate: true},
		"Refresh":                 {MinHealthy: 100, MaxHealthy: 200, Protected: asgtypes.ScaleInProtectedInstancesRefresh},
	} {
		onSeeds(t, name, func(t *testing.T, w *world, dice *rand.Rand) {
			onlyIfThorough(t, !refresh.NoDesiredConfiguration)
			refresh.Warmup = time.Duration(dice.IntN(6)) * time.Minute
			group := asgemu.New(w.Cloud, asgemu.Config{TakeAfter: 30 * time.Second, DecisionLag: 2 * time.Second}).Create("workers", asgemu.GroupConfig{
				Desired: seededSize, Zones: 2, Program: w.work, MachineConfig: asgemu.MachineConfig{Boot: startUp}, Refresh: refresh,
				WarmPool: asgemu.WarmPool{Min: 2}, Hooks: []asgemu.Hook{{Name: "holdfast", Timeout: 10 * time.Minute}},
			})
			w.deployUnderLoad(dice, group, func() {}, func() bool { return false })
			assert.Equal(t, asgtypes.InstanceRefreshStatusSuccessful, group.Refreshes()[0].Status)
		})
	}
}
