package lifecycle_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/emulator/asgemu"
)

// hookedLog is a log handler that calls itself for each line.
type hookedLog func()

func (hookedLog) Enabled(context.Context, slog.Level) bool    { return true }
func (h hookedLog) Handle(context.Context, slog.Record) error { h(); return nil }
func (h hookedLog) WithAttrs([]slog.Attr) slog.Handler        { return h }
func (h hookedLog) WithGroup(string) slog.Handler             { return h }

func TestABlockedLoggerDelaysNoHeartbeatAndNoDrain(t *testing.T) {
	simulate(t, func(w *world) {
		unblock := make(chan struct{})
		defer close(unblock)
		w.cfg.Logger = slog.New(hookedLog(func() { <-unblock }))
		w.serving(w.program(w.service(3*time.Minute)), terminationHook).Terminate()
		w.pass(4 * time.Minute)
		w.answered(terminationHook, asgemu.Continue)
		assert.Equal(w, []string{"run", "drain", "stop"}, w.events.all())
		assert.NoError(w, w.result())
	})
}

func TestALoggerThatPanicsStopsNothing(t *testing.T) {
	simulate(t, func(w *world) {
		w.cfg.Logger = slog.New(hookedLog(func() { panic("broken") }))
		w.serving(w.program(w.service(time.Minute)), bothHooks...).Terminate()
		w.pass(2 * time.Minute)
		w.answered(terminationHook, asgemu.Continue)
	})
}
