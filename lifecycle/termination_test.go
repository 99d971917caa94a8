package lifecycle_test

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestTerminationIsHeartbeatedAndCompletesAfterTheDelete(t *testing.T) {
	for _, length := range []time.Duration{5 * time.Minute, 30 * time.Minute} {
		t.Run(length.String(), func(t *testing.T) {
			underBothReadings(t, func(w *world) {
				job := w.queue.Send(length.String())
				i := w.serving(w.consumer(), terminationHook)
				i.Terminate()
				w.pass(20 * time.Second)
				later := w.queue.Send("1s")
				w.until(i, terminated, length)

				a, fate := w.answered(terminationHook, asgemu.Continue), w.queue.Fate(job)
				assert.Equal(w, sqsemu.Deleted, fate.State)
				assert.WithinRange(w, a.End, fate.SettledAt, fate.SettledAt.Add(2*time.Second))
				assert.Equal(w, ledger.Tally{Finished: 1}, w.jobs.Tally(w.queue))
				assert.Empty(w, w.queue.Fate(later).Receives)
				assert.NoError(w, w.result())
				w.Logf("%d heartbeats; completed %v after the delete", len(a.Heartbeats), a.End.Sub(fate.SettledAt))
			})
		})
	}
}

func TestJobThatWouldOutlastTheHookIsHandedBackFirst(t *testing.T) {
	testenv.Slow(t)
	underBothReadings(t, func(w *world) {
		job := w.queue.Send("2h")
		i := w.serving(w.consumer(), terminationHook)
		i.Terminate()
		w.until(i, terminated, time.Hour)

		a, fate := w.answered(terminationHook, asgemu.Continue), w.queue.Fate(job)
		limit := a.Start.Add(50 * time.Minute)
		assert.WithinRange(w, w.jobs.Runs()[0].End, limit.Add(-25*time.Second), limit.Add(-7*time.Second))
		assert.Equal(w, sqsemu.Visible, fate.State)
		assert.True(w, fate.VisibleAt.Before(limit))
	})
}

func TestTerminatingInstanceThatIsRefusedProtectionTakesNoWork(t *testing.T) {
	underBothReadings(t, func(w *world) {
		i := w.serving(w.consumer(), terminationHook)
		i.Terminate()
		job := w.queue.Send("1m") // reaches the poll under way
		w.until(i, terminated, time.Minute)

		w.answered(terminationHook, asgemu.Continue)
		assert.Empty(w, w.jobs.Runs())
		assert.Len(w, w.queue.Fate(job).Receives, 1)
		w.pass(15 * time.Second)
		assert.Equal(w, sqsemu.Visible, w.queue.Fate(job).State)
	})
}

func TestHookSavesAJobWhoseProtectionCameTooLate(t *testing.T) {
	simulateWith(t, asgemu.Config{DecisionLag: 8 * time.Second}, func(w *world) {
		i := w.serving(w.consumer(), terminationHook)
		w.group.SetDesired(0)
		w.pass(11 * time.Second) // the scheduler has decided
		w.queue.Send("5m")
		w.until(i, terminated, 6*time.Minute)

		assert.Equal(w, []string{"job starts: InService, protected true"}, w.events.all())
		assert.Equal(w, ledger.Tally{Finished: 1}, w.jobs.Tally(w.queue))
	})
}

func TestServicesDrainSideBySideAndStopOnlyAfterAll(t *testing.T) {
	simulate(t, func(w *world) {
		i := w.serving(w.program(w.service(time.Minute), w.service(2*time.Minute)), terminationHook)
		i.Terminate()
		w.until(i, terminated, 130*time.Second)

		assert.Equal(w, []string{"run", "run", "drain", "drain", "stop", "stop"}, w.events.all())
		w.answered(terminationHook, asgemu.Continue)
		assert.NotContains(w, w.logs.String(), "WARN")
	})
}

func TestOtherHooksAreLeftAlone(t *testing.T) {
	simulate(t, func(w *world) {
		theirs := asgemu.Hook{Name: "ship-logs", Timeout: 5 * time.Minute, Continue: true}
		theirLaunch := asgemu.Hook{Name: "register", Launch: true, Timeout: 40 * time.Second, Continue: true}
		i := w.serving(w.program(w.service(time.Minute)), theirs, terminationHook, theirLaunch)
		i.Terminate()
		w.until(i, terminated, 6*time.Minute)

		w.answered(terminationHook, asgemu.Continue)
		for _, hook := range []asgemu.Hook{theirs, theirLaunch} {
			assert.True(w, w.action(hook).TimedOut)
			assert.Empty(w, w.action(hook).Heartbeats)
		}
		assert.NoError(w, w.result())
	})
}

