package workertest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/jobhook"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/workertest"
)

var retried = []worker.EventKind{worker.EventFailed, worker.EventSucceeded}

// inTurn is a handler that returns each of results, and then nil.
func inTurn(results ...error) worker.Handler {
	return func(context.Context, *worker.Message) (err error) {
		if len(results) > 0 {
			err, results = results[0], results[1:]
		}
		return err
	}
}

// eachWay runs a test on a queue that copies a waiting job, and on those that keep it.
func eachWay(t *testing.T, test func(t *testing.T, q *workertest.Queue, cfg worker.Config)) {
	for _, name := range []string{"copies", "NoCopies", "FIFO"} {
		t.Run(name, func(t *testing.T) {
			q := &workertest.Queue{FIFO: name == "FIFO"}
			test(t, q, worker.Config{NoCopies: name == "NoCopies"})
		})
	}
}

func sendJob(q *workertest.Queue) string {
	return q.SendMessage(workertest.Message{Body: "job", GroupID: "g"})
}

func TestOnTheRealClockADeferralIsRecordedAndNotWaitedFor(t *testing.T) {
	var q workertest.Queue
	id := q.Send("job")
	h := inTurn(worker.Defer(time.Minute), worker.Defer(time.Minute), worker.RetryAfter(time.Hour, nil), worker.Defer(72*time.Hour), worker.Defer(time.Minute))
	require.NoError(t, q.Run(t.Context(), h, worker.Config{}))
	assert.Equal(t, []string{"deferred 1m0s", "deferred 1m0s", "failed 1h0m0s", "deferred 72h0m0s", "deferred 1m0s", "succeeded 0s", "deleted"}, summary(q.Fate(id)))
}

func TestOnTheRealClockAJobThatWaitsForATimeDoesNotSpin(t *testing.T) {
	var q workertest.Queue
	id := q.Send("job")
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, q.Run(ctx, func(context.Context, *worker.Message) error { return worker.Defer(time.Hour) }, worker.Config{}), context.DeadlineExceeded)
	assert.LessOrEqual(t, len(q.Fate(id).Attempts), 65)
	assert.Equal(t, workertest.Queued, q.Fate(id).State)
}

func TestInABubbleADeferredJobRunsWhenItIsDue(t *testing.T) {
	eachWay(t, func(t *testing.T, q *workertest.Queue, cfg worker.Config) {
		synctest.Test(t, func(t *testing.T) {
			id, began := sendJob(q), time.Now()
			require.NoError(t, q.Run(t.Context(), inTurn(worker.Defer(2*time.Hour), errBusy, worker.Defer(time.Minute)), cfg))
			assert.Equal(t, []worker.EventKind{worker.EventDeferred, worker.EventFailed, worker.EventDeferred, worker.EventSucceeded}, outcomes(q.Fate(id)))
			assert.Equal(t, 2*time.Hour, q.Fate(id).Attempts[0].Delay)
			assert.WithinDuration(t, began.Add(2*time.Hour+time.Minute), time.Now(), time.Second)
		})
	})
}

func TestAFailingJobIsParkedOnlyIfRetryForIsSet(t *testing.T) {
	for _, retryFor := range []time.Duration{0, 20 * time.Minute} {
		eachWay(t, func(t *testing.T, q *workertest.Queue, cfg worker.Config) {
			synctest.Test(t, func(t *testing.T) {
				id, began := sendJob(q), time.Now()
				var last []bool
				cfg.RetryFor = retryFor
				require.NoError(t, q.Run(t.Context(), func(_ context.Context, m *worker.Message) error {
					last = append(last, m.LastAttempt)
					return errBusy
				}, cfg))

				assert.Equal(t, workertest.DeadLettered, q.Fate(id).State)
				assert.Len(t, q.Fate(id).Attempts, len(last))
				assert.Equal(t, append(make([]bool, len(last)-1), true), last)
				assert.Equal(t, retryFor == 0, len(last) == 3, "%d attempts", len(last))
				assert.WithinRange(t, time.Now(), began.Add(retryFor), began.Add(retryFor*3/2+time.Second))
			})
		})
	}
}

