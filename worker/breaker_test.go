package worker_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/workertest"
)

var errDatabaseDown = errors.New("the database is down")

// upTo is a random time between half of d and d. Even work would hide the order in which jobs end.
func upTo(d time.Duration) time.Duration { return d/2 + rand.N(d/2+1) }

func queueFor(groups int) string {
	if groups > 0 {
		return "jobs.fifo"
	}
	return "jobs"
}

// database is what a handler needs, and a switch for it.
type database struct{ down atomic.Bool }

func downDatabase() *database {
	db := &database{}
	db.down.Store(true)
	return db
}

func (db *database) handle(context.Context, *worker.Message) error {
	time.Sleep(time.Millisecond)
	if db.down.Load() {
		return errDatabaseDown
	}
	return nil
}

func TestEverySlotIsAtWorkWithinAMinuteOfAnOutagesEnd(t *testing.T) {
	for _, job := range []time.Duration{time.Second, 5 * time.Minute} {
		scenario(t, threeReceives, func(w *world) {
			w.bypassSDK()
			w.send(200, job.String())
			w.start(worker.Config{Concurrency: 20}, func(ctx context.Context, m *worker.Message) error {
				if w.now() < 2*time.Minute {
					return errDatabaseDown
				}
				return w.job(ctx, m)
			})
			w.pass(3 * time.Minute)
			assert.GreaterOrEqual(w, len(w.jobRuns()), 20*int(max(1, 5*time.Second/job)), job)
		})
	}
}

func TestARunningJobsCheckpointClearsHealthAfterAnOutage(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.send(30, "render")
		job := &steppedJob{steps: 60, each: 30 * time.Second}
		r := w.start(worker.Config{Concurrency: 4}, func(ctx context.Context, m *worker.Message) error {
			if w.now() < 2*time.Minute {
				return errDatabaseDown
			}
			return job.handle(ctx, m)
		})
		w.pass(time.Minute)
		require.ErrorIs(w, r.Health(), errDatabaseDown)
		w.pass(2 * time.Minute)
		assert.Empty(w, r.seen(worker.EventSucceeded))
		assert.NoError(w, r.Health())
	})
}

func TestWithANegativeRetryForABadMessageEndsInSeconds(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.send(3, "1h")
		w.start(worker.Config{Concurrency: 10, RetryFor: -1}, nil)
		id := w.send(1, "bad")
		w.pass(16 * time.Second) // the two backoffs may take all of 5 and 10 s
		assert.Equal(w, sqsemu.DeadLettered, w.queue.Fate(id).State)
	})
}

func (w *world) untried() (n int) {
	for _, fate := range w.queue.Fates() {
		if len(fate.Receives) == 0 {
			n++
		}
	}
	return n
}

func TestOpeningAndClosingAreEachAnEventAndALogLine(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		db := downDatabase()
		w.send(50, "job")
		r := w.start(worker.Config{}, db.handle)

		w.pass(time.Second)
		opened := r.seen(worker.EventBreakerOpened)
		require.Len(w, opened, 1)
		assert.ErrorIs(w, opened[0].Err, errDatabaseDown)
		assert.Regexp(w, `ERROR.*breaker opened.*the database is down`, r.logs.String())
		assert.Len(w, r.seen(worker.EventFailed), 11, "ten to open it, and the first probe")
		w.pass(time.Minute)
		assert.Equal(w, 50-11-12, w.untried(), "a new one is taken every 5 s")
		assert.Empty(w, r.seen(worker.EventBreakerClosed))

		db.down.Store(false)
		w.drain(5 * time.Minute)
		closed := r.seen(worker.EventBreakerClosed)
		require.Len(w, closed, 1)
		assert.ErrorIs(w, closed[0].Err, errDatabaseDown)
		assert.Equal(w, closed[0].Time.Sub(opened[0].Time), closed[0].Duration)
		assert.Regexp(w, `INFO.*breaker closed.*the database is down`, r.logs.String())
		assert.Len(w, r.seen(worker.EventDeleted), 50)
	})
}

func TestTheBreakerOpensWhereFailuresAreSlowAndUneven(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.send(500, "job")
		r := w.start(worker.Config{Concurrency: 100}, func(ctx context.Context, m *worker.Message) error {
			return errors.Join(errDatabaseDown, w.work(ctx, m, upTo(30*time.Second)))
		})
		w.pass(time.Minute) // each running job excuses one failure, so it takes part of a second round
		assert.ErrorIs(w, r.Health(), errDatabaseDown)
	})
}

func TestAnOlderJobsSuccessDoesNotCloseTheBreaker(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.send(1, "1m")
		r := w.start(worker.Config{Concurrency: 2}, nil)
		w.send(50, "bad")
		w.pass(2 * time.Minute)
		assert.Len(w, r.seen(worker.EventSucceeded), 1)
		assert.Len(w, r.seen(worker.EventBreakerOpened), 1)
		assert.Empty(w, r.seen(worker.EventBreakerClosed))
	})
}

