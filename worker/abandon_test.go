package worker_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

func TestStopsDoNotDeadLetterAJobWhoseHandlerIgnoresThem(t *testing.T) {
	eachPolicy(t, "jobs", func(w *world, dead *sqsemu.Queue) {
		w.send(1, "1s")
		for range 10 {
			r := w.start(worker.Config{}, func(context.Context, *worker.Message) error {
				<-w.Context().Done()
				return nil
			})
			w.pass(6 * time.Minute) // longer than any lease
			took, err := r.stop()
			require.ErrorIs(w, err, worker.ErrAbandoned)
			assert.Less(w, took, 29*time.Second)
			w.pass(20 * time.Second)
			assert.Zero(w, w.queue.Depth().Visible, "the process may take a while to end")
		}
		w.start(worker.Config{}, nil)
		w.drain(6 * time.Minute)
		assert.Len(w, w.jobRuns(), 1)
		assert.Zero(w, dead.Depth().Visible)
	})
}

func TestAnAbandonedJobKeepsItsCheckpoint(t *testing.T) {
	scenario(t, fiveReceives, func(w *world) {
		w.send(1, "job")
		r := w.start(worker.Config{}, func(ctx context.Context, _ *worker.Message) error {
			assert.NoError(w, worker.Checkpoint(ctx, []byte("half")))
			<-w.Context().Done()
			return worker.Checkpoint(ctx, []byte("too late"))
		})
		w.pass(time.Second)
		_, err := r.stop()
		require.ErrorIs(w, err, worker.ErrAbandoned)

		resumed := make(chan string, 1)
		w.start(worker.Config{}, func(_ context.Context, m *worker.Message) error { resumed <- string(m.Checkpoint); return nil })
		assert.Equal(w, "half", <-resumed)
	})
}

func TestAMessageThatHangsItsHandlerIsDeadLetteredThoughItCheckpoints(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.send(1, "job")
		for restart := range 4 {
			r := w.start(worker.Config{JobTimeout: time.Minute}, func(ctx context.Context, _ *worker.Message) error {
				assert.NoError(w, worker.Checkpoint(ctx, []byte{byte(restart)}))
				<-w.Context().Done()
				return nil
			})
			w.pass(7 * time.Minute)
			_, _ = r.stop() // the last run gets no message
		}
		assert.Equal(w, sqsemu.Depth{DeadLettered: 1}, w.queue.Depth())
	})
}

func TestALastReceiveBehindAnAbandonedCallTakesAnotherSlot(t *testing.T) {
	batchScenario(t, "jobs", threeReceives, func(w *world) {
		last := w.send(1, "good")
		w.spendReceives(2)
		w.send(1, "deaf")
		w.pass(time.Second)
		cfg := worker.Config{Concurrency: 2, JobTimeout: time.Minute, NoCopies: true}
		w.runBatches(cfg, worker.BatchConfig{}, func(_ context.Context, batch []*worker.Message) error {
			if batch[0].Body == "deaf" {
				time.Sleep(10 * time.Minute)
			}
			return nil
		})
		w.pass(2 * time.Minute)
		assert.Equal(w, sqsemu.Deleted, w.queue.Fate(last).State)
		w.drain(time.Hour)
	})
}
