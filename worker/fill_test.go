package worker_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
)

func TestBatchesOf100CostFewRequests(t *testing.T) {
	for _, c := range []struct {
		perSecond, concurrency int // a rate of 0 is a backlog
		wait                   time.Duration
		most                   float64
	}{
		{0, 1, time.Second, 0.3}, {0, 8, time.Second, 0.3}, {1000, 4, time.Second, 0.3}, {200, 4, time.Second, 0.3},
		{100, 1, time.Second, 0.35}, {20, 4, 10 * time.Second, 0.35}, // too slow to fill a reply between polls
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			if c.concurrency > 1 {
				testenv.Slow(t)
			}
			batchScenario(t, "jobs", sqsemu.QueueConfig{}, func(w *world) {
				const messages = 1000
				b := w.runBatches(worker.Config{Concurrency: c.concurrency}, worker.BatchConfig{Size: 100, Wait: c.wait},
					func(context.Context, []*worker.Message) error { time.Sleep(50 * time.Millisecond); return nil })
				random := rand.New(rand.NewPCG(1, 2))
				for range messages {
					if w.queue.Send("row"); c.perSecond > 0 {
						time.Sleep(time.Duration(random.ExpFloat64() * float64(time.Second) / float64(c.perSecond)))
					}
				}
				w.drain(time.Minute)
				cost := float64(w.sqsRequests()) / messages
				w.Logf("%.2f requests a message, in batches of %v", cost, b.sizes())
				assert.LessOrEqual(w, cost, c.most)
				assert.Equal(w, 100, slices.Max(b.sizes()))
			})
		})
	}
}

func TestBatchStartsWithinASecondAfterItsWait(t *testing.T) {
	for _, wait := range []time.Duration{5 * time.Millisecond, 300 * time.Millisecond, time.Second, 1015 * time.Millisecond, 7 * time.Second} {
		for _, second := range []time.Duration{wait / 2, wait - 30*time.Millisecond, wait - 8*time.Millisecond, time.Hour} {
			batchScenario(t, "jobs", sqsemu.QueueConfig{}, func(w *world) {
				b := w.runBatches(worker.Config{}, worker.BatchConfig{Wait: wait}, nil)
				w.pass(time.Second)
				received := w.now() + 5*time.Millisecond
				w.send(1, "first")
				defer time.AfterFunc(second, func() { w.send(1, "second") }).Stop()
				w.pass(wait + 2*time.Second)
				late := b.batches()[0].at - received - wait
				assert.True(w, late >= 0 && late <= time.Second, "with a Wait of %v and a second message after %v, it was %v late", wait, second, late)
			})
		}
	}
}

func TestFullBatchDoesNotWait(t *testing.T) {
	batchScenario(t, "jobs", sqsemu.QueueConfig{}, func(w *world) {
		b := w.runBatches(worker.Config{}, worker.BatchConfig{Size: 15, Wait: time.Hour}, nil)
		w.send(3, "row")
		w.pass(time.Minute)
		w.send(1, "row")
		w.pass(20 * time.Millisecond)
		w.send(11+15+2, "row")
		w.pass(time.Second)
		assert.Equal(w, []int{15, 15}, b.sizes())
	})
}

func TestBatchThatFillsForFiveMinutesLosesNoLease(t *testing.T) {
	batchScenario(t, "jobs", sqsemu.QueueConfig{}, func(w *world) {
		b := w.runBatches(worker.Config{}, worker.BatchConfig{Size: 100, Wait: 5 * time.Minute}, nil)
		for range 30 {
			w.send(1, "row")
			w.pass(9 * time.Second)
			assert.Zero(w, w.queue.Depth().Visible)
		}
		w.pass(32 * time.Second)
		assert.Equal(w, []int{30}, b.sizes())
		assert.Equal(w, 30, w.queue.Depth().Deleted)
		assert.Empty(w, b.seen(worker.EventLeaseLost))
	})
}

func TestFailedPollsDoNotStartABatchEarly(t *testing.T) {
	batchScenario(t, "jobs", sqsemu.QueueConfig{}, func(w *world) {
		b := w.runBatches(worker.Config{}, worker.BatchConfig{Wait: 2 * time.Minute}, nil)
		w.send(2, "row")
		w.pass(time.Second)
		before, mend := w.cloud.Calls()[receiveCall], w.cloud.Fail(outage, receiveCall)
		w.pass(time.Minute)
		assert.Less(w, w.cloud.Calls()[receiveCall]-before, 20, "they back off")
		mend()
		w.send(2, "row")
		w.pass(50 * time.Second)
		w.cloud.Fail(outage, receiveCall)
		w.pass(10 * time.Second)
		assert.Equal(w, []int{4}, b.sizes())
	})
}

