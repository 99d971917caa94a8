package workertest_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/workertest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var errBusy = errors.New("busy")

// bothClocks runs a test on the real clock, and in a bubble, where it must wait for nothing either.
func bothClocks(t *testing.T, test func(*testing.T)) {
	t.Run("real", test)
	t.Run("virtual", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			test(t)
			assert.Less(t, time.Since(began), 100*time.Millisecond)
		})
	})
}

func outcomes(fate workertest.Fate) (kinds []worker.EventKind) {
	for _, a := range fate.Attempts {
		kinds = append(kinds, a.Outcome)
	}
	return kinds
}

func untilCancelled(ctx context.Context) error {
	<-ctx.Done()
	return context.Cause(ctx)
}

func TestEachMessageHasItsFate(t *testing.T) {
	bothClocks(t, func(t *testing.T) {
		q := workertest.Queue{MaxReceives: 2}
		good, bad, junk, crash := q.Send("good"), q.Send("bad"), q.Send("junk"), q.Send("crash")
		assert.Equal(t, workertest.Fate{State: workertest.Queued}, q.Fate(good))

		require.NoError(t, q.Run(t.Context(), func(_ context.Context, m *worker.Message) error {
			if m.Body == "crash" {
				panic("boom")
			}
			return map[string]error{"bad": errBusy, "junk": worker.Discard(nil)}[m.Body]
		}, worker.Config{Backoff: func(m *worker.Message, _ error) time.Duration { return time.Duration(m.ReceiveCount) * time.Hour }}))

		assert.Equal(t, workertest.Fate{State: workertest.Deleted, Attempts: []workertest.Attempt{{Outcome: worker.EventSucceeded}}}, q.Fate(good))
		assert.Equal(t, workertest.Fate{State: workertest.DeadLettered, Attempts: []workertest.Attempt{
			{Outcome: worker.EventFailed, Err: errBusy, Delay: time.Hour},
			{Outcome: worker.EventFailed, Err: errBusy, Delay: 2 * time.Hour},
		}}, q.Fate(bad))
		assert.Equal(t, []worker.EventKind{worker.EventDiscarded}, outcomes(q.Fate(junk)))
		assert.ErrorContains(t, q.Fate(crash).Attempts[1].Err, "panic: boom")
	})
}

func TestStopInterruptsAndTheNextRunGoesOn(t *testing.T) {
	bothClocks(t, func(t *testing.T) {
		var q workertest.Queue
		q.Stop(0) // outside a run, which must not affect the next
		id, calls := q.Send("job"), 0
		h := func(ctx context.Context, _ *worker.Message) error {
			if calls++; calls == 3 {
				return nil
			}
			q.Stop(0)
			return untilCancelled(ctx)
		}
		for _, want := range []workertest.State{workertest.Queued, workertest.Queued, workertest.Deleted, workertest.Deleted} {
			require.NoError(t, q.Run(t.Context(), h, worker.Config{Concurrency: 4}))
			assert.Equal(t, want, q.Fate(id).State)
		}
		assert.Equal(t, []worker.EventKind{worker.EventInterrupted, worker.EventInterrupted, worker.EventSucceeded}, outcomes(q.Fate(id)))
		assert.ErrorIs(t, q.Fate(id).Attempts[0].Err, worker.ErrShutdown)
	})
}

func TestJobMayFinishWithinTheGraceAndNoOtherStarts(t *testing.T) {
	bothClocks(t, func(t *testing.T) {
		var q workertest.Queue
		first, second := q.Send("first"), q.Send("second")
		require.NoError(t, q.Run(t.Context(), func(ctx context.Context, _ *worker.Message) error {
			q.Stop(time.Hour)
			deadline, _ := worker.StopDeadline(ctx)
			assert.WithinDuration(t, time.Now().Add(time.Hour), deadline, time.Minute)
			return ctx.Err()
		}, worker.Config{}))
		assert.Equal(t, workertest.Deleted, q.Fate(first).State)
		assert.Equal(t, workertest.Fate{State: workertest.Queued}, q.Fate(second))
	})
}

