package main

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/trackstore"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/track"
)

// workTracked runs a tracked worker until the test ends.
func (w *world) workTracked(name string, cfg worker.Config, handle worker.Handler) {
	store, err := trackstore.Open("dynamodb:table", w.cloud.Config())
	require.NoError(w, err)
	tracker, err := track.New(store, track.Config{Name: name})
	require.NoError(w, err)
	w.work(cfg, tracker.Handler(handle))
}

func TestAJobIsShownAndCancelledByItsKey(t *testing.T) {
	const job = " -queue jobs -track dynamodb:table "
	inWorld(t, "jobs", func(w *world) {
		w.queue.SetRedrive(5, w.dead)
		w.workTracked("jobs", worker.Config{Concurrency: 2}, func(ctx context.Context, m *worker.Message) error {
			if m.Body == "long" {
				<-ctx.Done()
			}
			return context.Cause(ctx)
		})
		long := w.ok("send -queue jobs long") // with its line ending, as a script may pass it on
		w.ok("send -queue jobs -key short short")
		time.Sleep(time.Minute)
		assert.Regexp(t, `^key: +`+long+`state: +running\nruns: +1\nmachine: .*\nmessage id: .*\nstarted: +2000-01-01T00:00:00Z \(1m0s ago\)\nupdated: `, w.ok("job show"+job, long))

		assert.Contains(t, w.ok("job cancel"+job, long), "It is running on")
		time.Sleep(time.Minute)
		assert.Equal(t, track.Cancelled, decodeLines[jobReport](w, w.ok("job show"+job+long+" -json"))[0].State)
		assert.Empty(t, left(w.queue))

		assert.Equal(t, result{flags.ExitFailed, "", "holdfast: job \"short\" is already done, so it is too late to cancel it\n"}, w.run("job cancel"+job+"short"))
		assert.Contains(t, w.run("job show"+job+"-track-name other short").stdout, "unknown")
		assert.Contains(t, w.ok("job cancel"+job+"typo"), "No worker has seen it yet")

		w.cloud.Deny("dynamodb:GetItem")
		r := w.run("job show" + job + "short")
		assert.Equal(t, flags.ExitFailed, r.code)
		assert.Contains(t, r.stderr, "dynamodb:GetItem")
	})
}

func TestTheTrackerKnowsAReasonThatTheMessageDoesNotCarry(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		w.workTracked("renders", worker.Config{NoCopies: true, RetryFor: -1}, func(_ context.Context, m *worker.Message) error { return errors.New("cannot " + m.Body) })
		w.ok("send -queue jobs paint")
		w.queue.Send("draw") // with no key
		time.Sleep(5 * time.Minute)
		assert.NotContains(t, w.ok("dead list -queue jobs"), "cannot")

		w.app.environ = []string{"HOLDFAST_TRACK=dynamodb:table", "HOLDFAST_TRACK_NAME=renders"}
		assert.True(t, strings.HasSuffix(w.ok("dead list -queue jobs"), "1  cannot draw\n      1  cannot paint\n"))
		assert.Contains(t, w.run("dead redrive -queue jobs -match", "cannot paint").stdout, "Sent 1 message")
	})
}
