package track_test

import (
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/track"
)

func TestJobFollowsARun(t *testing.T) {
	withRig(t, standard, func(t *testing.T, r *rig) {
		r.send(key, "body")
		assert.Equal(t, track.Job{State: track.Unknown}, r.job())

		began := time.UnixMilli(time.Now().UnixMilli())
		host, err := os.Hostname()
		require.NoError(t, err)
		r.start(func(ctx context.Context, _ *worker.Message) error {
			worker.Note(ctx, "reading")
			time.Sleep(15 * time.Second)
			worker.Note(ctx, "written")
			return nil
		}, worker.Config{})
		pass(11 * time.Second)
		want := track.Job{State: track.Running, Note: "reading", Machine: host, MessageID: r.queue.Fates()[0].ID, Runs: 1, Started: began, Updated: began.Add(10 * time.Second)}
		assert.Equal(t, want, r.job())
		r.drain()
		want.State, want.Note, want.Updated = track.Done, "written", began.Add(15*time.Second)
		assert.Equal(t, want, r.job())
	})
}

func TestEachResultHasItsStateAndKeepsTheCheckpoint(t *testing.T) {
	for name, tt := range map[string]struct {
		end       func() error
		state     track.State
		lastError string
	}{
		"nil":          {func() error { return nil }, track.Done, ""},
		"an error":     {func() error { return errBad }, track.Waiting, "no such report"},
		"a long error": {func() error { return errors.New(strings.Repeat("é", 5000)) }, track.Waiting, strings.Repeat("é", 512)},
		"RetryAfter":   {func() error { return worker.RetryAfter(time.Minute, errBad) }, track.Waiting, "retry after 1m0s: no such report"},
		"Defer":        {func() error { return worker.Defer(time.Minute) }, track.Waiting, ""},
		"Discard":      {func() error { return worker.Discard(errBad) }, track.Failed, "discard: no such report"},
		"DeadLetter":   {func() error { return worker.DeadLetter(errBad) }, track.Failed, "dead-letter: no such report"},
		"a panic":      {func() error { panic("oh") }, track.Waiting, "panic: oh"},
		"Goexit":       {func() error { runtime.Goexit(); return nil }, track.Waiting, "the handler called runtime.Goexit"},
	} {
		withRig(t, fifo, func(t *testing.T, r *rig) {
			r.start(func(ctx context.Context, _ *worker.Message) error {
				assert.NoError(t, worker.Checkpoint(ctx, []byte("half")))
				return tt.end()
			}, worker.Config{})
			r.send(key, "body")
			pass(time.Millisecond)
			assert.Equal(t, tt.state, r.job().State, name)
			assert.Equal(t, tt.lastError, r.job().LastError, name)
			stored, err := r.memory.Load(t.Context(), "jobs/"+key)
			require.NoError(t, err)
			assert.Contains(t, string(stored.Data), `"checkpoint":"aGFsZg=="`, name)
			if name == "a panic" {
				assert.Contains(t, r.logs.String(), "state_test.go", "the worker logs where it panicked")
			}
		})
	}
}

func TestLastErrorSaysWhyTheHandlerWasCancelled(t *testing.T) {
	withRig(t, standard, func(t *testing.T, r *rig) {
		r.start(takes(time.Hour), worker.Config{StallTimeout: time.Minute})
		r.send(key, "body")
		pass(61 * time.Second)
		assert.Equal(t, worker.ErrStalled.Error()+": context canceled", r.job().LastError)
	})
}

func TestABadJobIsWaitingUntilItsLastAttemptAndThenFailed(t *testing.T) {
	onBothQueues(t, func(t *testing.T, r *rig) {
		r.start(returns(errBad), worker.Config{RetryFor: 10 * time.Minute})
		r.send(key, "body")
		pass(9 * time.Minute)
		assert.Equal(t, track.Waiting, r.job().State)
		r.drain()
		r.endsAs(track.Failed, r.job().Runs, 1)
	})
}

func TestAJobThatGetsFurtherBetweenFailuresIsNotDeadLettered(t *testing.T) {
	onBothQueues(t, func(_ *testing.T, r *rig) {
		r.start(func(ctx context.Context, m *worker.Message) error {
			done := count(string(m.Checkpoint))
			if done == 1200 {
				return nil
			}
			return errors.Join(countsTo(done+120)(ctx, m), errBad)
		}, worker.Config{RetryFor: time.Minute})
		r.send(key, "body")
		r.endsAs(track.Done, 11, 0)
	})
}

func TestACancelledJobNeverStarts(t *testing.T) {
	onBothQueues(t, func(t *testing.T, r *rig) {
		for range 2 {
			require.NoError(t, r.tracker.Cancel(t.Context(), key))
			r.send(key, "body")
		}
		r.start(returns(nil), worker.Config{})
		r.endsAs(track.Cancelled, 0, 0)
	})
}

func TestACancelledJobIsNotRetried(t *testing.T) {
	onBothQueues(t, func(t *testing.T, r *rig) {
		r.start(returns(errBad), worker.Config{})
		r.send(key, "body")
		pass(time.Millisecond)
		require.NoError(t, r.tracker.Cancel(t.Context(), key))
		r.endsAs(track.Cancelled, 1, 0)
	})
}

func TestARunningJobLearnsOfItsCancelAtItsNextSave(t *testing.T) {
	for _, result := range []error{nil, errBad, context.Canceled, worker.Defer(time.Hour), worker.DeadLetter(errBad)} {
		withRig(t, standard, func(t *testing.T, r *rig) {
			r.start(func(ctx context.Context, _ *worker.Message) error {
				<-ctx.Done()
				time.Sleep(5 * time.Minute) // longer than a claim
				return result
			}, worker.Config{})
			r.send(key, "body")
			pass(time.Second)
			require.NoError(t, r.tracker.Cancel(t.Context(), key))
			pass(5 * time.Minute)
			assert.Equal(t, track.Running, r.job().State)

			assert.LessOrEqual(t, r.drain(), 10*time.Second)
			assert.ErrorIs(t, r.runs()[0].cause, track.ErrCancelled)
			if result == nil {
				r.endsAs(track.Done, 1, 0)
				assert.ErrorIs(t, r.tracker.Cancel(t.Context(), key), track.ErrDone)
			} else {
				r.endsAs(track.Cancelled, 1, 0)
			}
		})
	}
}

func TestACancelOutlivesACrash(t *testing.T) {
	withRig(t, standard, func(t *testing.T, r *rig) {
		m := r.start(takes(time.Hour), worker.Config{})
		r.send(key, "body")
		pass(time.Second)
		m.Kill()
		require.NoError(t, r.tracker.Cancel(t.Context(), key))
		r.start(takes(time.Hour), worker.Config{})
		pass(2 * time.Minute)
		r.endsAs(track.Cancelled, 1, 0)
	})
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	for want, cfg := range map[string]track.Config{
		"Name is required": {Name: " "},
		"not its URL":      {Name: "https://sqs.us-east-1.amazonaws.com/123456789012/jobs"},
		"no / or #":        {Name: "a#b"},
		"up to 256 bytes":  {Name: strings.Repeat("n", 257)},
		"Remember is 59m":  {Name: "jobs", Remember: 59 * time.Minute},
		"Claim is 59s":     {Name: "jobs", Claim: 59 * time.Second},
	} {
		_, err := track.New(new(track.Memory), cfg)
		assert.ErrorContains(t, err, want)
	}
	_, err := track.New(nil, track.Config{Name: "jobs"})
	assert.ErrorContains(t, err, "the store is nil")
}
