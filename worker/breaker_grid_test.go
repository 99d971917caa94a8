package worker_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
)

// These tests print the figures in docs/outages.md. They take minutes under the race detector, so `make soak` runs them.

// variants is s with short and long outages, before and after the first success, and with a long job.
func (s outageShape) variants() (all []outageShape) {
	for _, s.lasts = range []time.Duration{10 * time.Second, 2 * time.Minute, 20 * time.Minute, 55 * time.Minute} {
		for _, s.afterSuccesses = range []int{0, 5 + s.slots} {
			s.longJob = false
			all = append(all, s)
		}
		if s.longJob = true; s.slots > 1 && (s.failure == 0 || s.slots > 10) {
			all = append(all, s)
		}
	}
	return all
}

func TestOutageFiguresForOneWorker(t *testing.T) {
	testenv.Slow(t)
	var shapes []outageShape
	for _, slots := range []int{1, 10, 11, 200} {
		for _, s := range []outageShape{{messages: 15}, {messages: 150, job: 10 * time.Millisecond}, {messages: 80, groups: 10}} {
			s.slots = slots
			shapes = append(shapes, s.variants()...)
			if s.failure = 10 * time.Minute; slots >= 10 {
				shapes = append(shapes, s.variants()...)
			}
		}
	}
	for _, slots := range []int{1, 10, 50} { // jobs of minutes are under way, and fail one by one
		for _, s := range []outageShape{{messages: 15}, {messages: 120, groups: 12}} {
			s.slots, s.job, s.lasts, s.afterSuccesses = slots, 5*time.Minute, 30*time.Minute, 5+slots
			shapes = append(shapes, s)
		}
	}
	var slowest outageResult
	var slowestShape outageShape
	for _, s := range shapes {
		result := s.run(t)
		assert.Zero(t, result.lost, s)
		if s.job < time.Minute && result.drained > slowest.drained {
			slowest, slowestShape = result, s
		}
	}
	t.Logf("%d outages; the slowest to empty its queue took %v after the end: %v", len(shapes), slowest.drained.Round(time.Minute), slowestShape)
}

func TestOutageFiguresWithABacklog(t *testing.T) {
	testenv.Slow(t)
	var slowest time.Duration
	for _, s := range []outageShape{
		{slots: 1, messages: 1000, lasts: 55 * time.Minute},
		{slots: 10, messages: 5000, lasts: 17 * time.Second},
		{slots: 200, messages: 2000, lasts: 55 * time.Minute, afterSuccesses: 500, longJob: true},
		{slots: 200, messages: 2000, lasts: 10 * time.Minute, job: 10 * time.Minute},
		{slots: 10, messages: 2000, groups: 1000, lasts: 55 * time.Minute, afterSuccesses: 50},
		{workers: 5, slots: 10, messages: 1500, lasts: 20 * time.Minute, afterSuccesses: 200, longJob: true},
		{workers: 50, slots: 1, messages: 2000, lasts: 2 * time.Minute},
		{workers: 50, slots: 10, messages: 6000, lasts: 5 * time.Minute, afterSuccesses: 500, job: time.Minute},
	} {
		result := s.run(t)
		assert.Zero(t, result.lost, s)
		assert.GreaterOrEqual(t, result.fullSpeed, time.Duration(0), s)
		assert.Less(t, result.fullSpeed, time.Minute, s)
		slowest = max(slowest, result.fullSpeed)
	}
	t.Logf("every slot is at work again within %v", slowest.Round(time.Second))

	// Here the backlog runs out, or the failures are slow, so only the loss is bounded.
	for _, s := range []outageShape{
		{workers: 50, slots: 10, messages: 1500, lasts: 55 * time.Minute},
		{workers: 50, slots: 10, messages: 1500, lasts: 55 * time.Minute, afterSuccesses: 500, failure: 10 * time.Minute},
		{workers: 5, slots: 200, messages: 1500, lasts: 30 * time.Minute, afterSuccesses: 1000},
	} {
		assert.Zero(t, s.run(t).lost, s)
	}
}

func TestOutageFiguresForABrokenRelease(t *testing.T) {
	testenv.Slow(t)
	for _, c := range []struct{ workers, slots, messages int }{{1, 1, 15}, {1, 200, 15}, {1, 10, 1000}, {10, 10, 1000}} {
		assert.Zero(t, rollBack(t, c.workers, c.slots, c.messages, 30*time.Minute), "%+v", c)
		// A poll that a stop drops stays open at SQS, and can spend a receive.
		t.Logf("%+v: %d lost if it is also restarted every 20 s", c, rollBack(t, c.workers, c.slots, c.messages, 20*time.Second))
	}
}

