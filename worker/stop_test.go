package worker_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

func TestAnIdleWorkerStopsInASecondAndItsStrayPollHidesAMessageForOneLease(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{Visibility: 30 * time.Minute}, func(w *world) {
		took, err := w.start(worker.Config{}, nil).stop()
		assert.NoError(w, err)
		assert.Equal(w, time.Second, took)

		w.pass(time.Second)
		id := w.send(1, "0s")
		w.start(worker.Config{}, nil)
		w.drain(2 * time.Minute)

		fate := w.queue.Fate(id)
		require.Len(w, fate.Receives, 2, "the dropped poll took it first")
		assert.Equal(w, time.Minute, fate.SettledAt.Sub(fate.SentAt))
	})
}

func TestAStopDeletesWhatFinishesAndHandsBackWhatDoesNot(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		quick, slow := w.send(1, "10s"), w.send(1, "1h")
		r := w.start(worker.Config{Concurrency: 2, MinLease: 2 * time.Second}, nil)

		took, err := r.stop()

		assert.NoError(w, err)
		assert.Equal(w, 20*time.Second, took)
		assert.Equal(w, sqsemu.Deleted, w.queue.Fate(quick).State)
		assert.Equal(w, sqsemu.Visible, w.queue.Fate(slow).State)
		assert.Empty(w, r.seen(worker.EventLeaseLost), "renewals go on during the stop")
		assert.Len(w, r.seen(worker.EventInterrupted), 1)
	})
}

func TestEveryFinishedJobIsDeletedBeforeRunReturns(t *testing.T) {
	for _, n := range []int{1, 9, 10, 11} {
		scenario(t, sqsemu.QueueConfig{}, func(w *world) {
			w.cloud.Fail(emulator.Fault{Delay: 100 * time.Millisecond}, deleteCall)
			w.send(n, "1s")
			r := w.start(worker.Config{Concurrency: n}, nil)
			w.pass(time.Second)

			took, err := r.stop()

			assert.NoError(w, err)
			assert.Equal(w, n, w.queue.Depth().Deleted)
			assert.Less(w, took, 2*time.Second)
		})
	}
}

func TestAStopInAnOutageKeepsTryingAndEndsInside30Seconds(t *testing.T) {
	for lasts, want := range map[time.Duration]sqsemu.State{26 * time.Second: sqsemu.Deleted, time.Hour: sqsemu.InFlight} {
		scenario(t, sqsemu.QueueConfig{}, func(w *world) {
			id := w.send(1, "1s")
			r := w.start(worker.Config{}, nil)
			defer time.AfterFunc(lasts, w.cloud.Fail(outage)).Stop()

			took, err := r.stop()

			assert.NoError(w, err)
			assert.LessOrEqual(w, took, 28*time.Second)
			assert.Equal(w, want, w.queue.Fate(id).State)
		})
	}
}

func TestAStoppingWorkersOwnDroppedPollDoesNotTakeWhatItHandsBack(t *testing.T) {
	for _, result := range []error{worker.ErrShutdown, worker.RetryAfter(0, nil)} {
		scenario(t, sqsemu.QueueConfig{}, func(w *world) {
			id := w.send(1, "0s")
			r := w.start(worker.Config{Concurrency: 2}, func(ctx context.Context, _ *worker.Message) error {
				<-worker.Stopping(ctx)
				return result
			})
			took, _ := r.stop()
			w.start(worker.Config{}, nil)

			assert.Equal(w, time.Second, took)
			assert.Less(w, w.drain(2*time.Minute), 7*time.Second)
			assert.Len(w, w.queue.Fate(id).Receives, 2)
		})
	}
}

func TestADeleteThatHangsAtTheEndOfAStopIsMadeAgain(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.send(10, "19s")
		w.failFirst(1, deleteCall, emulator.Fault{Delay: emulator.Forever})

		_, err := w.start(worker.Config{Concurrency: 10}, nil).stop()

		assert.NoError(w, err)
		assert.Equal(w, 10, w.queue.Depth().Deleted)
	})
}

func TestAFailingEntryIsTriedAgainAtTheEndOfAStop(t *testing.T) {
	for range 100 { // its backoff is random
		var healed atomic.Bool
		fault := func(string, string) *emulator.Error {
			if healed.Load() {
				return nil
			}
			return emulator.Errorf(500, "Injected", "fault")
		}
		scenario(t, sqsemu.QueueConfig{EntryFault: fault}, func(w *world) {
			w.bypassSDK()
			w.send(1, "0s")
			r := w.start(worker.Config{MinLease: time.Hour}, nil)
			w.pass(time.Minute)
			assert.ErrorContains(w, r.Health(), "deletes have failed")
			time.AfterFunc(20*time.Second, func() { healed.Store(true) })

			_, _ = r.stop()

			require.Equal(w, 1, w.queue.Depth().Deleted)
		})
	}
}

func TestADeleteThatCannotBeMadeHoldsADrainFor15MinutesOrUntilItsDeadline(t *testing.T) {
	for budget, want := range map[time.Duration]error{time.Minute: context.DeadlineExceeded, 24 * time.Hour: nil} {
		scenario(t, sqsemu.QueueConfig{}, func(w *world) {
			w.cloud.Deny(deleteCall)
			w.send(1, "0s")
			r := w.start(worker.Config{}, nil)
			ctx, cancel := context.WithTimeout(w.Context(), budget)
			defer cancel()

			assert.Equal(w, want, r.Drain(ctx))
			assert.InDelta(w, min(budget, 15*time.Minute), w.now(), float64(10*time.Second))
		})
	}
}

