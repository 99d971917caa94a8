package worker_test

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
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

// turnsSlow makes every message that arrives after a given time a redelivery of a long job.
type turnsSlow struct {
	worker.Client
	at time.Time
}

func (c turnsSlow) ReceiveMessage(ctx context.Context, in *sqs.ReceiveMessageInput, _ ...func(*sqs.Options)) (*sqs.ReceiveMessageOutput, error) {
	out, err := c.Client.ReceiveMessage(ctx, in)
	if err == nil && time.Now().After(c.at) {
		for i := range out.Messages {
			out.Messages[i].Body, out.Messages[i].Attributes["ApproximateReceiveCount"] = new("30m"), "2"
		}
	}
	return out, err
}

func TestAPrefetchedRedeliveryIsKeptOnlyUntilTheRedrivePolicyIsRead(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{MaxReceives: 5}, func(w *world) {
		w.bypassSDK()
		w.client = turnsSlow{w.client, time.Now().Add(time.Second)}
		w.latency(10 * time.Millisecond)
		end := w.cloud.Fail(outage, "sqs:GetQueueAttributes")
		w.send(2000, "1ms")
		w.start(worker.Config{}, nil)
		w.pass(20 * time.Second)
		require.Greater(w, w.queue.Depth().InFlight, 1, "any of them may be on its last receive")

		end()
		w.pass(time.Minute)

		assert.Equal(w, 1, w.queue.Depth().InFlight)
	})
}

func TestWithoutCopiesAPrefetchedMessageOnItsLastReceiveTakesTheNextSlot(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{MaxReceives: 3}, func(w *world) {
		w.redeliverAmongQuickJobs(worker.Config{NoCopies: true})

		w.drain(8 * time.Hour)

		assert.Equal(w, sqsemu.Depth{Deleted: 2015}, w.queue.Depth())
	})
}
