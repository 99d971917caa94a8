package worker_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// deferUntil is a handler that defers its job until a time, and then succeeds.
func deferUntil(due time.Time) worker.Handler {
	return func(context.Context, *worker.Message) error {
		if wait := time.Until(due); wait > 0 {
			return worker.Defer(wait)
		}
		return nil
	}
}

func TestAJobThatIsDeferred50TimesRunsWhenDueAndHoldsNothingMeanwhile(t *testing.T) {
	eachWayToWait(t, func(w *world, dead *sqsemu.Queue, cfg worker.Config) {
		var log callLog
		machine := newGuard()
		cfg.Protector = machine
		w.queue.SendMessage(sqsemu.Message{Body: "waits", GroupID: "g"})
		r := w.start(cfg, func(ctx context.Context, m *worker.Message) error {
			if m.Body != "waits" {
				return w.job(ctx, m)
			}
			if err := log.returning(worker.Defer(30*time.Second))(ctx, m); len(log.all()) <= 50 {
				return err
			}
			return nil
		})
		w.pass(10 * time.Second)
		assert.Zero(w, machine.holders())
		w.queue.SendMessage(sqsemu.Message{Body: "1s", GroupID: "other"})
		w.pass(2 * time.Second)
		assert.Len(w, r.seen(worker.EventSucceeded), 1, "the only slot is free")

		w.drain(time.Hour)

		calls := log.all()
		require.Len(w, calls, 51)
		for i, c := range calls[1:] {
			assert.WithinRange(w, c.at, calls[i].at.Add(30*time.Second), calls[i].at.Add(31*time.Second))
			assert.Equal(w, 1, c.ReceiveCount)
		}
		assert.Len(w, r.seen(worker.EventDeferred), 50)
		assert.Empty(w, r.seen(worker.EventFailed))
		assert.Empty(w, r.seen(worker.EventParked))
		assert.Empty(w, dead.Fates())
		assert.NoError(w, r.Health())
	})
}

func TestAJobThatIsDeferredForThreeDaysRunsOnceWhenDueWithItsCheckpoint(t *testing.T) {
	eachMaxReceives(t, func(t *testing.T, maxReceives int) {
		scenario(t, sqsemu.QueueConfig{MaxReceives: maxReceives, Retention: 4 * 24 * time.Hour}, func(w *world) {
			w.bypassSDK()
			var log callLog
			due := time.Now().Add(72 * time.Hour)
			h := log.around(func(ctx context.Context, m *worker.Message) error {
				assert.NoError(w, worker.Checkpoint(ctx, []byte("asked")))
				return deferUntil(due)(ctx, m)
			})
			w.send(1, "remind")
			for range 7 { // a fleet at zero, which a visible message wakes now and then
				w.stopAfter(31*time.Minute, h)
				assert.Zero(w, w.queue.Depth().InFlight)
				w.pass(9*time.Hour + 30*time.Minute)
			}
			w.start(worker.Config{}, h)
			w.drain(3 * time.Hour)

			calls := log.all()
			require.Len(w, calls, 2)
			assert.WithinRange(w, calls[1].at, due, due.Add(time.Second))
			assert.Equal(w, "asked", string(calls[1].Checkpoint))
			assert.Equal(w, 1, calls[1].ReceiveCount)
		})
	})
}

func TestTheHopsOfALongWaitAreNotIdleCopies(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.send(1, "remind")
		r := w.start(worker.Config{}, deferUntil(time.Now().Add(10*time.Hour)))
		w.drain(11 * time.Hour)
		assert.Len(w, r.seen(worker.EventCopied), 40)
		assert.Len(w, r.seen(worker.EventStarted), 2)
		assert.Empty(w, r.seen(worker.EventCopyFailed))
	})
}

func TestAKeptDeferralOutlastsSQSsTwelveHours(t *testing.T) {
	scenarioOn(t, "jobs.fifo", threeReceives, func(w *world) {
		w.bypassSDK()
		var log callLog
		due := time.Now().Add(13 * time.Hour)
		w.sendInGroups(1, 1, "remind")
		w.start(worker.Config{}, log.around(deferUntil(due)))
		w.drain(14 * time.Hour)
		require.Len(w, log.all(), 2)
		assert.WithinRange(w, log.all()[1].at, due, due.Add(time.Second))
	})
}