func Test100WorkersStoppingTogetherDeadLetterNothing(t *testing.T) {
	checkpointing := func(*world) worker.Handler {
		return func(ctx context.Context, _ *worker.Message) error {
			<-worker.Stopping(ctx)
			return worker.ErrShutdown
		}
	}
	for name, handler := range map[string]func(*world) worker.Handler{
		"jobs that finish":     func(w *world) worker.Handler { return w.job },
		"jobs that checkpoint": checkpointing,
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, sqsemu.QueueConfig{MaxReceives: 3}, func(w *world) {
				w.bypassSDK()
				w.latency(20 * time.Millisecond)
				for i := range 100 {
					r := w.start(worker.Config{}, handler(w))
					time.AfterFunc(time.Second+time.Duration(i)*10*time.Millisecond, r.cancel)
				}
				for range 30 { // few enough that polls are left over to swallow what comes back
					w.send(1, "2s")
					w.pass(100 * time.Millisecond)
				}
				w.pass(2 * time.Second)

				w.start(worker.Config{Concurrency: 30}, nil)
				w.drain(5 * time.Minute)

				assert.Equal(w, sqsemu.Depth{Deleted: 30 + w.cloud.Calls()[sendCall]}, w.queue.Depth())
			})
		})
	}
}

func TestDrainWaitsForALongJobAndTakesNoOther(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.send(2, "3h")
		r := w.start(worker.Config{}, nil)

		assert.NoError(w, r.Drain(w.Context()))

		assert.Equal(w, 3*time.Hour, w.now())
		assert.NoError(w, r.wait())
		assert.Equal(w, sqsemu.Depth{Visible: 1, Deleted: 1}, w.queue.Depth())
	})
}

func TestTheEarlierOfTheTwoBudgetsWins(t *testing.T) {
	for _, tc := range []struct {
		drain, want time.Duration
		err         error
	}{{time.Hour, 30 * time.Second, nil}, {15 * time.Second, 15 * time.Second, context.DeadlineExceeded}} {
		scenario(t, sqsemu.QueueConfig{}, func(w *world) {
			var deadlines []time.Duration
			id := w.send(1, "x")
			r := w.start(worker.Config{}, func(ctx context.Context, m *worker.Message) error {
				_, ok := worker.StopDeadline(ctx)
				assert.False(w, ok)
				<-worker.Stopping(ctx)
				for _, pause := range []time.Duration{0, 11 * time.Second} {
					time.Sleep(pause)
					deadline, _ := worker.StopDeadline(ctx)
					deadlines = append(deadlines, deadline.Sub(w.began))
				}
				return w.work(ctx, m, 24*time.Hour)
			})
			time.AfterFunc(10*time.Second, r.cancel)
			ctx, cancel := context.WithTimeout(w.Context(), tc.drain)
			defer cancel()

			assert.Equal(w, tc.err, r.Drain(ctx))

			assert.Equal(w, tc.want, w.now())
			assert.Equal(w, []time.Duration{tc.drain, tc.want}, deadlines)
			assert.Equal(w, worker.ErrShutdown, w.jobRuns()[0].cause)
			assert.Equal(w, sqsemu.Visible, w.queue.Fate(id).State)
		})
	}
}

func TestADrainWithNoRunEndsOnlyTheNextRun(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.send(2, "1s")
		r := w.start(worker.Config{}, nil)
		assert.ErrorIs(w, r.Run(w.Context()), worker.ErrRunning)
		require.NoError(w, r.Drain(w.Context()))

		assert.NoError(w, r.Drain(w.Context()))
		assert.NoError(w, r.Run(w.Context()))
		assert.Equal(w, time.Second, w.now())

		r.run(w)
		w.drain(time.Minute)
	})
}

func TestAHandlerThatIgnoresCancellationIsAbandonedAndKeepsItsSlot(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		g, stuck := newGuard(), make(chan struct{})
		id := w.send(1, "0s")
		r := w.start(worker.Config{JobTimeout: 10 * time.Second, Protector: g}, func(ctx context.Context, m *worker.Message) error {
			if m.ReceiveCount == 1 {
				<-stuck
				return nil
			}
			return w.job(ctx, m)
		})

		w.pass(15 * time.Second)
		assert.Len(w, r.seen(worker.EventAbandoned), 1)
		assert.Zero(w, g.holders())
		w.pass(time.Minute)
		assert.Equal(w, sqsemu.InFlight, w.queue.Fate(id).State, "it stays hidden while its handler lives")
		_, err := r.stop()
		assert.ErrorIs(w, err, worker.ErrAbandoned)

		r.run(w)
		w.pass(time.Minute)
		assert.Empty(w, w.jobRuns(), "the slot is taken in the next Run too")
		close(stuck)
		w.drain(time.Minute)
		_, err = r.stop()
		assert.NoError(w, err)
	})
}

func TestAHandlersContextKeepsRunsValuesButNotItsCancellation(t *testing.T) {
	type key struct{}
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.send(1, "x")
		ctx, cancel := context.WithCancel(context.WithValue(w.Context(), key{}, "value"))
		var saw string
		consumer, err := worker.New(w.client, func(ctx context.Context, _ *worker.Message) error {
			cancel()
			<-worker.Stopping(ctx)
			saw = fmt.Sprint(ctx.Value(key{}), " ", ctx.Err())
			return nil
		}, worker.Config{Queue: "jobs"})
		require.NoError(w, err)

		assert.NoError(w, consumer.Run(ctx))
		assert.Equal(w, "value <nil>", saw)
	})
}

func TestStoppingOutsideAHandlerNeverFires(t *testing.T) {
	_, ok := worker.StopDeadline(t.Context())
	assert.False(t, ok)
	assert.Nil(t, worker.Stopping(t.Context()))
}
