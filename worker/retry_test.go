package worker_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
)

// callLog records the calls of a handler.
type callLog struct {
	mu    sync.Mutex
	calls []handlerCall
}

type handlerCall struct {
	worker.Message
	at time.Time
}

// returning is a handler that records each call, and returns err.
func (l *callLog) returning(err error) worker.Handler {
	return l.around(func(context.Context, *worker.Message) error { return err })
}

func (l *callLog) around(h worker.Handler) worker.Handler {
	return func(ctx context.Context, m *worker.Message) error {
		l.mu.Lock()
		l.calls = append(l.calls, handlerCall{*m, time.Now()})
		l.mu.Unlock()
		return h(ctx, m)
	}
}

func (l *callLog) all() []handlerCall {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.calls)
}

// assertOnlyTheLastIsTold checks LastAttempt, and returns the time from the first call to the last.
func (l *callLog) assertOnlyTheLastIsTold(w *world) time.Duration {
	w.Helper()
	calls := l.all()
	require.NotEmpty(w, calls)
	for i, c := range calls {
		assert.Equal(w, i == len(calls)-1, c.LastAttempt, "LastAttempt of call %d of %d", i+1, len(calls))
	}
	return calls[len(calls)-1].at.Sub(calls[0].at)
}

// eachWayToWait runs a test where a waiting job is copied, and wherever it is kept instead.
func eachWayToWait(t *testing.T, test func(w *world, dead *sqsemu.Queue, cfg worker.Config)) {
	t.Helper()
	for _, c := range []struct {
		name, queue, deny string
		cfg               worker.Config
	}{
		{name: "copies", queue: "jobs"},
		{name: "FIFO", queue: "jobs.fifo"},
		{name: "NoCopies", queue: "jobs", cfg: worker.Config{NoCopies: true}},
		{name: "sends denied", queue: "jobs", deny: sendCall},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachPolicy(t, c.queue, func(w *world, dead *sqsemu.Queue) {
				if c.deny != "" {
					w.cloud.Deny(c.deny)
				}
				test(w, dead, c.cfg)
			})
		})
	}
}

func TestOneFailureIsRetriedWithinTenSecondsAndNotCopied(t *testing.T) {
	eachPolicy(t, "jobs", func(w *world, _ *sqsemu.Queue) {
		w.latency(20 * time.Millisecond)
		w.send(1, "job")
		w.start(worker.Config{}, func(_ context.Context, m *worker.Message) error {
			if m.ReceiveCount == 1 {
				return errBoom
			}
			return nil
		})
		w.drain(10 * time.Second)
		assert.Equal(w, sqsemu.Depth{Deleted: 1}, w.queue.Depth())
	})
}

func TestABadMessageIsDeadLetteredAfterAnHourAndWithin75Minutes(t *testing.T) {
	eachWayToWait(t, func(w *world, dead *sqsemu.Queue, cfg worker.Config) {
		var log callLog
		id := w.queue.SendMessage(sqsemu.Message{Body: "bad", GroupID: "g"})
		r := w.start(cfg, log.returning(errBoom))

		took := w.drain(75 * time.Minute)

		w.Logf("dead-lettered after %v and %d calls", took.Round(time.Second), len(log.all()))
		assert.GreaterOrEqual(w, log.assertOnlyTheLastIsTold(w), time.Hour)
		assert.InDelta(w, 28, len(log.all()), 10)
		for i, c := range log.all() {
			assert.Equal(w, id, c.ID)
			assert.Equal(w, i+1, c.ReceiveCount)
		}
		assert.Len(w, dead.Fates(), 1)
		assert.Equal(w, 1, w.queue.Depth().DeadLettered, "SQS moved it, and so knows its source")
		assert.Len(w, r.seen(worker.EventDeadLettered), 1)
	})
}

func TestRetryForSetsTheTimeAndTheDeadLetterHasItsCause(t *testing.T) {
	eachPolicy(t, "jobs", func(w *world, dead *sqsemu.Queue) {
		var log callLog
		id := w.send(1, "bad")
		w.start(worker.Config{RetryFor: time.Minute}, log.returning(errDatabaseDown))
		w.drain(15 * time.Minute)

		assert.GreaterOrEqual(w, log.assertOnlyTheLastIsTold(w), time.Minute)
		require.Len(w, dead.Fates(), 1)
		record := attribute.ReadRecord(dead.Fates()[0].Attributes)
		assert.Equal(w, []string{id, errDatabaseDown.Error()}, []string{record.FirstID, record.LastError})
	})
}

