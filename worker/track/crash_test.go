package track_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/track"
)

func TestACrashRepeatsAtMostFifteenSecondsOfCheckpointedWork(t *testing.T) {
	for _, worked := range []int{9, 125, 1209} {
		onBothQueues(t, func(t *testing.T, r *rig) {
			first := r.start(countsTo(1300), worker.Config{})
			r.send(key, "body")
			pass(time.Duration(worked)*time.Second + 900*time.Millisecond)
			first.Kill()
			killed := time.Now()
			assert.Equal(t, track.Running, r.job().State)
			pass(2 * time.Minute)
			assert.Equal(t, track.Waiting, r.job().State, "its claim has ended")

			r.start(countsTo(1300), worker.Config{})
			r.endsAs(track.Done, 2, 0)
			resumed := r.runs()[1]
			t.Logf("repeated %d s, after a wait of %v", worked-count(resumed.checkpoint), resumed.began.Sub(killed))
			assert.LessOrEqual(t, worked-count(resumed.checkpoint), 15)
			assert.LessOrEqual(t, resumed.began.Sub(killed), 5*time.Minute)
		})
	}
}

func TestAJobThatKillsItsProcessIsStillDeadLettered(t *testing.T) {
	for _, messages := range []int{1, 2} {
		onBothQueues(t, func(t *testing.T, r *rig) {
			fatal := func(ctx context.Context, m *worker.Message) error {
				_ = countsTo(count(string(m.Checkpoint))+15)(ctx, m) // it even gets further each time
				runs := r.runs()
				runs[len(runs)-1].machine.Kill()
				return errBad
			}
			for range 10 {
				r.start(fatal, worker.Config{})
			}
			for range messages {
				r.send(key, "body")
			}
			assert.Less(t, r.drain(), time.Hour)
			pass(2 * time.Minute) // for the last claim to end
			assert.Equal(t, track.Waiting, r.job().State)
			assert.Len(t, r.dead.Fates(), messages)
			assert.LessOrEqual(t, len(r.runs()), 3*messages, "each crash spends a receive")
		})
	}
}

func TestAStopRepeatsNoWork(t *testing.T) {
	onBothQueues(t, func(t *testing.T, r *rig) {
		first := r.start(countsTo(100), worker.Config{})
		r.send(key, "body")
		pass(34500 * time.Millisecond)
		first.Stop(30 * time.Second)
		require.NoError(t, first.Wait())
		stopped := r.job()
		assert.Equal(t, track.Waiting, stopped.State)
		assert.Empty(t, stopped.LastError)

		r.start(countsTo(100), worker.Config{})
		r.endsAs(track.Done, 2, 0)
		assert.Equal(t, "35", r.runs()[1].checkpoint)
		assert.Equal(t, stopped.Started, r.job().Started)
	})
}

func TestTheStoresCheckpointWinsOverTheMessages(t *testing.T) {
	withRig(t, standard, func(t *testing.T, r *rig) {
		first := r.start(countsTo(200), worker.Config{})
		r.send(key, "body")
		pass(4500 * time.Millisecond)
		first.Stop(30 * time.Second) // the copy carries 5
		require.NoError(t, first.Wait())
		second := r.start(countsTo(200), worker.Config{})
		pass(90 * time.Second)
		second.Kill()
		r.start(countsTo(200), worker.Config{})
		r.endsAs(track.Done, 3, 0)
		assert.Greater(t, count(r.runs()[2].checkpoint), 50)
	})
}

func TestTheMessagesCheckpointCountsWhereTheStoreHasNone(t *testing.T) {
	var got string
	h := newTracker(t, new(track.Memory)).Handler(func(_ context.Context, m *worker.Message) error {
		got = string(m.Checkpoint)
		return nil
	})
	require.NoError(t, h(t.Context(), &worker.Message{ID: key, Checkpoint: []byte("from before it was tracked")}))
	assert.Equal(t, "from before it was tracked", got)
}

func TestAFrozenRunIsCancelledAndWritesNothingMore(t *testing.T) {
	withRig(t, standard, func(t *testing.T, r *rig) {
		frozen := r.start(countsTo(1000), worker.Config{})
		r.send(key, "body")
		pass(15 * time.Second)
		thaw := frozen.Freeze()
		other := r.start(countsTo(1000), worker.Config{})
		pass(5 * time.Minute)
		thaw()
		r.endsAs(track.Done, 2, 0)
		assert.ErrorIs(t, r.runs()[0].cause, worker.ErrLeaseLost)
		assert.Same(t, other, r.runs()[1].machine)
	})
}

func TestARunWhoseRecordIsTakenIsCancelledAndWritesNothingMore(t *testing.T) {
	for name, data := range map[string]string{"another owner": `{"version":1,"state":"done","owner":"another"}`, "a later format": `{"version":2}`} {
		withRig(t, standard, func(t *testing.T, r *rig) {
			r.start(takes(time.Hour), worker.Config{})
			r.send(key, "body")
			pass(time.Second)
			theirs := track.Record{Version: 2, Data: []byte(data)}
			require.NoError(t, r.memory.Save(t.Context(), "jobs/"+key, theirs))
			pass(time.Minute)

			assert.ErrorIs(t, r.runs()[0].cause, worker.ErrLeaseLost, name)
			assert.Equal(t, 10*time.Second, r.runs()[0].ended.Sub(r.runs()[0].began), name)
			stored, err := r.memory.Load(t.Context(), "jobs/"+key)
			require.NoError(t, err)
			assert.Equal(t, theirs, stored, name)
		})
	}
}

func TestAHandlerThatIgnoresItsCancellationKeepsItsClaim(t *testing.T) {
	withRig(t, standard, func(_ *testing.T, r *rig) {
		deaf := func(context.Context, *worker.Message) error {
			time.Sleep(30 * time.Minute)
			return nil
		}
		for range 2 {
			r.start(deaf, worker.Config{JobTimeout: time.Minute})
			r.send(key, "body")
		}
		r.endsAs(track.Done, 1, 0)
	})
}

func TestAHandlerThatNeverReturnsLosesItsClaimAfterTwelveHours(t *testing.T) {
	withRig(t, standard, func(t *testing.T, r *rig) {
		var over atomic.Bool
		m := r.start(func(context.Context, *worker.Message) error {
			for !over.Load() {
				time.Sleep(time.Minute)
			}
			return nil
		}, worker.Config{JobTimeout: time.Minute})
		r.send(key, "body")
		pass(time.Second)
		m.Pause()
		pass(12 * time.Hour)
		assert.Equal(t, track.Running, r.job().State)
		pass(3 * time.Minute)
		assert.Equal(t, track.Waiting, r.job().State)
		over.Store(true)
		pass(time.Minute)
	})
}
