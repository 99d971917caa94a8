package track_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/track"
)

// inBothOutages runs test with a store that fails each call at once, and with one that never answers.
func inBothOutages(t *testing.T, queue string, test func(*testing.T, *rig, emulator.Fault)) {
	for name, fault := range map[string]emulator.Fault{"down": down, "hung": hung} {
		t.Run(queue+" "+name, func(t *testing.T) {
			withRig(t, queue, func(t *testing.T, r *rig) { test(t, r, fault) })
		})
	}
}

func TestAStoreThatIsDownForEightySecondsCancelsNothing(t *testing.T) {
	inBothOutages(t, standard, func(t *testing.T, r *rig, fault emulator.Fault) {
		m := r.start(takes(10*time.Minute), worker.Config{Concurrency: 20})
		for i := range 20 { // at every phase of the saves
			r.send(strconv.Itoa(i), "body")
			pass(500 * time.Millisecond)
		}
		restore := r.failStore(fault)
		pass(80 * time.Second)
		restore()
		r.endsAs(track.Done, 20, 0)
		assert.NoError(t, m.Health())
	})
}

func TestALongOutageDeadLettersNothingAndFailsHealth(t *testing.T) {
	t.Run("minutes", func(t *testing.T) { rideOut(t, 5*time.Minute) })
	t.Run("hours", func(t *testing.T) { testenv.Slow(t); rideOut(t, 3*time.Hour) })
}

func rideOut(t *testing.T, outage time.Duration) {
	for _, queue := range []string{standard, fifo} {
		inBothOutages(t, queue, func(t *testing.T, r *rig, fault emulator.Fault) {
			machines := []*machine{r.start(countsTo(300), worker.Config{Concurrency: 2}), r.start(countsTo(300), worker.Config{Concurrency: 2, JobTimeout: 10 * time.Minute})}
			r.send(key, "body")
			r.send(key, "body")
			pass(65 * time.Second)
			restore := r.failStore(fault)
			for i := range 4 {
				r.send(strconv.Itoa(i), "body")
			}
			pass(outage)

			require.Len(t, r.runs(), 1, "nothing starts")
			cut := r.runs()[0]
			assert.ErrorIs(t, cut.cause, worker.ErrLeaseLost)
			assert.Equal(t, 160*time.Second, cut.ended.Sub(cut.began), "20 s before the claim that it saved at 60 s ends")
			for _, m := range machines {
				assert.ErrorContains(t, m.Health(), "a job's record")
				assert.True(t, fault != down || assert.ErrorIs(t, m.Health(), errDown))
			}
			assert.Contains(t, r.logs.String(), "a job's record")

			restore()
			r.endsAs(track.Done, 6, 0)
			assert.Empty(t, r.job().LastError)
			for _, m := range machines {
				assert.NoError(t, m.Health())
			}
		})
	}
}

func TestDeploymentsDuringAnOutageDeadLetterNothing(t *testing.T) {
	testenv.Slow(t)
	inBothOutages(t, standard, func(t *testing.T, r *rig, fault emulator.Fault) {
		restore := r.failStore(fault)
		r.send(key, "body")
		for range 8 {
			m := r.start(returns(nil), worker.Config{})
			pass(20 * time.Minute)
			m.Stop(30 * time.Second)
			require.NoError(t, m.Wait())
		}
		restore()
		r.start(returns(nil), worker.Config{})
		r.endsAs(track.Done, 1, 0)
	})
}

func TestShortTimeoutsDoNotTurnAnOutageIntoFailures(t *testing.T) {
	for _, cfg := range []worker.Config{{JobTimeout: 2 * time.Second, RetryFor: -1}, {StallTimeout: 2 * time.Second, RetryFor: -1}} {
		withRig(t, standard, func(t *testing.T, r *rig) {
			restore := r.failStore(hung)
			m := r.start(returns(nil), cfg)
			r.send(key, "body")
			pass(10 * time.Minute)
			assert.Error(t, m.Health())
			restore()
			r.endsAs(track.Done, 1, 0)
		})
	}
}