func TestOutageFiguresForWhatIsNotSaved(t *testing.T) {
	testenv.Slow(t)
	for _, s := range []outageShape{
		{messages: 5}, {messages: 9}, {messages: 10},
		{messages: 360, every: 5 * time.Second}, {messages: 30, every: time.Minute}, {messages: 6, every: 5 * time.Minute},
		{messages: 30, every: time.Minute, workers: 5}, {messages: 100, workers: 20},
		{messages: 100, groups: 1}, {messages: 100, groups: 3}, {messages: 100, groups: 9},
		{messages: 15, slots: 1, failure: 10 * time.Minute},
	} {
		if s.lasts, s.afterSuccesses = 30*time.Minute, 100; s.slots == 0 {
			s.slots = 10
		}
		var lost []int
		for range 5 {
			lost = append(lost, s.run(t).lost)
		}
		t.Logf("lost %v: %v", lost, s)
		for _, n := range lost {
			assert.LessOrEqual(t, n, 9*max(s.workers, 1), "each breaker opens at its tenth message: %v", s)
		}
	}
}

func TestOutageFiguresForRecoveryWithNothingLeftToTry(t *testing.T) {
	testenv.Slow(t)
	for _, s := range []outageShape{{messages: 10}, {messages: 15}, {messages: 100}, {messages: 100, groups: 20}} {
		var times []string
		for _, s.lasts = range []time.Duration{10 * time.Second, 2 * time.Minute, 10 * time.Minute, 20 * time.Minute, 55 * time.Minute} {
			s.slots = 10
			result := s.run(t)
			assert.Less(t, result.drained, 62*time.Minute, s)
			times = append(times, fmt.Sprintf("%v after %v", result.drained.Round(10*time.Second), s.lasts))
		}
		t.Logf("%d messages, %d groups: the queue is empty %q", s.messages, s.groups, times)
	}
}

func TestOutageFiguresForBadMessagesInGroups(t *testing.T) {
	testenv.Slow(t)
	for _, job := range []time.Duration{10 * time.Millisecond, time.Second, time.Minute} {
		for _, groups := range []int{20, 100} {
			without := oneInThreeBad(t, worker.Config{Concurrency: 30, FailureThreshold: -1}, 300, groups, job, 0)
			with := oneInThreeBad(t, worker.Config{Concurrency: 30}, 300, groups, job, 0)
			t.Logf("%d groups, jobs of %v: the good ones take %v, and %v with no breaker", groups, job, with.Round(time.Second), without.Round(time.Second))
			// Backoff's jitter is in both. Beside long jobs, a group also waits for a last receive that is hidden.
			assert.Less(t, with, without+time.Minute+4*job)
		}
	}
}

func TestOutageFiguresForBadMessages(t *testing.T) {
	testenv.Slow(t)
	var worst float64
	var behindRun, behindLoop, allDead time.Duration
	for _, slots := range []int{1, 10, 200} {
		for _, c := range []struct{ job, failure time.Duration }{{10 * time.Millisecond, 0}, {time.Second, 0}, {time.Minute, 0}, {time.Second, 30 * time.Second}} {
			messages := 150 + 6*slots
			runs := 1
			if slots == 1 && c.job < time.Second {
				runs = 16 // the order of goroutines alone moves this one by a fifth, so compare the slowest runs
			}
			var without, with time.Duration
			for range runs {
				without = max(without, oneInThreeBad(t, worker.Config{Concurrency: slots, FailureThreshold: -1}, messages, 0, c.job, c.failure))
				with = max(with, oneInThreeBad(t, worker.Config{Concurrency: slots}, messages, 0, c.job, c.failure))
			}
			assert.LessOrEqual(t, with, without+without/20, "%d slots, %+v", slots, c)
			worst = max(worst, float64(with)/float64(without))
		}
		scenario(t, threeReceives, func(w *world) {
			behindRun = max(behindRun, behindBadMessages(w, slots, 150, 20, 0))
			allDead = max(allDead, w.drain(3*time.Hour))
			assert.Equal(w, 150, w.queue.Depth().DeadLettered)
		})
		scenario(t, sqsemu.QueueConfig{}, func(w *world) {
			behindLoop = max(behindLoop, behindBadMessages(w, slots, 300, 20, 3*time.Minute))
		})
	}
	assert.Less(t, behindRun, 15*time.Minute)
	assert.Less(t, behindLoop, 5*time.Minute)
	t.Logf("one in three bad: the good ones take at most %.3f times as long as with no breaker", worst)
	t.Logf("behind 150 bad: a good one waits %v, and the bad are dead-lettered after %v", behindRun.Round(time.Second), allDead.Round(time.Minute))
	t.Logf("300 bad and no dead-letter queue: a good one waits %v", behindLoop.Round(time.Millisecond))
}
