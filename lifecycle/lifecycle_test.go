package lifecycle_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/lifecycle"
)

func TestSetUpErrorsNameTheCureAndStartNothing(t *testing.T) {
	for name, tc := range map[string]struct {
		cfg     lifecycle.Config
		machine asgemu.MachineConfig
		deny    string
		want    string
	}{
		"interval of no unit": {cfg: lifecycle.Config{PollInterval: 5}, want: "Config.PollInterval is 5ns: give it a unit"},
		"negative interval":   {cfg: lifecycle.Config{PollInterval: -1}, want: "Config.PollInterval is -1ns"},
		"no such hook":        {cfg: lifecycle.Config{TerminationHook: "drain"}, want: `group "workers" has no hook "drain"`},
		"no such launch hook": {cfg: lifecycle.Config{LaunchHook: "boot"}, want: "create it, or name one of those"},
		"another letter case": {cfg: lifecycle.Config{TerminationHook: "Holdfast"}, want: `or name one of those that it has, ["holdfast"]`},
		"wrong kind of hook":  {cfg: lifecycle.Config{LaunchHook: "holdfast"}, want: "on autoscaling:EC2_INSTANCE_LAUNCHING"},
		"hop limit of 1":      {machine: asgemu.MachineConfig{HopLimitOne: true}, want: "raise the hop limit to 2"},
		"describing denied":   {deny: describe, want: "allow " + describe},
		"hooks denied":        {deny: listHooks, want: "allow " + listHooks},
		"heartbeat denied":    {deny: heartbeat, want: "allow " + heartbeat},
		"completion denied":   {deny: complete, want: "allow " + complete},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				tc.cfg.Logger = w.cfg.Logger
				w.cfg = tc.cfg
				w.Deny(tc.deny)
				w.start(asgemu.GroupConfig{Hooks: bothHooks, MachineConfig: tc.machine}, w.program(w.service(0)))
				w.pass(15 * time.Second)
				assert.ErrorContains(w, w.result(), tc.want)
				assert.Empty(w, w.events.all())
			})
		})
	}
}

func TestSilentMetadataOnAnInstanceIsAnErrorAndStartsNothing(t *testing.T) {
	simulate(t, func(w *world) {
		w.Cloud.Fail(emulator.Fault{Delay: emulator.Forever})
		w.serving(w.program(w.service(0)), terminationHook)
		w.pass(5 * time.Second)
		assert.ErrorContains(w, w.result(), "metadata does not answer")
		assert.Empty(w, w.events.all())
	})
}

func TestNilServiceIsAnError(t *testing.T) {
	simulate(t, func(w *world) {
		assert.EqualError(w, lifecycle.Run(w.Context(), w.Config(), w.cfg, w.service(0), nil), "lifecycle: service 2 of 2 is nil")
	})
}

func TestNamedHookIsUsedDespiteStraySpaces(t *testing.T) {
	simulate(t, func(w *world) {
		w.cfg.TerminationHook = " drain\n"
		hook := asgemu.Hook{Name: "drain"}
		w.serving(w.program(), hook, terminationHook).Terminate()
		w.pass(20 * time.Second)
		w.answered(hook, asgemu.Continue)
		assert.Empty(w, w.action(terminationHook).Result)
	})
}

func TestMissingDefaultHookIsAWarning(t *testing.T) {
	simulate(t, func(w *world) {
		w.serving(w.program(w.service(0)), asgemu.Hook{Name: "ship-logs"})
		assert.Regexp(w, `WARN.*no termination hook of ours.*hook=holdfast others=\[ship-logs\]`, w.logs.String())
		assert.Equal(w, []string{"run"}, w.events.all())
	})
}

func TestPollTooSlowForTheHookIsAWarning(t *testing.T) {
	simulate(t, func(w *world) {
		w.cfg.PollInterval = time.Minute
		w.serving(w.program(), terminationHook)
		assert.Contains(w, w.logs.String(), "shorten the poll interval")
	})
}

func TestStartUpWaitsOutAThrottledAccount(t *testing.T) {
	simulate(t, func(w *world) {
		mend := w.Cloud.Fail(throttled, describe, listHooks)
		w.serving(w.program(w.service(0)), terminationHook)
		w.pass(2 * time.Minute)
		assert.Empty(w, w.events.all())
		mend()
		w.pass(31 * time.Second)
		assert.Equal(w, []string{"run"}, w.events.all())
	})
}