func TestAFailureWithACheckpointIsRetriedFromItWithoutAWait(t *testing.T) {
	bothClocks(t, func(t *testing.T) {
		var q workertest.Queue
		id := q.Send("job")
		require.NoError(t, q.Run(t.Context(), func(ctx context.Context, m *worker.Message) error {
			if len(m.Checkpoint) == 4 {
				return nil
			}
			return errors.Join(worker.Checkpoint(ctx, append(m.Checkpoint, '.')), errBusy)
		}, worker.Config{}))
		assert.Equal(t, workertest.Deleted, q.Fate(id).State)
		assert.Len(t, q.Fate(id).Checkpoints, 4)
	})
}

func TestAfterALostLeaseOnlyAChoiceWithItsOwnReasonCounts(t *testing.T) {
	for name, c := range map[string]struct {
		result func(context.Context) error
		want   []worker.EventKind
	}{
		"Discard of ctx.Err":   {func(ctx context.Context) error { return worker.Discard(ctx.Err()) }, retried},
		"Discard of the cause": {func(ctx context.Context) error { return worker.Discard(context.Cause(ctx)) }, retried},
		"wrapped twice": {func(ctx context.Context) error {
			return fmt.Errorf("a: %w", worker.Discard(fmt.Errorf("b: %w", ctx.Err())))
		}, retried},
		"joined":                {func(ctx context.Context) error { return errors.Join(worker.Discard(ctx.Err())) }, retried},
		"DeadLetter of ctx.Err": {func(ctx context.Context) error { return worker.DeadLetter(ctx.Err()) }, retried},
		"Discard for a reason":  {func(context.Context) error { return worker.Discard(errBusy) }, []worker.EventKind{worker.EventDiscarded}},
	} {
		t.Run(name, func(t *testing.T) {
			bothClocks(t, func(t *testing.T) {
				var q workertest.Queue
				id := q.Send("job")
				require.NoError(t, q.Run(t.Context(), func(ctx context.Context, m *worker.Message) error {
					if m.ReceiveCount > 1 {
						return nil
					}
					assert.True(t, q.LoseLease(id))
					return c.result(ctx)
				}, worker.Config{}))
				assert.Equal(t, c.want, outcomes(q.Fate(id)))
			})
		})
	}
}

func TestALostLeaseLosesTheRunsCheckpoint(t *testing.T) {
	bothClocks(t, func(t *testing.T) {
		var q workertest.Queue
		id := q.Send("job")
		require.NoError(t, q.Run(t.Context(), func(ctx context.Context, m *worker.Message) error {
			if m.ReceiveCount > 1 {
				return nil
			}
			assert.NoError(t, worker.Checkpoint(ctx, []byte("half")))
			assert.True(t, q.LoseLease(id))
			return ctx.Err()
		}, worker.Config{}))
		assert.Equal(t, retried, outcomes(q.Fate(id)))
		assert.Empty(t, q.Fate(id).Checkpoints, "no copy is sent of a message whose lease is lost")
	})
}

func TestACallThatCannotStartItsJobIsNoAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q workertest.Queue
		id, again := q.Send("job"), fmt.Errorf("%w: %w", jobhook.ErrAgain, errBusy)
		require.NoError(t, q.Run(t.Context(), inTurn(again, again, errBusy, again, again, again, again), worker.Config{}))
		assert.Equal(t, retried, outcomes(q.Fate(id)))
	})
}

func TestADiscardOfALostLeaseDoesNotCountInABatchEither(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q workertest.Queue
		done, undone := q.Send("done"), q.Send("undone")
		require.NoError(t, q.RunBatch(t.Context(), func(ctx context.Context, batch []*worker.Message) error {
			if len(batch) == 1 {
				return nil
			}
			assert.True(t, q.LoseLease(undone))
			return worker.BatchErrors{nil, worker.Discard(ctx.Err())}
		}, worker.Config{}, worker.BatchConfig{}))
		assert.Equal(t, []worker.EventKind{worker.EventSucceeded}, outcomes(q.Fate(done)))
		assert.Equal(t, retried, outcomes(q.Fate(undone)))
	})
}
