package worker_test

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// quickBackoff keeps the timing of a worker without a breaker.
func quickBackoff(*worker.Message, error) time.Duration { return 4 * time.Second }

func TestQuickFailuresEarnNoPrefetchForTheLongJobsThatFollow(t *testing.T) {
	for _, spell := range []time.Duration{time.Second, 6 * time.Second, 9 * time.Second, 13 * time.Second} {
		for _, slots := range []int{1, 4} {
			scenario(t, sqsemu.QueueConfig{MaxReceives: 3}, func(w *world) {
				w.bypassSDK()
				w.latency(10 * time.Millisecond)
				w.send(1000, "30m")
				w.start(worker.Config{Concurrency: slots, Backoff: quickBackoff}, func(ctx context.Context, m *worker.Message) error {
					if w.now() < spell {
						time.Sleep(time.Millisecond)
						return errBoom
					}
					return w.job(ctx, m)
				})

				w.pass(spell + 10*time.Second)

				assert.Equal(w, len(w.jobRuns()), w.queue.Depth().InFlight, "%d slots, after %v", slots, spell)
			})
		}
	}
}

// spendReceives receives every visible message so many times, as workers that crashed
// would have, and leaves them hidden for a second.
func (w *world) spendReceives(times int) {
	for i := range times {
		if i > 0 {
			w.pass(time.Second)
		}
		for w.queue.Depth().Visible > 0 {
			_, err := w.sqs.Client(nil).ReceiveMessage(w.Context(), &sqs.ReceiveMessageInput{QueueUrl: &w.queue.URL, MaxNumberOfMessages: 10, VisibilityTimeout: 1})
			require.NoError(w, err)
		}
	}
}

// redeliverAmongQuickJobs makes 15 long jobs, received twice before, come back
// while a worker with one slot is prefetching quick ones.
func (w *world) redeliverAmongQuickJobs(cfg worker.Config) *running {
	w.bypassSDK()
	w.send(15, "30m")
	w.spendReceives(2)
	w.latency(10 * time.Millisecond)
	w.send(2000, "1ms")
	return w.start(cfg, nil)
}

func TestAPrefetchedRedeliveryWaitsOnlySecondsForASlot(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{MaxReceives: 5}, func(w *world) {
		w.redeliverAmongQuickJobs(worker.Config{})

		w.pass(20 * time.Second)

		assert.Equal(w, 1, w.queue.Depth().InFlight)
	})
}

func TestAPrefetchedMessageOnItsLastReceiveTakesTheNextSlot(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{MaxReceives: 3}, func(w *world) {
		w.redeliverAmongQuickJobs(worker.Config{})

		w.drain(8 * time.Hour)

		assert.Equal(w, sqsemu.Depth{Deleted: 2015}, w.queue.Depth())
	})
}
