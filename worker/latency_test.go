package worker_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
)

func TestOneFailedPollOnASlowLinkCostsNoMessageAReceive(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{MaxReceives: 3}, func(w *world) {
		w.bypassSDK()
		w.cloud.Fail(emulator.Fault{ReplyDelay: 12 * time.Second}, receiveCall)
		w.failFirst(1, receiveCall, outage)
		w.send(100, "1s")
		w.start(worker.Config{Concurrency: 10}, nil)

		w.drain(time.Hour)

		assert.Equal(w, sqsemu.Depth{Deleted: 100}, w.queue.Depth())
		assert.Len(w, w.jobRuns(), 100)
	})
}

// busyShare is the part of the slots' time between two moments that jobs of this length filled.
func (w *world) busyShare(slots int, length, from, to time.Duration) float64 {
	var busy time.Duration
	for _, run := range w.jobRuns() {
		busy += max(0, min(run.start+length, to)-max(run.start, from))
	}
	return float64(busy) / float64(time.Duration(slots)*(to-from))
}

func TestSlowCallsLeaveTheSlotsBusy(t *testing.T) {
	testenv.Slow(t)
	for _, queue := range []string{"jobs", "jobs.fifo"} {
		for _, latency := range []time.Duration{900 * time.Millisecond, 1100 * time.Millisecond, 2 * time.Second} {
			scenarioOn(t, queue, sqsemu.QueueConfig{}, func(w *world) {
				w.bypassSDK()
				w.latency(latency)
				w.sendInGroups(2500, 2500, "20s")
				w.start(worker.Config{Concurrency: 500, Protector: newGuard()}, nil)

				w.pass(90 * time.Second)

				share := w.busyShare(500, 20*time.Second, 30*time.Second, 90*time.Second)
				w.Logf("%s at %v a call: %.0f%% busy", queue, latency, 100*share)
				assert.Greater(w, share, 0.7)
			})
		}
	}
}

func TestAtFifteenSecondsACallEveryJobRunsOnce(t *testing.T) {
	const latency = 15 * time.Second
	for _, fault := range []emulator.Fault{{Delay: latency}, {ReplyDelay: latency}, {Delay: latency / 2, ReplyDelay: latency / 2}} {
		scenario(t, sqsemu.QueueConfig{MaxReceives: 3}, func(w *world) {
			w.bypassSDK()
			w.cloud.Fail(fault)
			r := w.start(worker.Config{Queue: "jobs", Concurrency: 20}, nil)
			for range 20 { // at every moment of a poll
				w.send(1, "20s")
				w.send(1, "3m")
				w.pass(47 * time.Second)
			}

			w.drain(time.Hour)

			assert.Equal(w, sqsemu.Depth{Deleted: 40}, w.queue.Depth(), "%+v", fault)
			assert.Len(w, w.jobRuns(), 40)
			assert.Empty(w, r.seen(worker.EventLeaseLost))
		})
	}
}

func TestTenThousandLeasesAreKeptAtFiveSecondsACall(t *testing.T) {
	testenv.Slow(t)
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.bypassSDK()
		w.send(10_000, "1h")
		r := w.start(worker.Config{Concurrency: 10_000}, nil)
		w.pass(time.Second)
		w.latency(5 * time.Second)

		w.pass(3 * time.Minute)

		assert.Zero(w, len(r.seen(worker.EventLeaseLost)), "leases lost") //nolint:testifylint // Empty would print thousands of events
	})
}
