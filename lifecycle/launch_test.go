package lifecycle_test

import (
	"errors"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestLaunchHookIsCompletedBeforeProtectionAndWork(t *testing.T) {
	underBothReadings(t, func(w *world) {
		w.warmUp(2*time.Minute, nil)
		job := w.queue.Send("1m")
		w.start(asgemu.GroupConfig{Hooks: bothHooks, Step: 10 * time.Second}, w.consumer())
		w.pass(5 * time.Minute)

		a := w.answered(launchHook, asgemu.Continue)
		assert.GreaterOrEqual(w, a.End.Sub(a.Start), 2*time.Minute)
		assert.Equal(w, []string{"warm up for InService", "job starts: InService, protected true"}, w.events.all())
		assert.WithinRange(w, w.queue.Fate(job).Receives[0].At, a.End.Add(10*time.Second), a.End.Add(30*time.Second))
		assert.Equal(w, ledger.Tally{Finished: 1}, w.jobs.Tally(w.queue))
	})
}

func TestFailedWarmupAbandonsTheLaunch(t *testing.T) {
	simulate(t, func(w *world) {
		cold := errors.New("no model")
		w.warmUp(time.Second, cold)
		w.until(w.start(asgemu.GroupConfig{Hooks: bothHooks}, w.program(w.service(0))), terminated, time.Minute)

		w.answered(launchHook, asgemu.Abandon)
		assert.ErrorIs(w, w.result(), cold)
		assert.NotContains(w, w.events.all(), "run")
	})
}

func TestWarmupThatOutlastsTheHookAbandonsTheLaunch(t *testing.T) {
	testenv.Slow(t)
	simulate(t, func(w *world) {
		w.warmUp(2*time.Hour, nil)
		w.until(w.start(asgemu.GroupConfig{Hooks: []asgemu.Hook{launchHook}}, w.program()), terminated, time.Hour)

		a := w.answered(launchHook, asgemu.Abandon)
		assert.Greater(w, a.End.Sub(a.Start), 49*time.Minute)
		assert.ErrorContains(w, w.result(), "lengthen its heartbeat timeout")
	})
}

func TestWarmupRunsBeforeTheServicesWhereNoHookRanIt(t *testing.T) {
	simulate(t, func(w *world) {
		w.warmUp(time.Second, nil)
		i := w.start(asgemu.GroupConfig{MachineConfig: asgemu.MachineConfig{Restart: time.Second}}, w.program(w.service(0)))
		w.pass(time.Minute)
		i.Process().Kill()
		w.pass(time.Minute)

		assert.Equal(w, []string{"warm up for InService", "run", "stop", "warm up for InService", "run"}, w.events.all())
		assert.Contains(w, w.logs.String(), "no launch hook of ours")
	})
}

func TestRestartDuringWarmupLeavesTheHookToTheNextProcess(t *testing.T) {
	simulate(t, func(w *world) {
		w.warmUp(time.Minute, nil)
		i := w.start(asgemu.GroupConfig{Hooks: bothHooks, MachineConfig: asgemu.MachineConfig{Restart: time.Second}}, w.program(w.service(0)))
		w.pass(40 * time.Second)
		i.Process().Stop(time.Minute)
		w.pass(2 * time.Minute)

		w.answered(launchHook, asgemu.Continue)
		assert.NoError(w, w.result())
		assert.Equal(w, []string{"warm up for InService", "warm up for InService", "run"}, w.events.all())
	})
}

func TestTerminationCutsWarmupShort(t *testing.T) {
	underBothReadings(t, func(w *world) {
		w.warmUp(20*time.Minute, nil)
		i := w.start(asgemu.GroupConfig{Hooks: bothHooks}, w.program(w.service(0)))
		w.pass(2 * time.Minute)
		i.Terminate()
		w.until(i, terminated, 30*time.Second)

		w.answered(terminationHook, asgemu.Continue)
		assert.NoError(w, w.result())
		assert.NotContains(w, w.events.all(), "run")
	})
}

var poolStates = []types.WarmPoolState{types.WarmPoolStateStopped, types.WarmPoolStateRunning, types.WarmPoolStateHibernated}

func TestWarmPoolTakesNoWorkAndIsReusedAfterADrain(t *testing.T) {
	testenv.Slow(t)
	for _, state := range poolStates {
		t.Run(string(state), func(t *testing.T) {
			underBothReadings(t, func(w *world) {
				pooled := types.LifecycleState("Warmed:" + state)
				w.warmUp(40*time.Second, nil)
				w.queue.Send("2m")
				i := w.start(asgemu.GroupConfig{
					Hooks: bothHooks, ProtectNew: true, WarmPool: asgemu.WarmPool{Prepared: 1, State: state, Reuse: true},
					MachineConfig: asgemu.MachineConfig{TargetMissing: 20 * time.Second},
				}, w.consumer())
				w.until(i, pooled, 2*time.Minute)
				w.pass(5 * time.Minute)
				assert.Zero(w, w.Calls()["sqs:ReceiveMessage"])

				w.group.SetDesired(1)
				w.until(i, inService, 2*time.Minute)
				w.pass(time.Minute)
				w.group.SetDesired(0)
				w.until(i, pooled, 5*time.Minute)
				assert.Equal(w, types.LifecycleStateWarmedPendingWait, w.answered(terminationHook, asgemu.Continue).State)

				w.pass(20 * time.Second) // SQS keeps a dropped poll open for this long
				job := w.queue.Send("1m")
				w.pass(5 * time.Minute)
				assert.Empty(w, w.queue.Fate(job).Receives)
				w.group.SetDesired(1)
				w.pass(4 * time.Minute)

				const out, works = "warm up for InService", "job starts: InService, protected true"
				assert.Equal(w, []string{"warm up for " + string(pooled), out, works, out, works}, w.events.all())
				assert.Equal(w, ledger.Tally{Finished: 2}, w.jobs.Tally(w.queue))
				for _, a := range w.group.Actions() {
					assert.Equal(w, asgemu.Continue, a.Result, "%+v", a)
				}
			})
		})
	}
}

func TestReturnToThePoolWaitsForTheDrain(t *testing.T) {
	underBothReadings(t, func(w *world) {
		pool := asgemu.WarmPool{Prepared: 1, State: types.WarmPoolStateRunning, Reuse: true}
		i := w.start(asgemu.GroupConfig{Hooks: bothHooks, WarmPool: pool}, w.program(w.service(3*time.Minute)))
		w.pass(time.Minute)
		w.group.SetDesired(1)
		w.pass(time.Minute)
		w.group.SetDesired(0)
		w.until(i, types.LifecycleStateWarmedRunning, 5*time.Minute)
		a := w.answered(terminationHook, asgemu.Continue)
		assert.GreaterOrEqual(w, a.End.Sub(a.Start), 3*time.Minute-time.Second)

		i.Terminate()
		w.until(i, terminated, 30*time.Second)
		assert.Equal(w, types.LifecycleStateWarmedTerminatingWait, w.answered(terminationHook, asgemu.Continue).State)
		assert.Equal(w, []string{"run", "drain", "stop"}, w.events.all())
		assert.NoError(w, w.result())
	})
}

func TestRestartOnTheWayBackToThePoolAnswersTheTerminationHook(t *testing.T) {
	simulate(t, func(w *world) {
		w.warmUp(0, nil)
		i := w.start(asgemu.GroupConfig{
			Hooks: bothHooks, WarmPool: asgemu.WarmPool{Prepared: 1, Reuse: true}, MachineConfig: asgemu.MachineConfig{Restart: time.Second},
		}, w.program(w.service(time.Hour)))
		w.pass(time.Minute)
		w.group.SetDesired(1)
		w.pass(time.Minute)
		w.group.SetDesired(0)
		w.pass(time.Minute)
		i.Process().Kill()
		w.until(i, types.LifecycleStateWarmedStopped, 10*time.Second)

		w.answered(terminationHook, asgemu.Continue)
		assert.Equal(w, []string{"warm up for Warmed:Stopped", "warm up for InService", "run", "drain", "stop"}, w.events.all())
	})
}

func TestResumeAfterHibernatingPastEveryTimeout(t *testing.T) {
	testenv.Slow(t)
	simulate(t, func(w *world) {
		w.warmUp(time.Minute, nil)
		pool := asgemu.WarmPool{Prepared: 1, State: types.WarmPoolStateHibernated}
		i := w.start(asgemu.GroupConfig{Hooks: bothHooks, WarmPool: pool}, w.program(w.service(0)))
		w.pass(90 * time.Minute)
		w.group.SetDesired(1)
		w.pass(2 * time.Minute)

		w.answered(launchHook, asgemu.Continue)
		assert.Equal(w, []string{"warm up for Warmed:Hibernated", "warm up for InService", "run"}, w.events.all())
		assert.Equal(w, 1, i.Snapshot().Starts)
		assert.Equal(w, 2, w.Calls()["imds:token"])
	})
}

func TestLaunchHookIsAnsweredAfterAHibernationThatCameUnseen(t *testing.T) {
	simulate(t, func(w *world) {
		w.cfg.PollInterval = 7 * time.Second
		pool := asgemu.WarmPool{Prepared: 1, State: types.WarmPoolStateHibernated, Reuse: true}
		i := w.start(asgemu.GroupConfig{Hooks: []asgemu.Hook{launchHook}, WarmPool: pool, Step: time.Millisecond}, w.program(w.service(0)))
		for _, desired := range []int{1, 0, 1} {
			w.pass(2*time.Minute + time.Second)
			w.group.SetDesired(desired)
		}
		w.pass(time.Minute)

		assert.Equal(w, inService, i.Snapshot().State)
		assert.Len(w, w.group.Actions(), 3)
		assert.Equal(w, []string{"run", "drain", "stop", "run"}, w.events.all())
	})
}

func TestAPIOverrulesMetadataThatStaysStaleOrAbsent(t *testing.T) {
	for name, machine := range map[string]asgemu.MachineConfig{"stale": {TargetLag: time.Hour}, "absent": {TargetMissing: time.Hour}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.start(asgemu.GroupConfig{Hooks: bothHooks, WarmPool: asgemu.WarmPool{Prepared: 1}, MachineConfig: machine}, w.program(w.service(0)))
				w.pass(time.Minute)
				assert.Empty(w, w.events.all())
				w.group.SetDesired(1)
				w.pass(time.Minute)
				assert.Equal(w, []string{"run"}, w.events.all())
			})
		})
	}
}

func TestMetadataThatWronglyNamesThePoolOnlyPausesWork(t *testing.T) {
	simulate(t, func(w *world) {
		w.serving(w.program(w.service(0)), terminationHook).SetMetadata("autoscaling/target-lifecycle-state", "Warmed:Stopped")
		w.pass(time.Minute)
		assert.Equal(w, []string{"run", "drain", "stop", "run"}, w.events.all())
	})
}
