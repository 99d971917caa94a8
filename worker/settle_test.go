package worker_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

var errBoom = errors.New("boom")

// entryFaults fails chosen messages once each, inside a batch that succeeds.
type entryFaults struct {
	action string
	status sync.Map
}

func newEntryFaults(action string) *entryFaults { return &entryFaults{action: action} }

func (f *entryFaults) set(id string, status int) { f.status.Store(id, status) }

func (f *entryFaults) next(action, id string) *emulator.Error {
	if action != f.action {
		return nil
	}
	if status, ok := f.status.LoadAndDelete(id); ok {
		return emulator.Errorf(status.(int), "Injected", "fault")
	}
	return nil
}

func TestTheHandlersResultDecidesTheMessagesFate(t *testing.T) {
	const deleted, backoff = -1, 42 * time.Second
	for name, tc := range map[string]struct {
		handle func() error
		hidden time.Duration
		kind   worker.EventKind
	}{
		"nil":                    {func() error { return nil }, deleted, worker.EventSucceeded},
		"an error":               {func() error { return errBoom }, backoff, worker.EventFailed},
		"Discard":                {func() error { return worker.Discard(errBoom) }, deleted, worker.EventDiscarded},
		"Discard of nil":         {func() error { return worker.Discard(nil) }, deleted, worker.EventDiscarded},
		"a wrapped Discard":      {func() error { return fmt.Errorf("job: %w", worker.Discard(errBoom)) }, deleted, worker.EventDiscarded},
		"RetryAfter of nil":      {func() error { return worker.RetryAfter(time.Hour, nil) }, time.Hour, worker.EventFailed},
		"a part of a second":     {func() error { return worker.RetryAfter(1500*time.Millisecond, errBoom) }, 2 * time.Second, worker.EventFailed},
		"the outer of two":       {func() error { return worker.RetryAfter(time.Hour, worker.Discard(errBoom)) }, time.Hour, worker.EventFailed},
		"joined Discards":        {func() error { return errors.Join(worker.Discard(errBoom), worker.Discard(nil)) }, deleted, worker.EventDiscarded},
		"a Discard and an error": {func() error { return errors.Join(worker.Discard(nil), errBoom) }, backoff, worker.EventFailed},
		"a Discard and two delays": {func() error {
			return errors.Join(worker.Discard(nil), worker.RetryAfter(time.Minute, nil), worker.RetryAfter(time.Hour, nil))
		}, time.Hour, worker.EventFailed},
		"a nil pointer as the error": {func() error { return (*fs.PathError)(nil) }, backoff, worker.EventFailed},
		"ErrShutdown, no stop":       {func() error { return worker.ErrShutdown }, backoff, worker.EventFailed},
		"a panic":                    {func() error { panic("boom") }, backoff, worker.EventFailed},
		"a panic with a Discard":     {func() error { panic(worker.Discard(errBoom)) }, backoff, worker.EventFailed},
		"Goexit":                     {func() error { runtime.Goexit(); return nil }, backoff, worker.EventFailed},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, sqsemu.QueueConfig{}, func(w *world) {
				id := w.send(1, "x")
				r := w.start(worker.Config{Backoff: func(*worker.Message, error) time.Duration { return backoff }},
					func(context.Context, *worker.Message) error { return tc.handle() })

				fate := w.queue.Fate(id) // no time has passed: a lone message waits for no batch
				if tc.hidden == deleted {
					assert.Equal(w, sqsemu.Deleted, fate.State)
					assert.Equal(w, []worker.EventKind{worker.EventStarted, tc.kind, worker.EventDeleted}, r.kinds())
				} else {
					assert.Equal(w, tc.hidden, time.Until(fate.VisibleAt))
					assert.Equal(w, []worker.EventKind{worker.EventStarted, tc.kind, worker.EventReleased}, r.kinds())
				}
			})
		})
	}
}

