package protect_test

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/protect"
)

func TestWorkWaitsUntilALaunchedInstanceCanBeProtected(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		id := w.send(time.Minute)
		m, i, _ := w.instance(asgemu.GroupConfig{Step: 10 * time.Second, Hooks: []asgemu.Hook{{Name: "holdfast-launch", Launch: true}}}, w.work)
		w.await(2*time.Minute, func() bool { return len(w.queue.Fate(id).Receives) > 0 })
		assert.Equal(t, types.LifecycleStateInService, i.Snapshot().State)
		assert.Len(t, w.ledger.Runs(), 1)
		assert.True(t, m.protected())
	})
}

func TestTheGuardAloneHoldsWorkBackUntilInService(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		m, i, _ := w.instance(asgemu.GroupConfig{
			ProtectNew: true, MachineConfig: asgemu.MachineConfig{TargetMissing: time.Minute}, Hooks: []asgemu.Hook{{Name: "theirs", Launch: true}},
		}, idle)
		began := time.Now()
		g := w.guard(m)
		assert.Zero(t, time.Since(began), "the constructor does not wait")
		assert.ErrorIs(t, within(10*time.Minute, g.Ready), context.DeadlineExceeded)
		assert.Contains(t, w.logged(), "until this machine is in service")

		_, err := autoscaling.NewFromConfig(w.Config()).CompleteLifecycleAction(t.Context(), &autoscaling.CompleteLifecycleActionInput{
			AutoScalingGroupName: aws.String("workers"), InstanceId: &i.ID, LifecycleHookName: aws.String("theirs"), LifecycleActionResult: aws.String("CONTINUE"),
		})
		require.NoError(t, err)
		require.NoError(t, within(time.Minute, g.Ready))
		assert.False(t, m.protected(), "the flag that it was launched with")
	})
}

func TestATerminatingInstanceTakesNoWork(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.cfg.BestEffort = true
		m, i, _ := w.instance(asgemu.GroupConfig{Hooks: []asgemu.Hook{{Name: "theirs"}}}, idle)
		pass(time.Minute)
		g := w.guard(m)
		i.Terminate()
		assert.Error(t, tryAcquire(g, 5*time.Minute, time.Hour))
		assert.Error(t, within(5*time.Minute, g.Ready))
		assert.NoError(t, g.Close())
	})
}

func TestABusyInstanceThatIsTerminatedTakesNoMoreWork(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		m, i, _ := w.instance(asgemu.GroupConfig{Hooks: []asgemu.Hook{{Name: "theirs"}}}, idle)
		pass(time.Minute)
		g := w.guard(m)
		defer w.acquire(g, time.Hour)()
		i.Terminate()
		pass(10 * time.Minute)
		assert.NotContains(t, w.logged(), "WARN")
		assert.Error(t, within(time.Minute, g.Ready))
	})
}

func TestAFailedCallThatLandsLateIsPutRight(t *testing.T) {
	for _, want := range []bool{true, false} {
		simulate(t, func(t *testing.T, w *world) {
			w.cfg.Linger = time.Nanosecond
			m, i, _ := w.instance(asgemu.GroupConfig{}, idle)
			pass(time.Minute)
			g := w.guard(m)
			if want {
				w.acquire(g, time.Hour)()
			}
			heal := w.Fail(outage, m.action)
			if !want {
				require.Error(t, tryAcquire(g, time.Millisecond, time.Hour))
			}
			pass(time.Millisecond) // in which the opposite of want fails
			heal()
			if want {
				defer w.acquire(g, time.Hour)()
			}
			pass(5 * time.Second)
			require.Equal(t, want, m.protected())

			i.SetProtected(!want)
			w.await(15*time.Second, func() bool { return m.protected() == want })
		})
	}
}

func TestAFlagInheritedOnLeavingAWarmPoolIsCleared(t *testing.T) {
	for _, state := range []types.WarmPoolState{types.WarmPoolStateRunning, types.WarmPoolStateHibernated} {
		scenario(t, string(state), func(t *testing.T, w *world) {
			m, i, group := w.instance(asgemu.GroupConfig{ProtectNew: true, WarmPool: asgemu.WarmPool{Prepared: 1, State: state, Reuse: true}}, idle)
			g := w.guard(m)
			pass(time.Minute)
			group.SetDesired(0)
			pass(5 * time.Minute)
			require.EqualValues(t, "Warmed:"+state, i.Snapshot().State)
			calls := w.Calls()[m.action]
			pass(time.Hour)
			assert.Equal(t, calls, w.Calls()[m.action], "waiting costs no API calls")
			if state == types.WarmPoolStateRunning {
				assert.Error(t, within(time.Minute, g.Ready))
			}

			group.SetDesired(1)
			w.await(time.Minute, m.protected)
			w.await(time.Minute, func() bool { return !m.protected() })
			assert.NoError(t, within(time.Second, g.Ready))
		})
	}
}

func TestAFlagInheritedAfterSecondsInAWarmPoolIsCleared(t *testing.T) {
	for _, late := range []time.Duration{time.Second, 7 * time.Second, 13 * time.Second, 19 * time.Second} {
		scenario(t, "a guard that starts "+late.String()+" late", func(t *testing.T, w *world) {
			pool := asgemu.WarmPool{Prepared: 1, State: types.WarmPoolStateRunning, Reuse: true}
			m, i, group := w.instance(asgemu.GroupConfig{ProtectNew: true, WarmPool: pool}, idle)
			pass(late)
			w.guard(m)
			pass(time.Minute)

			group.SetDesired(0)
			w.await(time.Minute, func() bool { return i.Snapshot().State != types.LifecycleStateInService })
			group.SetDesired(1)
			w.await(15*time.Second, func() bool { return i.Snapshot().State == types.LifecycleStateInService })

			require.True(t, m.protected())
			w.await(time.Minute, func() bool { return !m.protected() })
		})
	}
}

func TestAStaleFlagIsClearedAtTheStart(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		m, i, _ := w.instance(asgemu.GroupConfig{}, idle)
		pass(time.Minute)
		i.SetProtected(true)
		heal := w.Fail(outage, m.action)
		w.guard(m)
		pass(time.Minute)
		require.True(t, m.protected())
		heal()
		w.await(time.Minute, func() bool { return !m.protected() })
	})
}

func TestADetachedInstanceRunsUnguarded(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		m, i, _ := w.instance(asgemu.GroupConfig{}, idle)
		pass(time.Minute)
		g := w.guard(m)
		i.SetState(types.LifecycleStateDetached)
		w.acquire(g, time.Hour)()
		assert.Equal(t, protect.KindNone, g.Status().Kind)
		assert.Contains(t, w.logged(), "detached")
	})
}
