package fleettest_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/fleettest"
)

var (
	onECS    = fleettest.Config{Queues: []string{"jobs"}}
	onASG    = fleettest.Config{Queues: []string{"jobs"}, Platform: fleettest.ASG}
	withHook = fleettest.Config{Queues: []string{"jobs"}, Platform: fleettest.ASG, TerminationHook: "holdfast"}
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	testenv.Main(m)
}

func TestTheCommonCaseSurvives(t *testing.T) {
	t.Run("ECS", func(t *testing.T) { survives(t, onECS, run) })
	t.Run("a group with a hook", func(t *testing.T) { testenv.Slow(t); survives(t, withHook, run) })
	t.Run("a group", func(t *testing.T) { testenv.Slow(t); survives(t, onASG, run) })
}

// byBody is a handler whose message's body is its job's length. Any other body fails.
func byBody(f *fleettest.Fleet) worker.Handler {
	return func(ctx context.Context, m *worker.Message) error {
		length, err := time.ParseDuration(m.Body)
		return errors.Join(f.Work(ctx, m, length), err)
	}
}

func TestTheReportSaysWhatBecameOfEachJob(t *testing.T) {
	for _, cfg := range []fleettest.Config{onECS, onASG} {
		fleettest.Test(t, cfg, func(t *testing.T, f *fleettest.Fleet) {
			handle = byBody(f)
			f.Deploy(variant{retryFor: time.Minute}.run)
			f.Send("jobs", "1s", "1s", "poison", "2m")
			time.Sleep(time.Minute)
			f.Crash()
			assert.Equal(t, fleettest.Report{
				Finished: []string{"1s", "1s", "2m"}, Killed: []string{"2m"}, RanTwice: []string{"2m", "poison"}, DeadLettered: []string{"poison"},
			}, f.Wait(), cfg.Platform)
		})
	}
}

func TestADeploymentLastsAsLongAsTheJobThatItWaitsFor(t *testing.T) {
	fleettest.Test(t, onECS, func(t *testing.T, f *fleettest.Fleet) {
		handle = byBody(f)
		f.Deploy(run)
		assert.Less(t, f.Deploy(run), 3*time.Minute)
		f.Send("jobs", "20m")
		time.Sleep(time.Minute)
		assert.InDelta(t, 20, f.Deploy(run).Minutes(), 1.5)
	})
}

func TestAJobThatCheckpointsMovesAndFinishesOnce(t *testing.T) {
	for _, cfg := range []fleettest.Config{onECS, withHook} {
		fleettest.Test(t, cfg, func(t *testing.T, f *fleettest.Fleet) {
			handle = func(ctx context.Context, m *worker.Message) error {
				if m.Body == "hopeless" {
					return worker.DeadLetter(errors.New("no such order"))
				}
				for done := m.Checkpoint; len(done) < 20; {
					if err := f.Work(ctx, m, 30*time.Second); err != nil {
						return err
					}
					done = append(done, 'x')
					if err := worker.Checkpoint(ctx, done); err != nil {
						return err
					}
				}
				return nil
			}
			f.Deploy(run)
			f.Send("jobs", "long", "hopeless")
			time.Sleep(time.Minute)
			assert.Less(t, f.Deploy(run), 5*time.Minute)
			assert.Equal(t, fleettest.Report{Finished: []string{"long"}, DeadLettered: []string{"hopeless"}}, f.Wait(), cfg.Platform)
		})
	}
}

func TestAFailingJobIsRetriedForAsLongAsRetryForSays(t *testing.T) {
	testenv.Slow(t)
	// The second is kept by its worker, so that the queue stands still for longer than a stuck fleet may.
	for queue, retryFor := range map[string]time.Duration{"jobs": 0, "jobs.fifo": 130 * time.Minute} {
		fleettest.Test(t, fleettest.Config{Queues: []string{queue}, Machines: 1, MaxReceives: 2}, func(t *testing.T, f *fleettest.Fleet) {
			handle = byBody(f)
			f.Deploy(variant{queue: queue, retryFor: retryFor}.run)
			f.Send(queue, "poison")
			sent := time.Now()
			assert.Equal(t, fleettest.Report{RanTwice: []string{"poison"}, DeadLettered: []string{"poison"}}, f.Wait(), queue)
			assert.InDelta(t, max(retryFor, time.Hour).Minutes(), time.Since(sent).Minutes(), 10, queue)
		})
	}
}

func TestOnlyALongOutageCostsAJobItsLease(t *testing.T) {
	for outage, killed := range map[time.Duration][]string{20 * time.Second: nil, 3 * time.Minute: {"5m"}} {
		fleettest.Test(t, onECS, func(t *testing.T, f *fleettest.Fleet) {
			handle = byBody(f)
			f.Deploy(run)
			f.Send("jobs", "5m")
			time.Sleep(20 * time.Second)
			f.SQSOutage(outage)
			assert.Equal(t, fleettest.Report{Finished: []string{"5m"}, Killed: killed, RanTwice: killed}, f.Wait(), outage)
		})
	}
}

func TestSpotDuringADeploymentIsNoMistake(t *testing.T) {
	fleettest.Test(t, onECS, func(t *testing.T, f *fleettest.Fleet) {
		handle = byBody(f)
		f.Deploy(run)
		f.Send("jobs", "5m")
		time.AfterFunc(2*time.Minute, f.ReclaimSpot)
		time.Sleep(time.Minute)
		f.Deploy(run)
		assert.Equal(t, []string{"5m"}, f.Wait().Killed)
	})
}

func TestAJobMayStillRunWhenTheScenarioEnds(t *testing.T) {
	const url = "https://sqs.eu-west-1.amazonaws.com/111122223333/jobs.fifo"
	var ended error
	fleettest.Test(t, fleettest.Config{Queues: []string{"other", url}, Platform: " ECS "}, func(_ *testing.T, f *fleettest.Fleet) {
		handle = func(ctx context.Context, m *worker.Message) error {
			ended = f.Work(ctx, m, time.Hour)
			return ended
		}
		f.Deploy(variant{queue: url}.run)
		f.Send("jobs.fifo", "a")
		time.Sleep(time.Minute)
	})
	assert.ErrorIs(t, ended, context.Canceled)
}