func TestLostLeaseCancelsTheHandlerAndIsReported(t *testing.T) {
	bothClocks(t, func(t *testing.T) {
		var q workertest.Queue
		id := q.Send("job")
		lost := 0
		require.NoError(t, q.Run(t.Context(), func(ctx context.Context, m *worker.Message) error {
			if m.ReceiveCount > 1 {
				return nil
			}
			assert.True(t, q.LoseLease(id))
			return untilCancelled(ctx)
		}, worker.Config{OnEvent: func(e worker.Event) {
			if e.Kind == worker.EventLeaseLost {
				lost++
			}
		}}))
		assert.Equal(t, []workertest.Attempt{{Outcome: worker.EventFailed, Err: worker.ErrLeaseLost}, {Outcome: worker.EventSucceeded}}, q.Fate(id).Attempts)
		assert.Equal(t, 1, lost)
		assert.False(t, q.LoseLease(id))
	})
}

func TestFIFOGroupKeepsItsOrderThroughARetry(t *testing.T) {
	bothClocks(t, func(t *testing.T) {
		q := workertest.Queue{FIFO: true}
		q.SendMessage(workertest.Message{Body: "1", GroupID: "a"})
		q.SendMessage(workertest.Message{Body: "2", GroupID: "a"})
		var order []string
		require.NoError(t, q.Run(t.Context(), func(_ context.Context, m *worker.Message) error {
			if order = append(order, m.Body); len(order) == 1 {
				q.SendMessage(workertest.Message{Body: "3", GroupID: "a"})
				return errBusy
			}
			return nil
		}, worker.Config{Concurrency: 4}))
		assert.Equal(t, []string{"1", "1", "2", "3"}, order)
	})
}

func TestSkippedDelaysNeverRepeatAJob(t *testing.T) {
	var q workertest.Queue
	var ids []string
	for i := range 300 {
		ids = append(ids, q.Send(strconv.Itoa(i)))
	}
	require.NoError(t, q.Run(t.Context(), func(_ context.Context, m *worker.Message) error {
		if m.ReceiveCount == 1 {
			return worker.RetryAfter(time.Duration(len(m.Body)%2)*time.Hour, nil)
		}
		return nil
	}, worker.Config{Concurrency: 16}))
	for _, id := range ids {
		require.Equal(t, []worker.EventKind{worker.EventFailed, worker.EventSucceeded}, outcomes(q.Fate(id)))
	}
}

func TestLongJobKeepsItsLeaseInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q workertest.Queue
		id := q.Send("job")
		require.NoError(t, q.Run(t.Context(), func(ctx context.Context, _ *worker.Message) error {
			time.Sleep(3 * time.Hour)
			return ctx.Err()
		}, worker.Config{Concurrency: 2}))
		assert.Equal(t, []worker.EventKind{worker.EventSucceeded}, outcomes(q.Fate(id)))
	})
}

func TestRunEndsWithItsContextOrAnAbandonedHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q workertest.Queue
		id := q.Send("job")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		err := q.Run(ctx, func(ctx context.Context, _ *worker.Message) error { return untilCancelled(ctx) }, worker.Config{})
		assert.ErrorIs(t, err, context.DeadlineExceeded)

		stuck := make(chan error)
		defer close(stuck)
		err = q.Run(t.Context(), func(context.Context, *worker.Message) error { return <-stuck }, worker.Config{JobTimeout: time.Second})
		assert.ErrorIs(t, err, worker.ErrAbandoned)
		assert.Equal(t, []worker.EventKind{worker.EventInterrupted, worker.EventAbandoned}, outcomes(q.Fate(id)))
	})
}

func TestMisuseIsNamed(t *testing.T) {
	var q workertest.Queue
	assert.PanicsWithValue(t, "workertest: the body is 0 bytes long, and SQS takes 1 to 1048576", func() { q.Send("") })
	assert.Panics(t, func() { q.Send(strings.Repeat("x", 1<<20+1)) })
	assert.Panics(t, func() { (&workertest.Queue{FIFO: true}).Send("no group") })
	assert.Panics(t, func() { (&workertest.Queue{MaxReceives: -1}).Send("job") })
	assert.Panics(t, func() { q.Fate("a body") })
	assert.ErrorContains(t, q.Run(t.Context(), nil, worker.Config{}), "the handler is nil")

	q.Send("job")
	var again worker.Handler
	again = func(ctx context.Context, _ *worker.Message) error {
		assert.ErrorIs(t, q.Run(ctx, again, worker.Config{}), worker.ErrRunning)
		return nil
	}
	require.NoError(t, q.Run(t.Context(), again, worker.Config{}))
}