func TestBatchStartsAtOnceWhenNoMoreWorkMayBeTaken(t *testing.T) {
	for name, interrupt := range map[string]func(*batchWorker, *worker.Slots, *turnstile){
		"a pause":      func(b *batchWorker, _ *worker.Slots, _ *turnstile) { b.Pause() },
		"a stop":       func(b *batchWorker, _ *worker.Slots, _ *turnstile) { b.cancel() },
		"a limit of 0": func(_ *batchWorker, s *worker.Slots, _ *turnstile) { s.SetLimit(0) },
		"a deployment": func(_ *batchWorker, _ *worker.Slots, p *turnstile) { p.closed.Store(true); p.wanted.Store(true) },
	} {
		t.Run(name, func(t *testing.T) {
			batchScenario(t, "jobs", sqsemu.QueueConfig{}, func(w *world) {
				slots, protector := worker.NewSlots(2), &turnstile{}
				b := w.runBatches(worker.Config{Slots: slots, Protector: protector}, worker.BatchConfig{Wait: time.Hour}, nil)
				w.send(3, "row")
				w.pass(time.Minute)
				interrupt(b, slots, protector)
				w.pass(1100 * time.Millisecond)
				assert.Equal(w, []int{3}, b.sizes())
				assert.Equal(w, 3, w.queue.Depth().Deleted)
				assert.Zero(w, protector.holds.Load())
			})
		})
	}
}

func TestBatchStartsAt16MiB(t *testing.T) {
	large := strings.Repeat("x", sqsemu.MaxBody)
	for _, sizes := range [][]int{{len(large)}, {10, len(large), 300_000}} {
		batchScenario(t, "jobs", sqsemu.QueueConfig{}, func(w *world) {
			for i := range 100 {
				w.queue.Send(large[:sizes[i%len(sizes)]])
			}
			b := w.runBatches(worker.Config{}, worker.BatchConfig{Size: 1000, Wait: time.Hour}, untilBatchIsCancelled)
			w.pass(time.Second)
			require.Len(w, b.batches(), 1)
			bytes := 0
			for _, m := range b.batches()[0].messages {
				bytes += len(m.Body)
			}
			assert.Equal(w, 16, bytes>>20)
		})
	}
}

func TestLostLeaseOnlyLeavesABatchThatIsFilling(t *testing.T) {
	batchScenario(t, "jobs", sqsemu.QueueConfig{}, func(w *world) {
		lost := w.send(3, "row")
		// At its second receive a message may be in a batch of a quarter the size.
		b := w.runBatches(worker.Config{}, worker.BatchConfig{Size: 12, Wait: 2 * time.Minute}, func(ctx context.Context, _ []*worker.Message) error { return ctx.Err() })
		w.pass(time.Second)
		w.queue.Lapse(lost, 1) // and the batch's own poll receives it again
		w.pass(2 * time.Minute)

		require.Equal(w, []int{3}, b.sizes())
		for _, m := range b.batches()[0].messages {
			assert.Equal(w, m.ID == lost, m.ReceiveCount == 2)
		}
		assert.Len(w, b.seen(worker.EventLeaseLost), 1)
		assert.Equal(w, 3, w.queue.Depth().Deleted)
	})
}

func TestBatchThatLosesEveryLeaseFreesItsSlot(t *testing.T) {
	batchScenario(t, "jobs", sqsemu.QueueConfig{}, func(w *world) {
		protector := &turnstile{}
		w.send(3, "row")
		b := w.runBatches(worker.Config{Protector: protector}, worker.BatchConfig{Wait: 5 * time.Minute}, nil)
		w.pass(time.Second)
		mend := w.cloud.Fail(outage)
		w.pass(2 * time.Minute)
		assert.Empty(w, b.sizes())
		assert.Zero(w, protector.holds.Load())
		mend()
		w.pass(6 * time.Minute)
		assert.Equal(w, 3, w.queue.Depth().Deleted)
	})
}