func TestAttachedInstanceBeginsToAnswerHooks(t *testing.T) {
	simulate(t, func(w *world) {
		i := w.asg.Launch(asgemu.MachineConfig{}, w.program(w.service(time.Minute)))
		w.group = w.asg.Create("workers", asgemu.GroupConfig{Hooks: []asgemu.Hook{terminationHook}})
		w.pass(time.Minute)
		w.group.Attach(i)
		w.pass(time.Minute)
		i.Terminate()
		w.until(i, terminated, 2*time.Minute)
		w.answered(terminationHook, asgemu.Continue)
		assert.Equal(w, []string{"run", "drain", "stop"}, w.events.all())
	})
}

// everywhere runs a scenario in each place where Run may find itself.
func everywhere(t *testing.T, scenario func(w *world, start func(...lifecycle.Service) *asgemu.Instance)) {
	for name, vars := range map[string]map[string]string{
		"in a group": nil,
		"off AWS":    {"AWS_EC2_METADATA_DISABLED": "true"},
		"under ECS":  {"ECS_CONTAINER_METADATA_URI_V4": "http://127.0.0.1:1/v4"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				scenario(w, func(services ...lifecycle.Service) *asgemu.Instance {
					return w.start(asgemu.GroupConfig{MachineConfig: asgemu.MachineConfig{Vars: vars}}, w.program(services...))
				})
				assert.Equal(w, vars == nil, len(w.Calls()) > 0, "whether it called anything")
			})
		})
	}
}

func TestCancellationStopsTheServicesWithoutADrain(t *testing.T) {
	everywhere(t, func(w *world, start func(...lifecycle.Service) *asgemu.Instance) {
		w.warmUp(0, nil)
		i := start(w.service(0))
		w.pass(time.Minute)
		i.Process().Stop(time.Minute)
		w.pass(0)
		assert.NoError(w, w.result())
		assert.Equal(w, []string{"warm up for InService", "run", "stop"}, w.events.all())
	})
}

func TestUncleanStopIsReturned(t *testing.T) {
	everywhere(t, func(w *world, start func(...lifecycle.Service) *asgemu.Instance) {
		unflushed := errors.New("unflushed")
		i := start(w.service(0), funcs{run: func(ctx context.Context) error { <-ctx.Done(); return unflushed }})
		w.pass(time.Minute)
		i.Process().Stop(time.Minute)
		w.pass(0)
		assert.EqualError(w, w.result(), "unflushed")
	})
}

func TestServiceThatReturnsUnaskedStopsTheOthers(t *testing.T) {
	for name, want := range map[string]error{"with an error": errors.New("port in use"), "with nil": nil} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(w *world, start func(...lifecycle.Service) *asgemu.Instance) {
				start(w.service(0), funcs{run: func(context.Context) error { time.Sleep(time.Second); return want }})
				w.pass(time.Minute)
				assert.Equal(w, want, w.result())
				assert.Equal(w, []string{"run", "stop"}, w.events.all())
			})
		})
	}
}

func TestFailedWarmupWithoutAHookIsReturned(t *testing.T) {
	everywhere(t, func(w *world, start func(...lifecycle.Service) *asgemu.Instance) {
		w.warmUp(0, errors.New("no model"))
		start(w.service(0))
		w.pass(time.Minute)
		assert.EqualError(w, w.result(), "lifecycle: the warm-up for InService: no model")
		assert.NotContains(w, w.events.all(), "run")
	})
}

func TestTerminationDuringASlowStopIsHeldAndAnswered(t *testing.T) {
	simulate(t, func(w *world) {
		slow := func(ctx context.Context) error { <-ctx.Done(); time.Sleep(2 * time.Minute); return nil }
		i := w.serving(w.program(funcs{slow, idle}), terminationHook)
		i.Process().Stop(time.Hour)
		i.Terminate()
		w.until(i, terminated, 125*time.Second)
		assert.NotEmpty(w, w.answered(terminationHook, asgemu.Continue).Heartbeats)
	})
}
