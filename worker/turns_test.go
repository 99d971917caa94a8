package worker_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

func TestAKeptMessageGetsItsTurnAmongABacklogOfLongJobs(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{MaxReceives: 3}, func(w *world) {
		id := w.send(1, "1s")
		w.send(100, "1m")
		deferred := false
		w.start(worker.Config{NoCopies: true}, func(ctx context.Context, m *worker.Message) error {
			if m.ID == id && !deferred {
				deferred = true
				return worker.Defer(10 * time.Second)
			}
			return w.job(ctx, m)
		})
		w.pass(2 * time.Minute)
		assert.Equal(w, sqsemu.Deleted, w.queue.Fate(id).State)
	})
}

func TestALastReceiveWaitsOutAnAbandonedCallOfItsBatch(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{MaxReceives: 3}, func(w *world) {
		last := w.send(1, "good")
		for n := 1; n < 3; n++ {
			_, err := w.client.ReceiveMessage(w.Context(), &sqs.ReceiveMessageInput{QueueUrl: &w.queue.URL})
			require.NoError(w, err)
			w.queue.Lapse(last, n)
		}
		w.send(1, "deaf")

		cfg := worker.Config{Queue: w.queue.URL, JobTimeout: time.Minute, NoCopies: true, Logger: slog.New(slog.DiscardHandler)}
		batches, err := worker.NewBatch(w.client, func(_ context.Context, batch []*worker.Message) error {
			if batch[0].Body == "deaf" {
				time.Sleep(5 * time.Minute)
				return worker.Discard(errors.New("too late"))
			}
			return nil
		}, cfg, worker.BatchConfig{})
		require.NoError(w, err)
		(&running{Worker: batches}).run(w)
		w.pass(10 * time.Minute)
		assert.Equal(w, sqsemu.Depth{Deleted: 2}, w.queue.Depth())
	})
}

func TestADeferredJobWhoseLeaseIsLostStillWaitsForItsTime(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{MaxReceives: 5}, func(w *world) {
		w.bypassSDK()
		mend := w.cloud.Fail(outage, changeCall)
		w.send(1, "5m")
		w.start(worker.Config{NoCopies: true}, func(ctx context.Context, m *worker.Message) error {
			if w.job(ctx, m) != nil {
				mend()
				return worker.Defer(time.Hour)
			}
			return nil
		})
		w.drain(2 * time.Hour)
		runs := w.jobRuns()
		require.Len(w, runs, 2)
		assert.InDelta(w, time.Hour, runs[1].start-runs[0].end, float64(time.Second))
	})
}

// A worker that cannot read the retention may send a copy after it.
func TestACopyThatOutlivesTheRetentionDoesNotPassForRedriven(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{MaxReceives: 3, Retention: 10 * time.Minute}, func(w *world) {
		record := attribute.Record{
			Version: attribute.Version, Queue: w.queue.ARN, BodySHA256: attribute.HashBody("bad"), FirstID: "first",
			FirstSent: time.Now().Add(-11 * time.Minute).UnixMilli(), Written: time.Now().UnixMilli(), Receives: 7,
		}
		w.queue.SendMessage(sqsemu.Message{Body: "bad", Attributes: attribute.Map{attribute.Copy: record.Value()}})
		r := w.start(worker.Config{}, nil)
		w.drain(time.Minute)
		assert.Equal(w, 8, r.seen(worker.EventStarted)[0].ReceiveCount)
		assert.Equal(w, sqsemu.Depth{DeadLettered: 1}, w.queue.Depth())
	})
}