func TestHookThatALoadBalancerDelaysIsStillHeldAndAnswered(t *testing.T) {
	for name, drain := range map[string]time.Duration{"drained before it": time.Second, "drained under it": 8 * time.Minute} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				i := w.start(asgemu.GroupConfig{Hooks: []asgemu.Hook{terminationHook}, Step: 5 * time.Minute}, w.program(w.service(drain)))
				w.pass(6 * time.Minute)
				i.Terminate()
				w.until(i, types.LifecycleStateTerminatingProceed, 9*time.Minute)

				w.answered(terminationHook, asgemu.Continue)
				assert.LessOrEqual(w, w.Calls()[complete], 3)
			})
		})
	}
}

func TestDrainBeginsOnMetadataAloneWhileTheAPIIsDown(t *testing.T) {
	simulate(t, func(w *world) {
		i := w.serving(w.program(w.service(time.Minute)), terminationHook)
		w.Cloud.Fail(emulator.Fault{Delay: emulator.Forever}, describe, listHooks)
		i.Terminate()
		w.pass(7 * time.Second)
		assert.Contains(w, w.events.all(), "drain")

		w.until(i, terminated, 2*time.Minute)
		w.answered(terminationHook, asgemu.Continue)
	})
}

func TestTerminationIsSeenThroughTheAPIWhileMetadataIsDown(t *testing.T) {
	simulate(t, func(w *world) {
		hook := asgemu.Hook{Name: "holdfast", Timeout: time.Minute}
		i := w.serving(w.program(w.service(3*time.Minute)), hook)
		w.Cloud.Fail(unavailable, "imds:target-lifecycle-state", "imds:instance-action")
		w.pass(time.Minute)
		assert.Equal(w, []string{"run"}, w.events.all())
		assert.Contains(w, w.logs.String(), "instance metadata keeps failing")

		i.Terminate()
		w.until(i, terminated, 5*time.Minute)
		w.answered(hook, asgemu.Continue)
	})
}

func TestHookCallsOutlastFaults(t *testing.T) {
	for name, fault := range map[string]emulator.Fault{
		"throttled": throttled, "unavailable": unavailable, "hung": {Delay: emulator.Forever}, "reply lost": {LoseReply: true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				hook := asgemu.Hook{Name: "holdfast", Timeout: 2 * time.Minute}
				i := w.serving(w.program(w.service(3*time.Minute)), hook, asgemu.Hook{Name: "ship-logs"})
				i.Terminate()
				for _, action := range []string{heartbeat, complete} {
					w.pass(20 * time.Second)
					mend := w.Cloud.Fail(fault, action)
					w.pass(50 * time.Second)
					mend()
					w.pass(80 * time.Second)
				}
				w.answered(hook, asgemu.Continue)
				calls := 40
				if fault.LoseReply { // ten refusals follow, up to 10 s apart
					w.pass(30 * time.Second)
					calls += 10
				}
				assert.NoError(w, w.result(), "though another hook keeps the state from moving")
				assert.Less(w, w.apiCalls(), calls)
			})
		})
	}
}

func TestHookThatIsCalledInactiveAtFirstIsStillAnswered(t *testing.T) {
	simulate(t, func(w *world) {
		hook := asgemu.Hook{Name: "holdfast", Timeout: time.Hour}
		i := w.serving(w.program(w.service(0)), hook)
		mend := w.Cloud.Fail(emulator.Fault{Err: emulator.Errorf(400, "ValidationError", "No active Lifecycle Action found")}, complete)
		i.Terminate()
		w.pass(30 * time.Second)
		mend()
		w.until(i, terminated, time.Minute)
		w.answered(hook, asgemu.Continue)
	})
}

func TestSIGTERMDuringADrainStillAnswersTheHook(t *testing.T) {
	simulate(t, func(w *world) {
		job := w.queue.Send("30m")
		i := w.serving(w.consumer(), terminationHook)
		i.Terminate()
		w.pass(time.Minute)
		stopped := time.Now()
		i.Process().Stop(time.Minute)
		w.until(i, terminated, time.Minute)

		assert.Equal(w, stopped.Add(20*time.Second), w.jobs.Runs()[0].End, "the job has its ShutdownGrace")
		a, changes := w.answered(terminationHook, asgemu.Continue), w.queue.Fate(job).Changes
		assert.False(w, a.End.Before(changes[len(changes)-1].At))
		assert.NoError(w, w.result())
	})
}