func TestTheDefaultBackoffGrowsToItsCapAndIsNeverZero(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{MaxReceives: 13}, func(w *world) {
		w.bypassSDK()
		id := w.send(1, "not a duration")
		w.start(worker.Config{RetryFor: -1}, nil)
		w.drain(3 * time.Hour)

		changes := w.queue.Fate(id).Changes
		require.Len(w, changes, 13)
		assert.Zero(w, changes[12].Timeout, "no retry follows the last receive")
		for i, change := range changes[:12] {
			most := min(5*time.Second<<i, 4*time.Minute)
			assert.True(w, most/2 <= change.Timeout && change.Timeout <= most, "receive %d: %v", i+1, change.Timeout)
		}
	})
}

func TestPanicsInCallbacksAreLoggedAndSurvived(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		id := w.send(1, "not a duration")
		r := w.start(worker.Config{
			Backoff: func(*worker.Message, error) time.Duration { panic("in Backoff") },
			OnEvent: func(worker.Event) { panic("in OnEvent") },
		}, nil)

		assert.Len(w, w.queue.Fate(id).Changes, 1)
		assert.Contains(w, r.logs.String(), "in Backoff")
		assert.Contains(w, r.logs.String(), "in OnEvent")
	})
}

func TestJobTimeoutCancelsAndRetries(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{MaxReceives: 2}, func(w *world) {
		w.send(1, "1h")
		w.start(worker.Config{JobTimeout: time.Minute, RetryFor: -1}, nil)
		w.drain(5 * time.Minute)

		runs := w.jobRuns()
		require.Len(w, runs, 2)
		assert.Equal(w, jobRun{body: "1h", end: time.Minute, cause: context.DeadlineExceeded}, runs[0])
	})
}

func TestPartOfADeleteBatchCanFail(t *testing.T) {
	faults := newEntryFaults("sqs:DeleteMessage")
	scenario(t, sqsemu.QueueConfig{EntryFault: faults.next}, func(w *world) {
		flaky, refused := w.send(1, "1s"), w.send(1, "1s")
		faults.set(flaky, 500)
		faults.set(refused, 400)
		r := w.start(worker.Config{Concurrency: 2}, nil)

		w.pass(30 * time.Second)

		assert.Equal(w, sqsemu.Deleted, w.queue.Fate(flaky).State)
		assert.Equal(w, sqsemu.InFlight, w.queue.Fate(refused).State)
		assert.Len(w, r.seen(worker.EventSettleFailed), 2, "one for each")
		assert.Len(w, r.seen(worker.EventDeleted), 1)
	})
}

func TestAFailingDeleteKeepsItsLeaseAndLetsTheMachineGo(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		end := w.cloud.Deny(deleteCall)
		guard := newGuard()
		w.send(1, "1s")
		r := w.start(worker.Config{Concurrency: 2, Protector: guard}, nil)

		w.pass(14 * time.Minute)
		assert.Equal(w, 1, guard.holders())
		assert.ErrorContains(w, r.Health(), "allow sqs:DeleteMessage")
		w.pass(6 * time.Minute)
		assert.Zero(w, guard.holders())
		end()
		w.drain(time.Minute)

		assert.Len(w, w.jobRuns(), 1)
		assert.NoError(w, r.Health())
	})
}

func TestADeleteWhoseReplyIsLostIsRepeatedHarmlessly(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.failFirst(1, deleteCall, emulator.Fault{LoseReply: true, ReplyDelay: 3 * time.Second})
		w.send(1, "23s") // its renewal at 24 s finds the message gone
		r := w.start(worker.Config{}, nil)

		w.pass(time.Minute)

		assert.Len(w, r.seen(worker.EventDeleted), 1)
		assert.Empty(w, r.seen(worker.EventLeaseLost))
	})
}

func TestLogsHoldNoBodyAndNoReceiptHandle(t *testing.T) {
	scenarioOn(t, "jobs.fifo", sqsemu.QueueConfig{}, func(w *world) {
		id := w.queue.SendMessage(sqsemu.Message{Body: "secret", GroupID: "a"})
		r := w.start(worker.Config{}, func(ctx context.Context, m *worker.Message) error { return w.work(ctx, m, time.Hour) })
		w.queue.Duplicate(id)

		w.pass(30 * time.Second)

		assert.Contains(w, r.logs.String(), "The receipt handle has expired")
		assert.NotContains(w, r.logs.String(), sqsemu.HandlePrefix)
		assert.NotContains(w, r.logs.String(), "secret")
	})
}
