package protect_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/protect"
)

const ecsReadProtection = "ecs:GetTaskProtection"

func TestProtectionThatAnotherProcessClearedComesBack(t *testing.T) {
	for name, tc := range map[string]struct {
		read  func(*world)
		warns bool
	}{
		"the flag can be read": {func(*world) {}, true},
		"reading is denied":    {func(w *world) { w.Deny(ecsReadProtection, "autoscaling:DescribeAutoScalingInstances") }, false},
		"reading fails":        {func(w *world) { w.Fail(outage, ecsReadProtection, "autoscaling:DescribeAutoScalingInstances") }, false},
	} {
		t.Run(name, func(t *testing.T) {
			onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
				m := start(idle)
				defer w.acquire(w.guard(m), 5*time.Hour)()
				require.NoError(t, w.guard(m).Close())
				require.False(t, m.protected())
				tc.read(w)

				t.Logf("back after %v", w.await(10*time.Minute, m.protected))
				if tc.warns {
					assert.Contains(t, w.logged(), "another process")
				} else {
					assert.NotContains(t, w.logged(), "WARN")
				}
			})
		})
	}
}

func TestCheckingTheFlagIsQuietAndAnIdleMachineMakesNoCheck(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		g := w.guard(w.quietTask(idle))
		pass(time.Hour)
		assert.Zero(t, w.Calls()[ecsReadProtection])
		defer w.acquire(g, 5*time.Hour)()
		pass(time.Hour)
		assert.InDelta(t, 13, w.Calls()[ecsReadProtection], 1)
		assert.Equal(t, 2, w.Calls()[ecsProtection], "off at the start, and on")
		assert.Empty(t, w.logged())
	})
}

func TestARefusedOrFailedRepeatOfAGrantStopsNoWork(t *testing.T) {
	for name, fault := range map[string]emulator.Fault{"refused": blocked, "failed": outage} {
		scenario(t, name, func(t *testing.T, w *world) {
			w.Deny(ecsReadProtection)
			g := w.guard(w.quietTask(idle))
			defer w.acquire(g, 5*time.Hour)()
			w.Fail(fault, ecsProtection)
			pass(time.Hour)
			assert.InDelta(t, 2+12, w.Calls()[ecsProtection], 1)
			assert.NoError(t, within(time.Second, g.Ready))
			assert.NoError(t, tryAcquire(g, time.Second, time.Hour))
			assert.NoError(t, g.Failing())
		})
	}
}

func TestAThousandBusyWorkersCheckTheirFlagsUnderFourTimesASecond(t *testing.T) {
	for name, denied := range map[string]string{"reading": "none", "not allowed to read": ecsReadProtection} {
		scenario(t, name, func(t *testing.T, w *world) {
			onlyIfThorough(t, true)
			w.cfg.Logger = slog.New(slog.DiscardHandler)
			w.Deny(denied, "ecs:DescribeTasks") // surveys are counted elsewhere
			service := ecsemu.New(w.Cloud, ecsemu.Options{}).CreateService(ecsemu.ServiceConfig{Desired: 1000}, func(ctx context.Context, p *emulator.Process) error {
				guard, err := protect.Detect(ctx, p.Config(), w.cfg)
				if err == nil {
					defer guard.Close()
					_, err = guard.Acquire(ctx, time.Time{})
					<-ctx.Done()
				}
				return err
			})
			w.await(5*time.Minute, func() bool { return service.Protected() == 1000 })
			pass(time.Minute)
			calls := func() int { return w.Calls()[ecsProtection] + w.Calls()[ecsReadProtection] }
			before := calls()
			pass(9 * time.Minute)
			rate := float64(calls()-before) / (9 * 60)
			t.Logf("%.1f calls a second", rate)
			assert.InDelta(t, 3.5, rate, 0.5)
		})
	}
}
