package worker_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
)

func TestARivalGetsNoneOf500RunningJobsOverASlowNetwork(t *testing.T) {
	for _, denied := range []bool{false, true} {
		scenario(t, sqsemu.QueueConfig{Visibility: 300 * time.Second}, func(w *world) {
			w.bypassSDK()
			w.latency(200 * time.Millisecond)
			if denied {
				w.cloud.Deny("sqs:GetQueueAttributes")
			}
			w.send(500, "6m")
			w.start(worker.Config{Concurrency: 500}, nil)
			w.pass(3 * time.Second)
			require.Len(w, w.jobRuns(), 500)
			rival := w.start(worker.Config{Concurrency: 10}, nil)

			w.drain(7 * time.Minute)

			assert.Empty(w, rival.seen(worker.EventStarted))
			for _, fate := range w.queue.Fates() {
				require.Len(w, fate.Receives, 1)
				require.Equal(w, time.Minute, fate.Changes[0].Timeout)
			}
		})
	}
}

func TestJobsLongerThanTheQueuesTimeoutRunOnce(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{Visibility: 5 * time.Second}, func(w *world) {
		w.send(10, "8s")
		cfg := worker.Config{Concurrency: 2, MinLease: 2 * time.Second}
		w.start(cfg, nil)
		w.start(cfg, nil)

		w.drain(time.Minute)

		assert.Len(w, w.jobRuns(), 10)
	})
}

func TestALeaseIsAQuarterOfTheJobsAgeAndIsRenewedEarly(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		id := w.send(1, "30m")
		w.start(worker.Config{}, nil)
		w.drain(31 * time.Minute)

		fate := w.queue.Fate(id)
		last := sqsemu.Change{At: fate.Receives[0].At, Timeout: time.Minute}
		for _, change := range fate.Changes {
			age := change.At.Sub(fate.Receives[0].At)
			assert.Equal(w, min(max(age/4, time.Minute), 5*time.Minute).Truncate(time.Second), change.Timeout)
			assert.LessOrEqual(w, change.At.Sub(last.At), last.Timeout/2)
			last = change
		}
		assert.Equal(w, 5*time.Minute, last.Timeout)
	})
}

func TestA30MinuteJobRidesOutA2MinuteOutageAnywhereAfterIts20thMinute(t *testing.T) {
	testenv.Slow(t)
	for name, fault := range map[string]emulator.Fault{"errors": outage, "stalls": {Delay: emulator.Forever}} {
		for start := 20 * time.Minute; start < 30*time.Minute; start += 5 * time.Second {
			scenario(t, sqsemu.QueueConfig{}, func(w *world) {
				w.bypassSDK()
				w.send(1, "30m")
				w.start(worker.Config{Concurrency: 2}, nil) // the spare slot takes any redelivery
				w.pass(start)
				end := w.cloud.Fail(fault)
				w.pass(2 * time.Minute)
				end()
				w.drain(20 * time.Minute)

				assert.Equal(w, []jobRun{{body: "30m", end: 30 * time.Minute}}, w.jobRuns(), "%s from %v", name, start)
			})
		}
	}
}

func TestAHandlerIsToldBeforeItsLeaseRunsOut(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		id := w.send(1, "1h")
		r := w.start(worker.Config{}, nil)
		w.cloud.Fail(outage)

		w.pass(59*time.Second + time.Millisecond)

		assert.Equal(w, sqsemu.InFlight, w.queue.Fate(id).State)
		assert.Equal(w, worker.ErrLeaseLost, w.jobRuns()[0].cause)
		assert.Len(w, r.seen(worker.EventLeaseLost), 1)
		assert.Empty(w, r.seen(worker.EventSettleFailed), "a lost message is not ours to release")
	})
}

func TestAHandlerIsToldInTimeWhenItsMessageArrivedLate(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.failFirst(1, receiveCall, emulator.Fault{ReplyDelay: 29 * time.Second})
		w.cloud.Fail(outage, changeCall)
		w.send(1, "1h")
		w.start(worker.Config{}, nil)

		w.pass(time.Minute)

		assert.Equal(w, jobRun{"1h", 29 * time.Second, 59 * time.Second, worker.ErrLeaseLost}, w.jobRuns()[0])
	})
}

func TestAHandlerIsToldWhenSQSDisownsItsHandle(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		id := w.send(1, "1h")
		w.start(worker.Config{}, nil)
		w.start(worker.Config{}, nil)
		w.queue.Duplicate(id)

		w.pass(30 * time.Second)

		runs := w.jobRuns()
		require.Len(w, runs, 2)
		assert.Equal(w, worker.ErrLeaseLost, runs[0].cause)
		assert.NoError(w, runs[1].cause)
	})
}

func TestAJobThatFinishesAfterLosingItsLeaseIsStillDeleted(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		id := w.send(1, "x")
		w.cloud.Fail(outage, changeCall)
		w.start(worker.Config{}, func(ctx context.Context, _ *worker.Message) error {
			<-ctx.Done()
			return nil
		})

		w.drain(2 * time.Minute)

		assert.Len(w, w.queue.Fate(id).Receives, 1)
	})
}

