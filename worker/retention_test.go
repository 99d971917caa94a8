package worker_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/jobhook"
	"github.com/holdfast/holdfast/worker"
)

// These tests have a message wait in one worker for longer than its queue keeps it.

var tenMinutes = sqsemu.QueueConfig{MaxReceives: 3, Retention: 10 * time.Minute}

// keepBehindALongJob has a worker with one slot keep the queue's only message, and then start a job of an hour.
func (w *world) keepBehindALongJob(cfg worker.Config) *running {
	r := w.start(cfg, func(ctx context.Context, m *worker.Message) error {
		if m.Body == "1s" {
			return worker.Defer(time.Minute)
		}
		return w.job(ctx, m)
	})
	w.pass(time.Second)
	w.queue.SendMessage(sqsemu.Message{Body: "1h", GroupID: "long"})
	w.pass(time.Second)
	require.Len(w, r.Status().Waiting, 1)
	return r
}

func TestAKeptMessageThatFindsNoSlotGoesToAnotherWorkerBeforeItExpires(t *testing.T) {
	scenarioOn(t, "jobs.fifo", tenMinutes, func(w *world) {
		w.bypassSDK()
		id := w.queue.SendMessage(sqsemu.Message{Body: "1s", GroupID: "short"})
		r := w.keepBehindALongJob(worker.Config{})
		w.start(worker.Config{}, nil)

		w.pass(5 * time.Minute)
		assert.Len(w, w.queue.Fate(id).Receives, 1, "for half of the time that is left, it spends no receive")
		w.pass(time.Minute)
		assert.Equal(w, sqsemu.Deleted, w.queue.Fate(id).State)
		assert.Empty(w, r.Status().Waiting)
	})
}

func TestAKeptLastReceiveThatFindsNoSlotIsDeadLetteredInItsLastMinute(t *testing.T) {
	scenarioOn(t, "jobs.fifo", tenMinutes, func(w *world) {
		w.bypassSDK()
		dead := w.sqs.Create("dead.fifo", sqsemu.QueueConfig{})
		w.queue.SetRedrive(1, dead)
		w.queue.SendMessage(sqsemu.Message{Body: "1s", GroupID: "short"})
		r := w.keepBehindALongJob(worker.Config{})

		w.pass(8*time.Minute + 50*time.Second)
		assert.Zero(w, dead.Depth().Visible)
		w.pass(10 * time.Second)
		assert.Equal(w, 1, dead.Depth().Visible)
		assert.Contains(w, r.logs.String(), "cannot start before its message would expire")
	})
}

func TestAMessageThatGetsNoProtectionGoesToAnotherWorkerBeforeItExpires(t *testing.T) {
	scenario(t, tenMinutes, func(w *world) {
		w.bypassSDK()
		id := w.send(1, "1s")
		refused := w.start(worker.Config{Protector: refusingGuard()}, nil)
		refused.Pause()
		w.start(worker.Config{}, nil)
		w.pass(6 * time.Minute)
		assert.Equal(w, sqsemu.Deleted, w.queue.Fate(id).State)
	})
}

func TestABatchStartsBeforeItsOldestMessageExpires(t *testing.T) {
	batchScenario(t, "jobs", tenMinutes, func(w *world) {
		w.send(1, "row")
		w.runBatches(worker.Config{}, worker.BatchConfig{Wait: time.Hour}, nil)
		w.pass(6 * time.Minute)
		assert.Equal(w, sqsemu.Depth{Deleted: 1}, w.queue.Depth())
	})
}

// splitABatch has a worker hold three messages behind a call of nine minutes.
func (w *world) splitABatch(cfg worker.Config) *batchWorker {
	w.send(4, "row")
	w.spendReceives(1) // after which a batch of four holds one
	w.pass(time.Second)
	slow := w.runBatches(cfg, worker.BatchConfig{Size: 4}, func(context.Context, []*worker.Message) error {
		time.Sleep(9 * time.Minute)
		return nil
	})
	w.pass(5 * time.Second)
	require.Equal(w, 4, w.queue.Depth().InFlight)
	return slow
}