func TestAQueueWithNoRedrivePolicyParksNothing(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.bypassSDK()
		id := w.send(1, "bad")
		r := w.start(worker.Config{}, nil)
		w.pass(15 * time.Minute)
		assert.Greater(w, len(w.queue.Fate(id).Receives), 5)
		assert.Empty(w, r.seen(worker.EventParked))
	})
}

// amongBadMessages sends good and bad messages in turn, and returns the longest that a good one waited.
func amongBadMessages(w *world, every, lasting, failure time.Duration) (longest time.Duration) {
	w.latency(10 * time.Millisecond)
	w.start(worker.Config{Concurrency: 10, OnEvent: func(worker.Event) {}}, func(_ context.Context, m *worker.Message) error {
		if m.Body == "bad" {
			time.Sleep(failure)
			return errBoom
		}
		time.Sleep(time.Second)
		return nil
	})
	var good []string
	for w.now() < lasting {
		w.send(1, "bad")
		good = append(good, w.send(1, "good"))
		time.Sleep(every)
	}
	w.pass(time.Minute)
	for _, id := range good {
		fate := w.queue.Fate(id)
		require.Equal(w, sqsemu.Deleted, fate.State)
		longest = max(longest, fate.SettledAt.Sub(fate.SentAt)-time.Second)
	}
	return longest
}

func TestWithHalfTheMessagesBadGoodOnesWaitOnlySeconds(t *testing.T) {
	eachPolicy(t, "jobs", func(w *world, _ *sqsemu.Queue) {
		assert.Less(w, amongBadMessages(w, 10*time.Second, 15*time.Minute, 10*time.Second), 20*time.Second)
	})
}

func TestPoisonFiguresWithHalfTheMessagesBad(t *testing.T) {
	testenv.Slow(t)
	eachPolicy(t, "jobs", func(w *world, _ *sqsemu.Queue) {
		longest := amongBadMessages(w, 2*time.Second, 90*time.Minute, time.Second)
		w.Logf("a message a second for 90 minutes: the longest that a good one waited is %v", longest.Round(100*time.Millisecond))
		assert.Less(w, longest, 10*time.Second)
	})
}

func TestParkedRetriesThatFailKeepToABudget(t *testing.T) {
	const messages, slots, watched = 400, 10, 4 * time.Minute
	for failure, most := range map[time.Duration]int{
		0:               int(watched / time.Second),               // a call a second
		5 * time.Second: int(watched/(5*time.Second)) * slots / 4, // a quarter of the slots' time
	} {
		scenario(t, threeReceives, func(w *world) {
			w.bypassSDK()
			w.send(messages, "bad")
			r := w.start(worker.Config{Concurrency: slots, FailureThreshold: -1}, func(context.Context, *worker.Message) error {
				time.Sleep(failure)
				return errBoom
			})
			w.pass(time.Minute + 2*messages*failure/slots*3/2) // until all are parked
			before := len(r.seen(worker.EventStarted))
			w.pass(watched)
			calls := len(r.seen(worker.EventStarted)) - before
			assert.LessOrEqual(w, calls, most+2*slots, "failures of %v", failure)
			assert.Greater(w, calls, most/4, "failures of %v", failure)
		})
	}
}

func TestAJobThatGetsFurtherBetweenFailuresFinishesAndRepeatsNoStep(t *testing.T) {
	eachPolicy(t, "jobs", func(w *world, _ *sqsemu.Queue) {
		var steps []int
		w.send(1, "render")
		r := w.start(worker.Config{}, func(ctx context.Context, m *worker.Message) error {
			from, _ := strconv.Atoi(string(m.Checkpoint))
			for step := from; step < 60; step++ {
				if step == from+3 {
					return errBoom
				}
				time.Sleep(2 * time.Minute) // two hours in all, which is more than RetryFor
				steps = append(steps, step)
				assert.NoError(w, worker.Checkpoint(ctx, []byte(strconv.Itoa(step+1))))
			}
			return nil
		})
		w.drain(3 * time.Hour)
		assert.Len(w, steps, 60)
		assert.Len(w, r.seen(worker.EventSucceeded), 1)
	})
}

func TestAKeptJobIsRetriedFromItsNewestCheckpoint(t *testing.T) {
	eachPolicy(t, "jobs", func(w *world, _ *sqsemu.Queue) {
		var log callLog
		w.cloud.Deny(sendCall)
		w.send(1, "render")
		w.start(worker.Config{}, log.around(func(ctx context.Context, m *worker.Message) error {
			if len(m.Checkpoint) == 7 {
				return nil
			}
			return errors.Join(worker.Checkpoint(ctx, append(m.Checkpoint, '.')), errBoom)
		}))
		w.drain(time.Minute)
		assert.Len(w, log.all(), 8)
		assert.Equal(w, sqsemu.Depth{Deleted: 1}, w.queue.Depth())
	})
}

