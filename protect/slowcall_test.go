package protect_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
)

func TestSlowProtectionCallsStillProtect(t *testing.T) {
	for _, delay := range []time.Duration{7 * time.Second, 25 * time.Second} {
		t.Run(fmt.Sprint(delay), func(t *testing.T) {
			onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
				m := start(idle)
				g := w.guard(m)
				w.Fail(emulator.Fault{ReplyDelay: delay}, m.action)
				require.NoError(t, tryAcquire(g, 3*time.Minute, time.Hour))
				w.await(3*time.Minute, func() bool { return !m.protected() })
				pass(time.Minute)
				assert.NoError(t, tryAcquire(g, delay+time.Second, time.Hour), "the next call succeeds at the first attempt")
			})
		})
	}
}

func TestASlowAPIDoesNotHideAScaleIn(t *testing.T) {
	simulate(t, func(_ *testing.T, w *world) {
		m, service := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{}, idle)
		g := w.guard(m)
		defer w.acquire(g, time.Hour)()
		w.Fail(emulator.Fault{Delay: 25 * time.Second}, "ecs:DescribeServices")
		service.SetDesired(0)
		w.await(2*time.Minute, func() bool { return g.Status().Yielding })
	})
}

func TestCloseTakesTenSecondsAtMostThoughCallsMayTakeLonger(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
		g := w.guard(start(idle))
		w.Fail(emulator.Fault{Delay: emulator.Forever})
		require.Error(t, tryAcquire(g, 50*time.Second, time.Hour))
		began := time.Now()
		assert.Error(t, g.Close())
		assert.LessOrEqual(t, time.Since(began), 10*time.Second)
	})
}

// brokenLog is a log handler that calls its function in place of writing.
type brokenLog struct {
	slog.Handler
	write func()
}

func (b brokenLog) Handle(context.Context, slog.Record) error {
	b.write()
	return nil
}

func TestABrokenLoggerDelaysNoProtectionCall(t *testing.T) {
	for name, write := range map[string]func(context.Context){
		"it blocks": func(ctx context.Context) { <-ctx.Done() },
		"it panics": func(context.Context) { panic("a broken logger") },
	} {
		scenario(t, name, func(t *testing.T, w *world) {
			w.cfg.Logger = slog.New(brokenLog{w.logs.Logger().Handler(), func() { write(t.Context()) }})
			w.cfg.MaxHold = time.Minute
			m := w.quietTask(idle)
			g := w.guard(m)
			release := w.acquire(g, time.Hour)
			pass(2 * time.Minute) // in which it logs a yield
			release()
			pass(time.Second)
			assert.False(t, m.protected())
			assert.NoError(t, within(2*time.Minute, g.Ready))
		})
	}
}