func TestAMessageBehindOthersInItsBatchGoesToAnotherWorkerBeforeItExpires(t *testing.T) {
	for name, denied := range map[string][]string{"the retention is known": nil, "it cannot be read": {attributesCall}} {
		t.Run(name, func(t *testing.T) {
			scenario(t, sqsemu.QueueConfig{MaxReceives: 10, Retention: 10 * time.Minute}, func(w *world) {
				for _, action := range denied {
					w.cloud.Deny(action)
				}
				slow := w.splitABatch(worker.Config{})
				other := w.start(worker.Config{}, func(context.Context, *worker.Message) error { return nil })

				w.pass(10 * time.Minute)
				assert.Zero(w, w.queue.Depth().Expired)
				assert.Len(w, other.seen(worker.EventSucceeded), 3)
				assert.Equal(w, []int{1}, slow.sizes())
			})
		})
	}
}

func TestAnUnknownRetentionCostsAWaitingMessageNoReceive(t *testing.T) {
	batchScenario(t, "jobs", sqsemu.QueueConfig{MaxReceives: 2}, func(w *world) {
		w.cloud.Deny(attributesCall)
		w.splitABatch(worker.Config{NoCopies: true})
		w.pass(time.Hour)
		assert.Equal(w, sqsemu.Depth{Deleted: 4}, w.queue.Depth())
	})
}

func TestAMessageThatWasKeptBeforeTheRetentionWasKnownLeavesBeforeItExpires(t *testing.T) {
	scenarioOn(t, "jobs.fifo", tenMinutes, func(w *world) {
		w.bypassSDK()
		end := w.cloud.Fail(outage, attributesCall)
		id := w.queue.SendMessage(sqsemu.Message{Body: "1s", GroupID: "short"})
		w.keepBehindALongJob(worker.Config{})
		end()
		w.start(worker.Config{}, nil)
		w.pass(10 * time.Minute)
		assert.Equal(w, sqsemu.Deleted, w.queue.Fate(id).State)
	})
}

func TestAKeptMessageThatIsDueInItsLastSecondsLeavesBeforeItExpires(t *testing.T) {
	scenarioOn(t, "jobs.fifo", sqsemu.QueueConfig{MaxReceives: 3, Retention: 64 * time.Second}, func(w *world) {
		w.bypassSDK()
		id := w.queue.SendMessage(sqsemu.Message{Body: "1s", GroupID: "short"})
		w.keepBehindALongJob(worker.Config{})
		w.start(worker.Config{}, func(context.Context, *worker.Message) error { return nil })
		w.pass(2 * time.Minute)
		assert.Equal(w, sqsemu.Deleted, w.queue.Fate(id).State)
	})
}

func TestAMessageInItsLastSecondStillWaitsForAProtectorsAnswer(t *testing.T) {
	scenario(t, tenMinutes, func(w *world) {
		w.bypassSDK()
		w.send(1, "1s")
		w.pass(10*time.Minute - time.Second)
		g := refusingGuard()
		r := w.start(worker.Config{Protector: g}, nil)
		w.pass(4 * time.Second)
		close(g.granted)
		w.pass(2 * time.Second)
		assert.Len(w, w.jobRuns(), 1)
		assert.Empty(w, r.seen(worker.EventProtectFailed))
	})
}

func TestARandomLeaseEndsBeforeItsMessageExpires(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{MaxReceives: 5, Retention: 4 * time.Minute}, func(w *world) {
		w.bypassSDK()
		w.send(20, "1m")
		w.spendReceives(1)
		w.pass(time.Second)
		w.start(worker.Config{Concurrency: 20}, nil)
		w.pass(time.Second)
		for _, f := range w.queue.Fates() {
			require.NotEmpty(w, f.Changes)
			assert.LessOrEqual(w, f.Changes[len(f.Changes)-1].Timeout, 2*time.Minute)
		}
	})
}

