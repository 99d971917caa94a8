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

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/workertest"
)

func summary(fate workertest.Fate) (lines []string) {
	for _, a := range fate.Attempts {
		lines = append(lines, fmt.Sprint(a.Outcome, " ", a.Delay))
	}
	return append(lines, string(fate.State))
}

func TestAFateFollowsAJobAcrossCopiesWithoutAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q workertest.Queue
		id, began, calls := q.Send("render"), time.Now(), 0
		handle := func(ctx context.Context, m *worker.Message) error {
			assert.Equal(t, id, m.ID)
			switch calls++; calls {
			case 1, 3:
				return worker.RetryAfter(time.Duration(calls)*time.Hour, nil)
			case 2, 4:
				q.Stop(time.Minute)
				return worker.Checkpoint(ctx, []byte("half"))
			}
			assert.Equal(t, "half", string(m.Checkpoint))
			return worker.DeadLetter(nil)
		}
		for _, want := range []workertest.State{workertest.Queued, workertest.Queued, workertest.DeadLettered} {
			require.NoError(t, q.Run(t.Context(), handle, worker.Config{}))
			assert.Equal(t, want, q.Fate(id).State)
		}
		assert.Equal(t, []string{"failed 1h0m0s", "interrupted 0s", "failed 3h0m0s", "interrupted 0s", "failed 0s", "dead-lettered"}, summary(q.Fate(id)))
		assert.Equal(t, [][]byte{[]byte("half")}, q.Fate(id).Checkpoints)
		assert.Less(t, time.Since(began), time.Second)
	})
}

func TestAJobMovesWithinOneRunAtTwelveHours(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q workertest.Queue
		id := q.Send("render")
		require.NoError(t, q.Run(t.Context(), func(ctx context.Context, m *worker.Message) error {
			if m.Checkpoint != nil {
				return nil
			}
			assert.NoError(t, worker.Checkpoint(ctx, []byte("1")))
			<-ctx.Done()
			return ctx.Err()
		}, worker.Config{MinLease: time.Hour}))
		assert.Equal(t, []string{"interrupted 0s", "succeeded 0s", "deleted"}, summary(q.Fate(id)))
	})
}

func TestStopsSpendTheReceivesOfAJobOnlyWithNoCopies(t *testing.T) {
	for want, noCopies := range map[workertest.State]bool{workertest.DeadLettered: true, workertest.Queued: false} {
		var q workertest.Queue
		id := q.Send("render")
		for range 5 {
			require.NoError(t, q.Run(t.Context(), func(context.Context, *worker.Message) error {
				q.Stop(time.Minute)
				return worker.ErrShutdown
			}, worker.Config{NoCopies: noCopies, OnEvent: func(e worker.Event) { assert.NotEqual(t, worker.EventCopyFailed, e.Kind) }}))
		}
		assert.Equal(t, want, q.Fate(id).State)
		assert.Empty(t, q.Fate(id).Checkpoints)
	}
}

func TestDeadLetterWorksOnAFIFOQueue(t *testing.T) {
	q := workertest.Queue{FIFO: true}
	id := q.SendMessage(workertest.Message{Body: "render", GroupID: "g"})
	require.NoError(t, q.Run(t.Context(), func(context.Context, *worker.Message) error { return worker.DeadLetter(nil) }, worker.Config{}))
	assert.Equal(t, []string{"failed 0s", "dead-lettered"}, summary(q.Fate(id)))
}

func TestFiftyFailingMessagesWaitForNoBreakerUnlessItIsAskedFor(t *testing.T) {
	for threshold, wantOpened := range map[int]bool{0: false, 5: true} {
		synctest.Test(t, func(t *testing.T) {
			var q workertest.Queue
			for range 50 {
				q.Send("render")
			}
			began, opened := time.Now(), false
			cfg := worker.Config{FailureThreshold: threshold, OnEvent: func(e worker.Event) { opened = opened || e.Kind == worker.EventBreakerOpened }}
			require.NoError(t, q.Run(t.Context(), func(context.Context, *worker.Message) error { return errors.New("no") }, cfg))
			assert.Equal(t, wantOpened, opened)
			assert.Equal(t, wantOpened, time.Since(began) > 2*time.Second, "it took %v", time.Since(began))
		})
	}
}

func TestEachMessageOfABatchHasItsOwnFate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q workertest.Queue
		good, busy := q.Send("good"), q.Send("busy")
		var sizes []int
		handle := func(ctx context.Context, batch []*worker.Message) error {
			errs := make(worker.BatchErrors, len(batch))
			switch sizes = append(sizes, len(batch)); len(sizes) {
			case 1:
				errs[1] = worker.RetryAfter(time.Hour, nil)
			case 2:
				assert.True(t, q.LoseLease(busy))
				return context.Cause(ctx)
			}
			return errs
		}
		require.NoError(t, q.RunBatch(t.Context(), handle, worker.Config{}, worker.BatchConfig{}))
		assert.Equal(t, []int{2, 1, 1}, sizes)
		assert.Equal(t, []string{"succeeded 0s", "deleted"}, summary(q.Fate(good)))
		assert.Equal(t, []string{"failed 1h0m0s", "failed 0s", "succeeded 0s", "deleted"}, summary(q.Fate(busy)))
		assert.ErrorContains(t, q.RunBatch(t.Context(), nil, worker.Config{}, worker.BatchConfig{}), "the handler is nil")
	})
}
