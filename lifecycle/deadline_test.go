package lifecycle_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/lifecycle"
)

// draining starts a service whose drain never finishes, calls begin, and returns Drain's context.
func (w *world) draining(begin func(*asgemu.Instance)) (context.Context, *asgemu.Instance) {
	var drains journal[context.Context]
	i := w.serving(w.program(funcs{run: idle, drain: func(ctx context.Context) error {
		drains.add(ctx)
		return idle(ctx)
	}}), terminationHook)
	begin(i)
	w.pass(10 * time.Second)
	return drains.all()[0], i
}

func TestASpotNoticeEndsTheDrainContextWithoutChangingItsDeadline(t *testing.T) {
	simulate(t, func(w *world) {
		ctx, i := w.draining((*asgemu.Instance).Terminate)
		before, _ := ctx.Deadline()
		assert.Greater(w, time.Until(before), 48*time.Minute)
		derived, cancel := context.WithTimeout(ctx, 30*time.Minute)
		defer cancel()

		end := time.Now().Add(105 * time.Second)
		i.Interrupt(asgemu.SpotNotice)
		w.pass(104 * time.Second)
		after, _ := ctx.Deadline()
		assert.Equal(w, before, after)
		current, _ := lifecycle.DrainDeadline(derived)
		assert.WithinDuration(w, end, current, 0)
		assert.NoError(w, derived.Err())
		w.pass(time.Second)
		assert.ErrorIs(w, derived.Err(), context.DeadlineExceeded)
	})
}

func TestADrainThatSpotBeginsHasSpotsDeadline(t *testing.T) {
	simulate(t, func(w *world) {
		ctx, _ := w.draining(func(i *asgemu.Instance) { i.Interrupt(asgemu.SpotNotice) })
		deadline, _ := ctx.Deadline()
		assert.Equal(w, 95*time.Second, time.Until(deadline))
	})
}

func TestADerivedTimeoutFiresThoughTheNoticeIsWithdrawn(t *testing.T) {
	simulate(t, func(w *world) {
		var withdraw func()
		ctx, _ := w.draining(func(i *asgemu.Instance) { withdraw = i.SetMetadata(noticePath, "<html>") })
		derived, cancel := context.WithTimeout(ctx, 5*time.Minute)
		defer cancel()
		withdraw()
		w.pass(5 * time.Minute)
		assert.ErrorIs(w, derived.Err(), context.DeadlineExceeded)
		assert.NoError(w, ctx.Err())
	})
}