func TestTheBreakerDoesNotPaceYoungMessagesWhileAnOldOneMayBeBehindThem(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{MaxReceives: 5, Retention: time.Hour}, func(w *world) {
		w.bypassSDK()
		w.send(1, "old")
		w.pass(50 * time.Minute)
		r := w.start(worker.Config{}, downDatabase().handle)
		w.pass(time.Second)
		w.send(100, "young")
		w.pass(30 * time.Second)
		require.Len(w, r.seen(worker.EventBreakerOpened), 1)
		retries := func(e worker.Event) bool { return e.ReceiveCount > 1 }
		assert.Len(w, slices.DeleteFunc(r.seen(worker.EventStarted), retries), 101)
	})
}

func TestAPrefetchedRedeliveryLeavesBeforeAnUnknownRetentionEnds(t *testing.T) {
	scenario(t, tenMinutes, func(w *world) {
		sdk := w.client.(*sqs.Client)
		w.client = turnsSlow{sdk, time.Now().Add(time.Second)}
		w.latency(10 * time.Millisecond)
		w.cloud.Deny(attributesCall)
		w.send(2000, "1ms")
		w.start(worker.Config{Queue: w.queue.ARN, Sender: sdk}, nil)
		w.pass(20 * time.Second)
		require.Greater(w, w.queue.Depth().InFlight, 1)
		w.pass(5 * time.Minute)
		assert.Equal(w, 1, w.queue.Depth().InFlight)
	})
}

func TestAJobThatCannotStartYetIsDeadLetteredBeforeItExpires(t *testing.T) {
	scenario(t, tenMinutes, func(w *world) {
		w.send(1, "job")
		w.start(worker.Config{}, func(context.Context, *worker.Message) error { return jobhook.ErrAgain })
		w.pass(9 * time.Minute)
		assert.Zero(w, w.queue.Depth().DeadLettered)
		w.pass(time.Hour)
		assert.Zero(w, w.queue.Depth().Expired)
		assert.Equal(w, 1, w.queue.Depth().DeadLettered)
	})
}

func TestLastReceivesThatRunOneByOneAreNotCutOffBySQSsTwelveHours(t *testing.T) {
	batchScenario(t, "jobs", threeReceives, func(w *world) {
		w.send(10, "90m")
		w.spendReceives(2)
		w.pass(time.Second)
		w.runBatches(worker.Config{}, worker.BatchConfig{}, func(ctx context.Context, batch []*worker.Message) error { return w.job(ctx, batch[0]) })
		w.drain(24 * time.Hour)
		assert.Zero(w, w.queue.Depth().DeadLettered)
	})
}

// A copy starts SQS's count again, so two duplicates of a job that kills its process would take turns for ever.
func TestAJobThatCannotStartYetIsNotCopiedForAnUnknownRetention(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.cloud.Deny(attributesCall)
		w.send(1, "job")
		w.start(worker.Config{}, func(context.Context, *worker.Message) error { return jobhook.ErrAgain })
		w.pass(20 * time.Minute)
		assert.Zero(w, w.cloud.Calls()[sendCall])
		assert.Equal(w, 1, w.queue.Depth().InFlight)
	})
}

// The last copy waits up to 4 minutes, and five receives take up to 155 s more.
func TestWithUnreadableAttributesABadMessageIsDeadLetteredAndDoesNotExpire(t *testing.T) {
	eachMaxReceives(t, func(t *testing.T, maxReceives int) {
		scenario(t, sqsemu.QueueConfig{MaxReceives: maxReceives, Retention: 7 * time.Minute}, func(w *world) {
			w.bypassSDK()
			w.cloud.Deny(attributesCall)
			w.send(5, "bad")
			w.start(worker.Config{Queue: w.queue.ARN}, func(context.Context, *worker.Message) error { return errDatabaseDown })

			w.pass(time.Hour)
			assert.Zero(w, w.queue.Depth().DeadLettered)
			w.drain(15 * time.Minute)
			assert.Equal(w, 5, w.queue.Depth().DeadLettered)
			assert.Zero(w, w.queue.Depth().Expired)
		})
	})
}