func TestAStoreThatRefusesOnlyWritesFailsHealth(t *testing.T) {
	withRig(t, standard, func(t *testing.T, r *rig) {
		r.cloud.Fail(down, save)
		m := r.start(returns(nil), worker.Config{})
		r.send(key, "body")
		pass(20 * time.Second)
		assert.ErrorIs(t, m.Health(), errDown)
		assert.Empty(t, r.runs())
	})
}

func TestAfterALostClaimOnlyAVerdictOfTheHandlersOwnCounts(t *testing.T) {
	for name, tt := range map[string]struct {
		result func(ctx context.Context) error
		calls  int
	}{
		"an error":                      {func(context.Context) error { return errBad }, 2},
		"a Discard of its cancellation": {func(ctx context.Context) error { return worker.Discard(ctx.Err()) }, 2},
		"a DeadLetter of its cause":     {func(ctx context.Context) error { return worker.DeadLetter(context.Cause(ctx)) }, 2},
		"a Discard with a reason":       {func(context.Context) error { return worker.Discard(errBad) }, 1},
	} {
		withRig(t, standard, func(t *testing.T, r *rig) {
			r.start(inTurn(func(ctx context.Context, _ *worker.Message) error {
				restore := r.failStore(down)
				<-ctx.Done()
				restore()
				return tt.result(ctx)
			}, returns(nil)), worker.Config{})
			r.send(key, "body")
			r.drain()
			assert.Len(t, r.runs(), tt.calls, name)
			assert.Equal(t, tt.calls == 1, r.job().LastError != "", name)
			assert.Empty(t, r.dead.Fates(), name)
		})
	}
}

func TestALostClaimOnTheLastAttemptIsNoFailure(t *testing.T) {
	withRig(t, standard, func(t *testing.T, r *rig) {
		r.start(inTurn(returns(errBad), returns(errBad), func(ctx context.Context, m *worker.Message) error {
			assert.True(t, m.LastAttempt)
			restore := r.failStore(down)
			<-ctx.Done()
			restore()
			return errBad
		}, returns(nil)), worker.Config{RetryFor: -1})
		r.send(key, "body")
		r.endsAs(track.Done, 4, 0)
	})
}

func TestAFinishedJobWaitsFifteenMinutesForTheStoreAndIsNeverRunAgain(t *testing.T) {
	for outage, state := range map[time.Duration]track.State{14 * time.Minute: track.Done, 20 * time.Minute: track.Waiting} {
		for _, cfg := range []worker.Config{{StallTimeout: 3 * time.Second}, {JobTimeout: time.Minute}} {
			inBothOutages(t, standard, func(t *testing.T, r *rig, fault emulator.Fault) {
				cfg.OnEvent = func(e worker.Event) {
					assert.False(t, cfg.StallTimeout > 0 && e.Kind == worker.EventAbandoned, "the wait is no stall")
				}
				m := r.start(func(context.Context, *worker.Message) error {
					time.AfterFunc(outage, r.failStore(fault))
					return nil
				}, cfg)
				r.send(key, "body")
				pass(time.Minute)
				assert.ErrorContains(t, m.Health(), "saving a job's record")
				assert.InDelta(t, min(outage, 15*time.Minute).Seconds(), 60+r.drain().Seconds(), 10)
				r.endsAs(state, 1, 0)
			})
		}
	}
}

func TestAHungStoreDoesNotHoldUpAStop(t *testing.T) {
	for name, tt := range map[string]struct {
		length time.Duration
		left   int
	}{"a running job": {time.Hour, 1}, "a finished job": {2 * time.Second, 0}} {
		withRig(t, standard, func(t *testing.T, r *rig) {
			m := r.start(takes(tt.length), worker.Config{})
			r.send(key, "body")
			pass(time.Second)
			r.failStore(hung)
			began := time.Now()
			m.Stop(time.Hour)
			assert.NoError(t, m.Wait(), name)
			assert.LessOrEqual(t, time.Since(began), 29*time.Second, name)
			assert.Equal(t, tt.left, r.queue.Depth().Unsettled(), name)
		})
	}
}
