package worker_test

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/jobhook"
	"github.com/holdfast/holdfast/worker"
)

// In these tests one job's trouble crosses another job's path.

func TestOneFailedDeleteInAStopCostsNoOtherJobItsCheckpoint(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.send(1, "finishes")
		w.send(1, "moves")
		r := w.start(worker.Config{Concurrency: 2}, func(ctx context.Context, m *worker.Message) error {
			if <-worker.Stopping(ctx); m.Body == "finishes" {
				return nil
			}
			time.Sleep(100 * time.Millisecond)
			return worker.Checkpoint(ctx, []byte("half"))
		})
		w.pass(time.Second)
		w.failFirst(1, deleteCall, outage)
		_, err := r.stop()
		require.NoError(w, err)
		assert.Len(w, r.seen(worker.EventSettleFailed), 1)
		assert.Len(w, r.seen(worker.EventMoved), 1)
	})
}

func TestAStuckDeleteLeavesTheRestOfItsBatchProtected(t *testing.T) {
	batchScenario(t, "jobs", threeReceives, func(w *world) {
		long, g := w.send(1, "long"), newGuard()
		for receive := 1; receive < 3; receive++ { // on its last receive it gets a call of its own
			_, err := w.client.ReceiveMessage(w.Context(), &sqs.ReceiveMessageInput{QueueUrl: &w.queue.URL})
			require.NoError(w, err)
			w.queue.Lapse(long, receive)
		}
		w.send(1, "quick")
		w.cloud.Fail(outage, deleteCall)
		b := w.runBatches(worker.Config{Protector: g}, worker.BatchConfig{}, func(_ context.Context, batch []*worker.Message) error {
			if batch[0].Body == "long" {
				time.Sleep(30 * time.Minute)
			}
			return nil
		})
		w.pass(29 * time.Minute)
		require.Equal(w, []int{1, 1}, b.sizes())
		assert.Equal(w, 1, g.holders())
		w.pass(2 * time.Minute)
		assert.Zero(w, g.holders())
	})
}

func TestAnAbandonedHandlersSuccessCountsWhileADrainWaitsForOthers(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.send(1, "deaf")
		w.send(1, "long")
		r := w.start(worker.Config{Concurrency: 2, StallTimeout: 10 * time.Second}, func(ctx context.Context, m *worker.Message) error {
			for range map[string]int{"deaf": 20, "long": 60}[m.Body] {
				if time.Sleep(time.Second); m.Body == "long" {
					assert.NoError(w, worker.Checkpoint(ctx, nil))
				}
			}
			return nil
		})
		w.pass(time.Second)
		require.NoError(w, r.Drain(w.Context()))
		assert.Len(w, r.seen(worker.EventAbandoned), 1)
		assert.Equal(w, sqsemu.Depth{Deleted: 2}, w.queue.Depth())
	})
}

func TestAJobThatWasAbandonedTwiceLeavesItsSlotWhole(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.send(1, "job")
		var calls atomic.Int32
		r := w.start(worker.Config{JobTimeout: time.Second}, func(context.Context, *worker.Message) error {
			if calls.Add(1) < 3 {
				time.Sleep(7 * time.Second)
				return jobhook.ErrAgain
			}
			return nil
		})
		w.drain(time.Minute)
		assert.NoError(w, r.Health())
		_, err := r.stop()
		assert.NoError(w, err)
	})
}

func TestStatusMayBeReadWhileJobsMove(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.send(200, "job")
		var r *running
		r = w.start(worker.Config{Concurrency: 200}, func(ctx context.Context, _ *worker.Message) error {
			<-worker.Stopping(ctx)
			assert.NotEmpty(w, r.Status().Jobs)
			return worker.Checkpoint(ctx, []byte("half"))
		})
		w.pass(time.Second)
		_, err := r.stop()
		require.NoError(w, err)
		assert.Len(w, r.seen(worker.EventMoved), 200)
	})
}

func TestParkedMessagesInOneBatchKeepToTheBudget(t *testing.T) {
	batchScenario(t, "jobs", threeReceives, func(w *world) {
		w.send(500, "row")
		b := w.runBatches(worker.Config{NoCopies: true}, worker.BatchConfig{Size: 500}, func(context.Context, []*worker.Message) error { return errors.New("down") })
		w.pass(5 * time.Minute)
		before := len(b.sizes())
		w.pass(10 * time.Minute)
		assert.InDelta(w, 350, len(b.sizes())-before, 300, "at most about one call a second")
	})
}

func TestMiddlewareCanTellDeferFromAFailure(t *testing.T) {
	assert.ErrorIs(t, worker.Defer(time.Second), worker.ErrDeferred)
	assert.NotErrorIs(t, worker.RetryAfter(time.Second, nil), worker.ErrDeferred)
}

func TestASendThatFailsSlowlyDoesNotPutOffADeferredJob(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.send(1, "job")
		w.cloud.Fail(emulator.Fault{Delay: 15 * time.Second, Err: outage.Err}, sendCall)
		r := w.start(worker.Config{}, func(context.Context, *worker.Message) error { return worker.Defer(time.Minute) })
		w.pass(62 * time.Second)
		assert.Len(w, r.seen(worker.EventStarted), 2)
	})
}

func TestAPauseHoldsAJobThatComesDueWhileItsCopyFails(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		due := attribute.String(time.Now().Add(10 * time.Second).Format(time.RFC3339))
		w.queue.SendMessage(sqsemu.Message{Body: "1s", Attributes: attribute.Map{attribute.NotBefore: due}})
		w.cloud.Fail(emulator.Fault{Delay: 15 * time.Second, Err: outage.Err}, sendCall)
		r := w.start(worker.Config{Concurrency: 1}, nil)
		w.pass(5 * time.Second)
		r.Pause()
		w.pass(time.Minute)
		assert.Empty(w, r.seen(worker.EventStarted))

		r.Resume()
		w.drain(5 * time.Second)
		assert.Len(w, r.seen(worker.EventSucceeded), 1)
	})
}

// stuckWriter is a log that takes no line until it is closed.
type stuckWriter chan struct{}

func (s stuckWriter) Write(line []byte) (int, error) { <-s; return len(line), nil }

func TestAStopEndsInTimeThoughTheLogAndTheCopyOfALastReceiveBothHang(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.send(1, "1s")
		w.spendReceives(2)
		w.cloud.Fail(emulator.Fault{Delay: emulator.Forever}, sendCall)
		log := make(stuckWriter)
		defer close(log)
		consumer, err := worker.New(w.client, w.job, worker.Config{
			Queue: w.queue.URL, Protector: refusingGuard(), ShutdownGrace: 2 * time.Second, Logger: slog.New(slog.NewTextHandler(log, nil)),
		})
		require.NoError(w, err)
		r := &running{Worker: consumer}
		r.run(w)
		w.pass(time.Minute)
		took, _ := r.stop()
		assert.LessOrEqual(w, took, 11*time.Second)
	})
}