func TestWhatOpensTheBreaker(t *testing.T) {
	tenSeconds := func(*worker.Message, error) time.Duration { return 10 * time.Second }
	for name, c := range map[string]struct {
		cfg      worker.Config
		messages int
		err      error
		opens    bool
	}{
		"ten messages":         {messages: 10, err: errDatabaseDown, opens: true},
		"nine, however often":  {messages: 9, err: errDatabaseDown},
		"a threshold of three": {cfg: worker.Config{FailureThreshold: 3}, messages: 3, err: errDatabaseDown, opens: true},
		"a negative threshold": {cfg: worker.Config{FailureThreshold: -1}, messages: 20, err: errDatabaseDown},
		"own Backoff":          {cfg: worker.Config{Backoff: tenSeconds}, messages: 20, err: errDatabaseDown, opens: true},
		"RetryAfter":           {messages: 20, err: worker.RetryAfter(time.Second, errDatabaseDown), opens: true},
		"Defer":                {messages: 20, err: worker.Defer(10 * time.Second)},
		"Discard":              {messages: 20, err: worker.Discard(errDatabaseDown)},
		"DeadLetter":           {messages: 20, err: worker.DeadLetter(errDatabaseDown)},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, threeReceives, func(w *world) {
				w.bypassSDK()
				w.send(c.messages, "job")
				r := w.start(c.cfg, func(context.Context, *worker.Message) error { return c.err })
				w.pass(time.Minute)
				assert.Equal(w, c.opens, len(r.seen(worker.EventBreakerOpened)) > 0)
			})
		})
	}
}

func TestAProgramWithItsOwnBackoffKeepsItsTiming(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.send(9, "bad")
		w.start(worker.Config{RetryFor: -1, Backoff: func(*worker.Message, error) time.Duration { return 7 * time.Second }}, nil)
		w.drain(15 * time.Second)
		for _, fate := range w.queue.Fates() {
			require.Len(w, fate.Receives, 3)
			for i, receive := range fate.Receives {
				assert.Equal(w, time.Duration(i)*7*time.Second, receive.At.Sub(w.began))
			}
		}
	})
}

// oneInThreeBad returns when the last good job ended. Each run has the same jobs, so that two can be compared.
func oneInThreeBad(t *testing.T, cfg worker.Config, messages, groups int, job, failure time.Duration) (done time.Duration) {
	t.Helper()
	scenarioOn(t, queueFor(groups), threeReceives, func(w *world) {
		w.bypassSDK()
		w.latency(10 * time.Millisecond)
		random := rand.New(rand.NewPCG(1, 2))
		for i := range messages {
			m := sqsemu.Message{Body: "bad"}
			if i%3 > 0 {
				m.Body = (job/2 + time.Duration(random.Int64N(int64(job/2)))).String()
			}
			if groups > 0 {
				m.GroupID = strconv.Itoa(random.IntN(groups))
			}
			w.queue.SendMessage(m)
		}
		cfg.RetryFor = -1 // the breaker is the only difference between runs
		w.start(cfg, func(ctx context.Context, m *worker.Message) error {
			if m.Body == "bad" {
				time.Sleep(failure)
			}
			return w.job(ctx, m)
		})
		w.drain(12 * time.Hour)
		for _, run := range w.jobRuns() {
			done = max(done, run.end)
		}
		assert.Equal(w, (messages+2)/3, w.queue.Depth().DeadLettered)
	})
	return done
}

func TestOneBadMessageInThreeDoesNotSlowTheGoodOnes(t *testing.T) {
	for _, c := range []struct{ job, failure time.Duration }{{time.Minute, 0}, {time.Second, 30 * time.Second}} {
		without := oneInThreeBad(t, worker.Config{Concurrency: 30, FailureThreshold: -1}, 120, 0, c.job, c.failure)
		with := oneInThreeBad(t, worker.Config{Concurrency: 30}, 120, 0, c.job, c.failure)
		assert.LessOrEqual(t, with, without+without/20, c)
	}
}

func TestRetriesOfMessagesThatFailedAmongGoodOnesAreNoOutage(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		for range 20 {
			w.send(1, "bad")
			w.send(2, "10ms")
		}
		r := w.start(worker.Config{}, nil)
		w.pass(5 * time.Minute)
		assert.Greater(w, len(r.seen(worker.EventFailed)), 3*20)
		assert.Empty(w, r.seen(worker.EventBreakerOpened))
	})
}

// behindBadMessages sends good messages after bad ones, and returns the longest that one waited to start.
func behindBadMessages(w *world, slots, bad, good int, every time.Duration) (longest time.Duration) {
	w.bypassSDK()
	w.latency(10 * time.Millisecond)
	w.send(bad, "bad")
	w.start(worker.Config{Concurrency: slots, OnEvent: func(worker.Event) {}}, nil)
	var ids []string
	for range good {
		time.Sleep(every)
		ids = append(ids, w.send(1, "1s"))
	}
	w.pass(15 * time.Minute)
	for _, id := range ids {
		fate := w.queue.Fate(id)
		require.Equal(w, sqsemu.Deleted, fate.State)
		longest = max(longest, fate.Receives[0].At.Sub(fate.SentAt))
	}
	return longest
}

func TestGoodMessagesGetPastARunOfBadOnesWhichAreDeadLettered(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		assert.Less(w, behindBadMessages(w, 4, 30, 5, 0), 30*5*time.Second)
		w.drain(2 * time.Hour)
		assert.Equal(w, 30, w.queue.Depth().DeadLettered)
	})
}

func TestWithNoDeadLetterQueueBadMessagesDoNotStarveGoodOnes(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		assert.Less(w, behindBadMessages(w, 4, 50, 2, 10*time.Second), time.Second)
	})
}

func TestAWorkertestOfFailingMessagesWaitsForNoBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q workertest.Queue
		var last string
		for range 50 {
			last = q.Send("job")
		}
		began := time.Now()
		require.NoError(t, q.Run(t.Context(), func(context.Context, *worker.Message) error { return errDatabaseDown }, worker.Config{}))
		assert.Less(t, time.Since(began), time.Second)
		assert.Equal(t, workertest.DeadLettered, q.Fate(last).State)
	})
}
