package track_test

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/track"
)

func TestAShortJobCostsTwoStoreCalls(t *testing.T) {
	withRig(t, standard, func(t *testing.T, r *rig) {
		for i := range 100 {
			r.send(strconv.Itoa(i), "body")
		}
		r.start(takes(time.Second), worker.Config{Concurrency: 10})
		r.endsAs(track.Done, 100, 0)
		assert.Equal(t, 200, r.cloud.Calls()[save])
		assert.Zero(t, r.cloud.Calls()[load])
	})
}

func TestDuplicatesRunOnceAndNoneIsDeadLetteredForWaiting(t *testing.T) {
	for name, length := range map[string]time.Duration{"short": time.Millisecond, "long": 10 * time.Minute, "longer than RetryFor": 90 * time.Minute} {
		t.Run(name, func(t *testing.T) {
			if length > time.Hour {
				testenv.Slow(t)
			}
			onBothQueues(t, func(t *testing.T, r *rig) {
				for range 3 {
					r.start(takes(length), worker.Config{Concurrency: 2})
					r.send(key, "body")
					r.send(key, "body")
				}
				assert.Less(t, r.drain(), length+2*time.Minute+2*time.Second)
				pass(2 * time.Hour)
				r.send(key, "body")
				r.endsAs(track.Done, 1, 0)
				assert.Equal(t, 1, r.job().Runs)
			})
		})
	}
}

func TestADuplicateThatWaitsLeavesItsSlotToOtherJobs(t *testing.T) {
	onBothQueues(t, func(t *testing.T, r *rig) {
		r.start(inTurn(takes(10*time.Minute), returns(nil)), worker.Config{Concurrency: 2})
		r.send(key, "body")
		r.send(key, "body")
		r.send("other", "body")
		pass(5 * time.Second)
		assert.Len(t, r.runs(), 2)
	})
}

func TestAMessageThatSQSDeliversTwiceRunsOnce(t *testing.T) {
	withRig(t, standard, func(t *testing.T, r *rig) {
		r.start(takes(10*time.Minute), worker.Config{})
		id := r.queue.Send("no key")
		pass(time.Second)
		r.start(takes(10*time.Minute), worker.Config{})
		require.True(t, r.queue.Duplicate(id))
		r.drain()
		job, err := r.tracker.Job(t.Context(), id)
		require.NoError(t, err)
		assert.Equal(t, track.Done, job.State)
		assert.Empty(t, r.dead.Fates())
	})
}

func TestAnotherBodyIsDeadLetteredAndLeavesTheRecordAlone(t *testing.T) {
	for state, h := range map[track.State]worker.Handler{
		track.Done: returns(nil), track.Running: takes(time.Hour), track.Waiting: returns(worker.Defer(time.Hour)), track.Cancelled: takes(time.Hour),
	} {
		t.Run(string(state), func(t *testing.T) {
			onBothQueues(t, func(t *testing.T, r *rig) {
				r.start(h, worker.Config{Concurrency: 2})
				r.send(key, "body")
				pass(time.Second)
				if state == track.Cancelled {
					require.NoError(t, r.tracker.Cancel(t.Context(), key))
				}
				pass(10 * time.Second)
				before := r.job()
				r.send(key, "another body")
				pass(5 * time.Second)

				require.Len(t, r.dead.Fates(), 1)
				letter := r.dead.Fates()[0]
				assert.Equal(t, "another body", letter.Body)
				assert.Contains(t, attribute.Text(letter.Attributes, attribute.Reason), "is "+string(state)+" with another body")
				assert.Equal(t, before, r.job())
			})
		})
	}
}

func TestAnotherBodyReachesTheDeadLetterQueueWithoutCopies(t *testing.T) {
	withRig(t, standard, func(_ *testing.T, r *rig) {
		r.start(returns(nil), worker.Config{NoCopies: true})
		r.send(key, "body")
		r.send(key, "another body")
		r.endsAs(track.Done, 1, 1)
	})
}

func TestAFailedJobResumesWithItsBodyAndStartsAnewWithAnother(t *testing.T) {
	for body, want := range map[string]track.Job{"body": {Runs: 2, Note: "step 3"}, "corrected": {Runs: 1}} {
		withRig(t, standard, func(t *testing.T, r *rig) {
			r.start(inTurn(func(ctx context.Context, m *worker.Message) error {
				assert.NoError(t, countsTo(3)(ctx, m))
				return worker.Discard(errBad)
			}, returns(nil)), worker.Config{})
			r.send(key, "body")
			r.endsAs(track.Failed, 1, 0)
			r.send(key, body)
			r.endsAs(track.Done, 2, 0)

			assert.Equal(t, want, track.Job{Runs: r.job().Runs, Note: r.job().Note})
			assert.Equal(t, body == "body", r.runs()[1].checkpoint == "3")
			assert.Equal(t, body == "body", r.job().LastError != "")
		})
	}
}

func TestTwoDuplicatesOfABadJobBothEnd(t *testing.T) {
	testenv.Slow(t)
	onBothQueues(t, func(t *testing.T, r *rig) {
		for range 2 {
			r.start(func(context.Context, *worker.Message) error {
				time.Sleep(3 * time.Minute)
				return errBad
			}, worker.Config{})
			r.send(key, "body")
		}
		assert.Less(t, r.drain(), 3*time.Hour)
		assert.Len(t, r.dead.Fates(), 2)
		assert.Equal(t, track.Failed, r.job().State)
	})
}

func TestALostReplyCostsNothing(t *testing.T) {
	for number := 1; number <= 4; number++ { // the claim, two saves while it runs, and the end
		withRig(t, standard, func(t *testing.T, r *rig) {
			r.failSaves(emulator.Fault{LoseReply: true}, number)
			r.start(takes(25*time.Second), worker.Config{})
			r.send(key, "body")
			assert.Less(t, r.drain(), 30*time.Second)
			r.endsAs(track.Done, 1, 0)
			assert.Equal(t, 1, r.job().Runs)
		})
	}
}

// repeating makes every other save twice, as the SDK does when it loses a reply, so that it conflicts with itself.
type repeating struct{ track.Memory }

func (s *repeating) Save(ctx context.Context, key string, r track.Record) error {
	if r.Version%2 == 1 {
		_ = s.Memory.Save(ctx, key, r)
	}
	return s.Memory.Save(ctx, key, r)
}

func TestAConflictWithItsOwnWriteIsNoLostClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker := newTracker(t, new(repeating))
		require.NoError(t, tracker.Handler(takes(5*time.Minute))(t.Context(), &worker.Message{ID: key}))
		job, err := tracker.Job(t.Context(), key)
		require.NoError(t, err)
		assert.Equal(t, track.Job{State: track.Done, Runs: 1}, track.Job{State: job.State, Runs: job.Runs})
	})
}

func TestAClaimThatThisProcessLeftBehindIsNotWaitedFor(t *testing.T) {
	withRig(t, standard, func(t *testing.T, r *rig) {
		r.failSaves(emulator.Fault{LoseReply: true}, 1)
		time.AfterFunc(time.Second, r.cloud.Fail(down, load))
		r.start(returns(nil), worker.Config{})
		r.send(key, "body")
		assert.Less(t, r.drain(), 10*time.Second)
		r.endsAs(track.Done, 1, 0)
	})
}