func TestAJobThatWouldExpireBeforeItIsDueIsDeadLettered(t *testing.T) {
	eachWayToWait(t, func(w *world, _ *sqsemu.Queue, cfg worker.Config) {
		dead := w.sqs.Create("late-"+w.queue.Name, sqsemu.QueueConfig{})
		w.queue = w.sqs.Create("short-"+w.queue.Name, sqsemu.QueueConfig{MaxReceives: 3, DeadLetters: dead, Retention: 10 * time.Minute})
		w.sendInGroups(1, 1, "remind")
		r := w.start(cfg, deferUntil(time.Now().Add(time.Hour)))
		w.drain(20 * time.Minute)
		assert.Zero(w, w.queue.Depth().Expired)
		assert.Len(w, dead.Fates(), 1)
		assert.Len(w, r.seen(worker.EventDeadLettered), 1)
	})
}

func TestDeferClearsTheClockOfAFailingJob(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.send(1, "job")
		var deferred time.Duration
		w.start(worker.Config{RetryFor: 10 * time.Minute}, func(context.Context, *worker.Message) error {
			if w.now() > 5*time.Minute && deferred == 0 {
				deferred = w.now()
				return worker.Defer(time.Second)
			}
			return errBoom
		})
		assert.Greater(w, w.drain(time.Hour)-10*time.Minute, deferred)
	})
}

func TestWhatCountsAsADeferral(t *testing.T) {
	for name, c := range map[string]struct {
		err  error
		kind worker.EventKind
		next time.Duration // at most
	}{
		"wrapped":             {fmt.Errorf("order 7: %w", worker.Defer(time.Minute)), worker.EventDeferred, time.Minute},
		"two joined":          {errors.Join(worker.Defer(time.Minute), worker.Defer(time.Hour)), worker.EventDeferred, time.Hour},
		"zero":                {worker.Defer(0), worker.EventDeferred, time.Second},
		"negative":            {worker.Defer(-time.Hour), worker.EventDeferred, time.Second},
		"joined to a failure": {errors.Join(worker.Defer(time.Hour), errBoom), worker.EventFailed, 5 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, threeReceives, func(w *world) {
				w.bypassSDK()
				w.send(1, "job")
				r := w.start(worker.Config{}, func(context.Context, *worker.Message) error { return c.err })
				require.Len(w, r.seen(c.kind), 1)
				assert.WithinRange(w, r.seen(c.kind)[0].NextRun, w.began.Add(c.next/2), w.began.Add(c.next))
			})
		})
	}
}

func TestAMessageWaitsForItsNotBeforeWithNoCallOfTheHandler(t *testing.T) {
	for text, wait := range map[string]time.Duration{ // virtual time begins with the year 2000
		"2000-01-01T00:40:00Z":         40 * time.Minute,
		" 2000-01-01T01:20:00+01:00\n": 20 * time.Minute, //nolint:gocritic // the spaces are the case
		"1999-12-31T00:00:00Z":         0,
		"tomorrow":                     0,
	} {
		for _, queue := range []string{"jobs", "jobs.fifo"} {
			scenarioOn(t, queue, threeReceives, func(w *world) {
				w.bypassSDK()
				var log callLog
				w.queue.SendMessage(sqsemu.Message{Body: "job", GroupID: "g", Attributes: map[string]types.MessageAttributeValue{"holdfast-not-before": textAttribute(text)}})
				w.start(worker.Config{}, log.returning(nil))
				w.drain(time.Hour)

				name := queue + " " + strconv.Quote(text)
				require.Len(w, log.all(), 1, name)
				assert.WithinRange(w, log.all()[0].at, w.began.Add(wait), w.began.Add(wait+time.Second), name)
				assert.Equal(w, 1, log.all()[0].ReceiveCount, name)
			})
		}
	}
}
