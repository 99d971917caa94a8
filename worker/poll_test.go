package worker_test

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
)

func TestAnIdleWorkerMakesThreeRequestsAMinuteWhateverItsConcurrency(t *testing.T) {
	for _, concurrency := range []int{1, 1000} {
		scenario(t, sqsemu.QueueConfig{}, func(w *world) {
			r := w.start(worker.Config{Concurrency: concurrency}, nil)

			w.pass(10*time.Minute - time.Second)

			assert.Equal(w, map[string]int{"sqs:GetQueueAttributes": 1, receiveCall: 30}, w.cloud.Calls())
			assert.Empty(w, r.logs.String())
			assert.Empty(w, r.kinds())
		})
	}
}

func TestLongJobsAreNeverFetchedAhead(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.send(11, "10m")
		w.start(worker.Config{}, nil)
		w.pass(11 * time.Minute)
		assert.Equal(w, 1, w.queue.Depth().InFlight)

		for range 9 {
			w.start(worker.Config{}, nil)
		}

		assert.Len(w, w.jobRuns(), 11)
	})
}

func TestAfterABurstPollingFallsBackAndSlowJobsAreNotOverFetched(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.bypassSDK()
		w.latency(10 * time.Millisecond)
		w.send(10_000, "1ms")
		w.start(worker.Config{Concurrency: 4}, nil)
		w.drain(time.Minute)
		w.pass(5 * time.Second)

		before := w.cloud.Calls()[receiveCall]
		w.pass(10 * time.Minute)
		assert.InDelta(w, 30, w.cloud.Calls()[receiveCall]-before, 1)

		w.send(50, "10m")
		w.pass(time.Second)
		assert.Equal(w, 4, w.queue.Depth().InFlight)
	})
}

// peakHeld returns a queue that notes in peak the most messages that were in flight at once.
func peakHeld(peak *int) sqsemu.QueueConfig {
	inFlight := map[string]bool{} // the queue calls Observe under its lock
	return sqsemu.QueueConfig{Observe: func(f sqsemu.Fate) {
		if delete(inFlight, f.ID); f.State == sqsemu.InFlight {
			inFlight[f.ID] = true
		}
		*peak = max(*peak, len(inFlight))
	}}
}

func TestFetchingAheadIsBoundedInMessagesAndInBytes(t *testing.T) {
	const concurrency = 20
	for size, want := range map[int]int{100: 5 * concurrency, sqsemu.MaxBody: concurrency + 16} {
		var peak int
		scenario(t, peakHeld(&peak), func(w *world) {
			w.bypassSDK()
			w.latency(10 * time.Millisecond)
			w.send(300, strings.Repeat("x", size))
			w.start(worker.Config{Concurrency: concurrency}, func(context.Context, *worker.Message) error { return nil })
			w.drain(time.Minute)
		})
		assert.LessOrEqual(t, peak, want)
		assert.Greater(t, peak, want/2)
	}
}

func TestShortJobsKeepTheSlotsBusyWithFullBatchesAndLittleInHand(t *testing.T) {
	var peak int
	scenario(t, peakHeld(&peak), func(w *world) {
		w.bypassSDK()
		w.latency(10 * time.Millisecond)
		w.send(5000, "100ms")
		w.start(worker.Config{Concurrency: 100, Protector: newGuard()}, nil)

		took := w.drain(10 * time.Second)

		calls := w.cloud.Calls()
		assert.Less(w, took, 5*time.Second*100/95) // on virtual time, so this is arithmetic and not speed
		assert.Less(w, calls[receiveCall]+calls[deleteCall], 5000/4)
	})
	assert.LessOrEqual(t, peak, 140)
}

func TestWhatWasFetchedAheadGoesBackOnceWhenJobsTurnSlow(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{MaxReceives: 3}, func(w *world) {
		w.bypassSDK()
		w.latency(10 * time.Millisecond)
		w.send(200, "1ms")
		w.send(40, "5m")
		r := w.start(worker.Config{Concurrency: 2, MinLease: 2 * time.Second}, nil)

		w.pass(2 * time.Second)
		assert.Greater(w, w.queue.Depth().InFlight, 2)
		w.pass(6 * time.Second)
		assert.Equal(w, 2, w.queue.Depth().InFlight)
		w.drain(2 * time.Hour)

		assert.Empty(w, r.seen(worker.EventLeaseLost))
		assert.Len(w, w.jobRuns(), 240)
		for _, fate := range w.queue.Fates() {
			require.LessOrEqual(w, len(fate.Receives), 2)
		}
	})
}