func TestAJobThatAlwaysFailsEndsWhateverItCheckpoints(t *testing.T) {
	for name, state := range map[string]func() string{
		"in one place":                     func() string { return "1" },
		"with a state that always differs": func() string { return time.Now().String() },
	} {
		t.Run(name, func(t *testing.T) {
			eachPolicy(t, "jobs", func(w *world, dead *sqsemu.Queue) {
				var log callLog
				w.send(1, "render")
				w.start(worker.Config{RetryFor: time.Minute}, log.around(func(ctx context.Context, _ *worker.Message) error {
					return errors.Join(worker.Checkpoint(ctx, []byte(state())), errBoom)
				}))
				w.drain(time.Hour)
				log.assertOnlyTheLastIsTold(w)
				assert.Len(w, dead.Fates(), 1)
			})
		})
	}
}

func TestOneBadRowEndsAloneThoughTheWholeBatchFails(t *testing.T) {
	eachPolicy(t, "jobs", func(w *world, dead *sqsemu.Queue) {
		w.send(150, "good")
		w.send(1, "bad")
		w.send(149, "good")
		b := w.runBatches(worker.Config{}, worker.BatchConfig{Size: 300}, func(_ context.Context, batch []*worker.Message) error {
			if slices.ContainsFunc(batch, func(m *worker.Message) bool { return m.Body == "bad" }) {
				return errBoom
			}
			return nil
		})
		w.pass(5 * time.Minute)
		assert.Len(w, b.seen(worker.EventSucceeded), 299)
		w.drain(70 * time.Minute)
		require.Len(w, dead.Fates(), 1)
		assert.Equal(w, "bad", dead.Fates()[0].Body)
	})
}

func TestARaisedMaxReceiveCountIsNotSpentInSeconds(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		var log callLog
		w.start(worker.Config{}, log.returning(errBoom))
		w.pass(time.Minute)
		w.queue.SetRedrive(8, nil)
		w.send(1, "bad")
		w.drain(90 * time.Minute)
		assert.GreaterOrEqual(w, log.assertOnlyTheLastIsTold(w), time.Hour)
	})
}

func TestAReceiveAboveTheKnownMaxReceiveCountHasThePolicyReadAgain(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		var log callLog
		w.start(worker.Config{RetryFor: -1}, log.returning(errBoom))
		w.queue.SetRedrive(6, nil)
		w.send(1, "bad")
		w.drain(4 * time.Minute) // before the attributes are old

		calls := log.all()
		require.Len(w, calls, 6)
		assert.Equal(w, []bool{false, false, true}, []bool{calls[3].LastAttempt, calls[4].LastAttempt, calls[5].LastAttempt})
		assert.Greater(w, calls[5].at.Sub(calls[3].at), 30*time.Second)
	})
}

// redrive sends a dead letter back to the queue, as StartMessageMoveTask does.
func (w *world) redrive(f sqsemu.Fate) {
	w.queue.SendMessage(sqsemu.Message{Body: f.Body, Attributes: f.Attributes})
}

func TestARedrivenCopyKeepsItsCheckpointAndStartsItsRetriesAndItsAgeAfresh(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{Retention: time.Hour}, func(w *world) {
		w.bypassSDK()
		dead, cfg := w.addDeadLetterQueue(), worker.Config{RetryFor: 2 * time.Minute}
		fail := func(ctx context.Context, _ *worker.Message) error {
			return errors.Join(worker.Checkpoint(ctx, []byte("half")), errBoom)
		}
		id := w.send(1, "render")
		r := w.start(cfg, fail)
		w.drain(15 * time.Minute)
		_, err := r.stop()
		require.NoError(w, err)
		require.Len(w, dead.Fates(), 1)

		for _, wait := range []time.Duration{6 * time.Minute, 2 * time.Hour} { // the second is past the retention
			w.pass(wait)
			w.redrive(dead.Fates()[0])
			var log callLog
			r = w.start(cfg, log.around(fail))
			w.drain(15 * time.Minute)
			_, err = r.stop()
			require.NoError(w, err)

			first := log.all()[0]
			assert.Equal(w, []string{id, "half"}, []string{first.ID, string(first.Checkpoint)})
			assert.Equal(w, 1, first.ReceiveCount)
			assert.GreaterOrEqual(w, log.assertOnlyTheLastIsTold(w), cfg.RetryFor)
			assert.NotEmpty(w, r.seen(worker.EventCopied))
		}
	})
}