func TestStuckServiceDoesNotCostTheHookItsAnswer(t *testing.T) {
	simulate(t, func(w *world) {
		stuck := func(context.Context) error { time.Sleep(55 * time.Minute); return nil }
		i := w.start(asgemu.GroupConfig{Hooks: []asgemu.Hook{terminationHook}, RetainAbandoned: true}, w.program(funcs{stuck, stuck}))
		w.pass(time.Minute)
		i.Terminate()
		w.until(i, terminated, time.Hour)

		a := w.answered(terminationHook, asgemu.Continue)
		assert.Greater(w, a.End.Sub(a.Start), 50*time.Minute-15*time.Second)
		assert.Contains(w, w.logs.String(), "outlasted its drain's deadline")
	})
}

func TestHookAddedAfterStartUpIsUsed(t *testing.T) {
	simulate(t, func(w *world) {
		i := w.serving(w.program(w.service(2 * time.Minute)))
		w.group.SetHooks(terminationHook)
		i.Terminate()
		w.until(i, terminated, 3*time.Minute)
		assert.NotEmpty(w, w.answered(terminationHook, asgemu.Continue).Heartbeats)
	})
}

func TestRestartedProcessAnswersThePendingTerminationHook(t *testing.T) {
	underBothReadings(t, func(w *world) {
		cfg := asgemu.GroupConfig{Hooks: bothHooks, MachineConfig: asgemu.MachineConfig{Restart: time.Second}}
		i := w.start(cfg, w.program(w.service(time.Hour)))
		w.pass(time.Minute)
		i.Terminate()
		i.Process().Kill()
		w.until(i, terminated, 20*time.Second)

		w.answered(terminationHook, asgemu.Continue)
		assert.Equal(w, []string{"run", "stop"}, w.events.all(), "the second process starts no service")
	})
}

func TestRetainedInstanceTakesNoWork(t *testing.T) {
	underBothReadings(t, func(w *world) {
		cfg := asgemu.GroupConfig{Hooks: bothHooks, RetainAbandoned: true, MachineConfig: asgemu.MachineConfig{Restart: time.Minute}}
		i := w.start(cfg, w.program(w.service(0)))
		w.pass(time.Minute)
		i.Process().Kill()
		i.Terminate()
		w.pass(3 * time.Minute)

		require.Equal(w, types.LifecycleStateTerminatingRetained, i.Snapshot().State)
		assert.Greater(w, i.Snapshot().Starts, 1)
		assert.Equal(w, []string{"run", "stop"}, w.events.all())
	})
}

func TestRootVolumeReplacementDrainsAndServesAgain(t *testing.T) {
	underBothReadings(t, func(w *world) {
		hook := asgemu.Hook{Name: "holdfast", Timeout: 15 * time.Minute}
		i := w.serving(w.program(w.service(time.Minute)), hook, launchHook)
		i.ReplaceRootVolume()
		w.until(i, inService, 15*time.Minute)
		w.pass(time.Minute)

		w.answered(hook, asgemu.Continue)
		w.answered(launchHook, asgemu.Continue)
		assert.Equal(w, []string{"run", "drain", "stop", "run"}, w.events.all())
	})
}

func TestServicesPauseInAnyStateButInService(t *testing.T) {
	for _, state := range []types.LifecycleState{types.LifecycleStateStandby, "Migrating", "Migrating:Wait"} {
		t.Run(string(state), func(t *testing.T) {
			underBothReadings(t, func(w *world) {
				i := w.serving(w.program(w.service(time.Second)), bothHooks...)
				i.SetState(state)
				w.pass(2 * time.Minute)
				assert.Equal(w, []string{"run", "drain", "stop"}, w.events.all())

				i.SetState(inService)
				w.pass(20 * time.Second)
				assert.Equal(w, []string{"run", "drain", "stop", "run"}, w.events.all())
			})
		})
	}
}

func TestDetachedInstanceWorksOnLikeOneInNoGroup(t *testing.T) {
	underBothReadings(t, func(w *world) {
		w.serving(w.program(w.service(0)), terminationHook).SetState(types.LifecycleStateDetached)
		w.pass(5 * time.Minute)
		assert.Equal(w, []string{"run"}, w.events.all())
		assert.NotContains(w, w.logs.String(), "WARN")
	})
}

func TestCallsToAutoScalingAreRare(t *testing.T) {
	simulate(t, func(w *world) {
		i := w.serving(w.program(w.service(30*time.Minute)), asgemu.Hook{Name: "holdfast", Timeout: 15 * time.Minute}, launchHook)
		launch := w.apiCalls()
		w.pass(time.Hour)
		hour := w.apiCalls() - launch
		i.Terminate()
		w.until(i, terminated, time.Hour)
		drain := w.apiCalls() - launch - hour

		w.Logf("%d calls to launch, %d in an hour of service, %d in a 30-minute drain", launch, hour, drain)
		assert.LessOrEqual(w, launch, 10)
		assert.LessOrEqual(w, hour, 7)
		assert.LessOrEqual(w, drain, 15)
	})
}