func TestNothingIsFetchedAheadWhereMessagesHaveNoReceiveToSpare(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{MaxReceives: 2}, func(w *world) {
		w.bypassSDK()
		w.send(200, "1ms")
		w.send(40, "5m")
		r := w.start(worker.Config{Concurrency: 2}, nil)

		w.pass(time.Second)

		assert.Equal(w, sqsemu.Depth{Deleted: 200, InFlight: 2, Visible: 38}, w.queue.Depth())
		assert.Contains(w, r.logs.String(), "maxReceiveCount is below 3")
	})
}

// This runs on real time, since a synctest bubble keeps its stopped timers.
func TestManyQuickJobsLeaveNoGoroutinesOrMemoryBehind(t *testing.T) {
	testenv.Slow(t)
	source := &endlessQueue{} // the emulator would remember every message
	var jobs sync.WaitGroup
	w, err := worker.New(source, func(context.Context, *worker.Message) error { jobs.Done(); return nil },
		worker.Config{Queue: "http://127.0.0.1:1/123456789012/jobs", Concurrency: 64})
	require.NoError(t, err)
	idleGoroutines := runtime.NumGoroutine() + 10 // a Run has a few
	burst := func(n int) {
		jobs.Add(n)
		source.left.Store(int64(n))
		jobs.Wait()
		require.Eventually(t, func() bool { return runtime.NumGoroutine() <= idleGoroutines }, time.Minute, time.Millisecond)
	}
	result := make(chan error)
	go func() { result <- w.Run(t.Context()) }()
	burst(5000) // the runtime keeps some of what it first allocates
	idleHeap := liveHeap()

	burst(100_000)

	assert.Less(t, liveHeap(), idleHeap+1<<20, "a leak of 11 bytes a message would show")
	assert.NoError(t, w.Drain(t.Context()))
	assert.NoError(t, <-result) // TestMain finds any goroutine that is left
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // a sync.Pool takes two
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// groupWorld holds A1, A2, A3 and B1, and runs them for a second each. A1 fails as often as given.
func groupWorld(w *world, failures int, cfg worker.Config) (order func() []string) {
	for _, body := range []string{"A1", "A2", "A3", "B1"} {
		w.queue.SendMessage(sqsemu.Message{Body: body, GroupID: body[:1]})
	}
	cfg.Concurrency = 10
	w.start(cfg, func(ctx context.Context, m *worker.Message) error {
		assert.Equal(w, m.Body[:1], m.GroupID)
		if err := w.work(ctx, m, time.Second); err != nil || m.Body != "A1" || m.ReceiveCount > failures {
			return err
		}
		return worker.RetryAfter(5*time.Second, errBoom)
	})
	return func() (bodies []string) {
		var free time.Duration
		for _, run := range w.jobRuns() {
			if run.body == "B1" {
				assert.Zero(w, run.start, "B1 was held up")
				continue
			}
			assert.GreaterOrEqual(w, run.start, free, "%s overlaps", run.body)
			bodies, free = append(bodies, run.body), run.end
		}
		return bodies
	}
}

func TestAFIFOGroupWaitsForItsFailedMessageAndNoLonger(t *testing.T) {
	scenarioOn(t, "jobs.fifo", sqsemu.QueueConfig{Visibility: 15 * time.Minute}, func(w *world) {
		g := newGuard()
		order := groupWorld(w, 1, worker.Config{Protector: g})

		w.pass(3 * time.Second)
		assert.Zero(w, g.holders())
		took := w.drain(time.Minute)

		assert.Equal(w, []string{"A1", "A1", "A2", "A3"}, order())
		assert.Less(w, took, 10*time.Second)
		assert.Equal(w, 1, w.cloud.Calls()[changeCall], "only the retry delay")
		assert.Zero(w, g.holders())
	})
}

func TestAPoisonMessageTakesNoneOfItsFIFOGroupWithIt(t *testing.T) {
	scenarioOn(t, "jobs.fifo", sqsemu.QueueConfig{MaxReceives: 3}, func(w *world) {
		order := groupWorld(w, 99, worker.Config{RetryFor: -1})

		w.drain(time.Minute)

		assert.Equal(w, []string{"A1", "A1", "A1", "A2", "A3"}, order())
		assert.Equal(w, sqsemu.Depth{Deleted: 3, DeadLettered: 1}, w.queue.Depth())
	})
}

func TestAGroupOnAStandardQueueRunsInParallel(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		groupWorld(w, 0, worker.Config{})

		assert.Len(w, w.jobRuns(), 4)
		assert.False(w, slices.ContainsFunc(w.jobRuns(), func(r jobRun) bool { return r.start > 0 }))
	})
}
