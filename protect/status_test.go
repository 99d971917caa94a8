package protect_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
)

func TestFailingReportsALastingFaultWhileWorkWaits(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
		m := start(idle)
		g := w.guard(m)
		assert.Empty(t, g.WhyNotReady())
		heal := w.Fail(outage, m.action)
		go func() { _ = tryAcquire(g, time.Minute, time.Hour) }()
		pass(9 * time.Second)
		assert.NoError(t, g.Failing(), "too soon to tell")
		pass(time.Second)
		assert.ErrorContains(t, g.Failing(), "an outage")
		assert.Contains(t, g.WhyNotReady(), "an outage")
		assert.False(t, g.WaitedFor())

		pass(time.Minute)
		assert.NoError(t, g.Failing(), "nobody wants protection")
		go func() { _ = within(time.Hour, g.Ready) }()
		pass(time.Minute)
		assert.Error(t, g.Failing())

		heal()
		pass(30 * time.Second)
		assert.NoError(t, g.Failing())
		assert.Empty(t, g.WhyNotReady())
	})
}

func TestFleetSizeLeavesOutTasksThatAreStartingOrSurplus(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		_, service := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{StartUp: 5 * time.Minute}, idle)
		pass(5 * time.Minute)
		g := w.guard(machine{Process: service.Tasks()[0].Process})
		defer w.acquire(g, time.Hour)()
		service.SetDesired(3)
		pass(3 * time.Minute)
		assert.Equal(t, 1, g.FleetSize(), "two are starting")
		pass(5 * time.Minute)
		assert.Equal(t, 3, g.FleetSize())
		service.Deploy(idle)
		for range 10 {
			pass(time.Minute)
			assert.Equal(t, 3, g.FleetSize(), "with %d running", service.Running())
		}
		assert.Equal(t, 4, service.Running(), "the new tasks, and this one")
	})
}

func TestBestEffortIsNotFailingWhileItLetsWorkGoOn(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.cfg.BestEffort = true
		m, _ := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{}, idle)
		g := w.guard(m)
		w.Fail(outage, m.action)
		defer w.acquire(g, time.Hour)()
		pass(time.Minute)
		assert.NoError(t, g.Failing())
		assert.Error(t, g.Unprotected())
	})
}

func TestAnOrdinaryRefusalHasAReasonAndIsNotAFailure(t *testing.T) {
	scenario(t, "a deployment", func(t *testing.T, w *world) {
		m, _ := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{}, idle)
		g := w.guard(m)
		w.Fail(blocked, m.action)
		go func() { _ = tryAcquire(g, time.Hour, time.Hour) }()
		pass(5 * time.Minute)
		assert.NoError(t, g.Failing())
		assert.Contains(t, g.WhyNotReady(), "DEPLOYMENT_BLOCKED")
	})
	scenario(t, "a termination", func(t *testing.T, w *world) {
		m, i, _ := w.instance(asgemu.GroupConfig{Hooks: []asgemu.Hook{{Name: "theirs"}}}, idle)
		pass(time.Minute)
		g := w.guard(m)
		i.Terminate()
		go func() { _ = tryAcquire(g, time.Hour, time.Hour) }()
		pass(5 * time.Minute)
		assert.NoError(t, g.Failing())
		assert.Contains(t, g.WhyNotReady(), "not in service")
	})
}

func TestWaitedForIsTrueForADeploymentOrAScaleInButNotForMaxHold(t *testing.T) {
	for name, tc := range map[string]struct {
		change    func(*ecsemu.Service)
		reason    string
		waitedFor bool
	}{
		"deployment": {func(s *ecsemu.Service) { s.Deploy(idle) }, "replacing this machine", true},
		"scale-in":   {func(s *ecsemu.Service) { s.SetDesired(0) }, "above its desired size", true},
		"MaxHold":    {func(*ecsemu.Service) { pass(10 * time.Minute) }, "max hold", false},
	} {
		scenario(t, name, func(t *testing.T, w *world) {
			w.cfg.MaxHold = 10 * time.Minute
			m, service := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{}, idle)
			g := w.guard(m)
			defer w.acquire(g, time.Hour)()
			require.False(t, g.WaitedFor())
			tc.change(service)
			pass(surveyed)
			assert.Contains(t, g.WhyNotReady(), tc.reason)
			assert.Equal(t, tc.waitedFor, g.WaitedFor())
			assert.NoError(t, g.Failing())
		})
	}
}

func TestAYieldThatCannotClearProtectionIsFailing(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.cfg.MaxHold = time.Minute
		m, _ := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{}, idle)
		g := w.guard(m)
		time.AfterFunc(2*time.Minute, w.acquire(g, time.Hour))
		w.Fail(outage, m.action)
		pass(90 * time.Second)
		go func() { _ = within(time.Hour, g.Ready) }()
		pass(5 * time.Minute)
		assert.Error(t, g.Failing())
		assert.Contains(t, g.WhyNotReady(), "cannot be cleared")
	})
}