func TestA13HourJobIsCancelledBeforeSQSsLimit(t *testing.T) {
	for _, timeout := range []time.Duration{0, 12 * time.Hour} {
		scenario(t, sqsemu.QueueConfig{MaxReceives: 1}, func(w *world) {
			w.bypassSDK()
			w.latency(time.Second)
			r := w.start(worker.Config{JobTimeout: timeout, RetryFor: -1}, nil)
			w.pass(19 * time.Second) // the 12 hours count from the poll's start
			w.send(1, "13h")

			w.drain(13 * time.Hour)

			runs := w.jobRuns()
			require.Len(w, runs, 1)
			assert.Equal(w, context.DeadlineExceeded, runs[0].cause)
			assert.InDelta(w, 12*time.Hour-30*time.Second, runs[0].end, float64(29*time.Second))
			assert.Empty(w, r.seen(worker.EventRenewFailed))
			assert.Empty(w, r.seen(worker.EventSettleFailed))
		})
	}
}

func TestARetryDelayIsTrimmedToWhatIsLeftOf12Hours(t *testing.T) {
	for _, delay := range []time.Duration{12 * time.Hour, 1<<63 - 1} {
		scenario(t, sqsemu.QueueConfig{}, func(w *world) {
			id := w.send(1, "1m")
			r := w.start(worker.Config{}, func(ctx context.Context, m *worker.Message) error {
				return worker.RetryAfter(delay, w.job(ctx, m))
			})

			w.pass(2 * time.Minute)

			assert.WithinDuration(w, w.began.Add(12*time.Hour), w.queue.Fate(id).VisibleAt, 20*time.Second)
			assert.Empty(w, r.seen(worker.EventSettleFailed))
		})
	}
}

func TestALateRenewalCannotOverwriteARetryDelay(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.failFirst(1, changeCall, emulator.Fault{Delay: 5 * time.Second}) // sent at 24 s
		id := w.send(1, "25s")
		w.start(worker.Config{}, func(ctx context.Context, m *worker.Message) error {
			return worker.RetryAfter(time.Hour, w.job(ctx, m))
		})

		w.pass(time.Minute)

		changes := w.queue.Fate(id).Changes
		require.Len(w, changes, 2)
		assert.Equal(w, time.Hour, changes[1].Timeout)
	})
}

func TestRenewalsDoNotQueueBehindStalledDeletes(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.bypassSDK()
		end := w.cloud.Fail(emulator.Fault{Delay: emulator.Forever}, deleteCall)
		w.send(1500, "1s")
		w.start(worker.Config{Concurrency: 1501}, nil)
		w.pass(90 * time.Second)
		end()

		w.drain(time.Minute)

		assert.Len(w, w.jobRuns(), 1500)
	})
}

func TestThousandsOfLongJobsAreRenewedInFullBatches(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		const jobs = 2000
		w.bypassSDK()
		w.latency(10 * time.Millisecond)
		w.send(jobs, "1h")
		w.start(worker.Config{Concurrency: jobs}, nil)

		w.pass(70 * time.Second)

		renewals := 0
		for _, fate := range w.queue.Fates() {
			require.Len(w, fate.Receives, 1)
			require.Equal(w, sqsemu.InFlight, fate.State)
			renewals += len(fate.Changes)
		}
		assert.Equal(w, renewals, 10*w.cloud.Calls()[changeCall])
	})
}

func TestASlowCallbackDelaysNoRenewalOrDelete(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		stuck := make(chan struct{})
		defer close(stuck)
		w.send(2, "5m")
		r := w.start(worker.Config{OnEvent: func(worker.Event) { <-stuck }}, nil)

		w.drain(11 * time.Minute)
		took, err := r.stop()

		assert.Len(w, w.jobRuns(), 2)
		assert.NoError(w, err)
		assert.LessOrEqual(w, took, 2*time.Second)
	})
}

func TestPartOfARenewalBatchCanFail(t *testing.T) {
	faults := newEntryFaults("sqs:ChangeMessageVisibility")
	scenario(t, sqsemu.QueueConfig{EntryFault: faults.next}, func(w *world) {
		flaky, refused := w.send(1, "2m"), w.send(1, "3m")
		faults.set(flaky, 500)
		faults.set(refused, 400)
		r := w.start(worker.Config{Concurrency: 2}, nil)

		w.pass(30 * time.Second)

		assert.Len(w, w.queue.Fate(flaky).Changes, 1, "retried")
		assert.Empty(w, w.queue.Fate(refused).Changes)
		lost := r.seen(worker.EventLeaseLost)
		require.Len(w, lost, 1)
		assert.Equal(w, refused, lost[0].MessageID)
		assert.ErrorIs(w, lost[0].Err, worker.ErrLeaseLost)
	})
}
