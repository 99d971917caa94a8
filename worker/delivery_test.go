package worker_test

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// countingGuard counts the calls of its release functions.
type countingGuard struct {
	*guard
	releases atomic.Int64
}

func (g *countingGuard) Acquire(context.Context, time.Time) (func(), error) {
	return func() { g.releases.Add(1) }, nil
}

func TestADeniedDeleteCostsFewCallsAndOneRelease(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{MaxReceives: 3}, func(w *world) {
		w.bypassSDK()
		end := w.cloud.Deny(deleteCall)
		g := &countingGuard{guard: newGuard()}
		w.send(40, "1s")
		r := w.start(worker.Config{Concurrency: 30, Protector: g}, nil)

		for range 6 * 4 {
			w.pass(15 * time.Minute)
			require.ErrorContains(w, r.Health(), "allow sqs:DeleteMessage")
		}
		assert.Less(w, w.cloud.Calls()[deleteCall], 150)
		assert.EqualValues(w, 30, g.releases.Load())
		end()

		w.drain(16 * time.Minute)
		assert.Len(w, w.jobRuns(), 40)
	})
}

func TestAThrottledEntryIsRetriedThoughSQSBlamesTheSender(t *testing.T) {
	for _, action := range []string{"sqs:DeleteMessage", "sqs:ChangeMessageVisibility"} {
		for _, code := range []string{"RequestThrottled", "ThrottlingException", "KMS.ThrottlingException"} {
			var once sync.Once
			throttle := func(a, _ string) (err *emulator.Error) {
				if a == action {
					once.Do(func() { err = emulator.Errorf(403, code, "slow down") })
				}
				return err
			}
			scenario(t, sqsemu.QueueConfig{EntryFault: throttle}, func(w *world) {
				w.send(1, "2m")
				w.start(worker.Config{}, nil)

				w.drain(10 * time.Minute)

				assert.Equal(w, []jobRun{{body: "2m", end: 2 * time.Minute}}, w.jobRuns(), "%s of %s", code, action)
			})
		}
	}
}

func TestNoRetryDelayFollowsTheLastReceive(t *testing.T) {
	for _, failure := range []error{errBoom, worker.RetryAfter(13*time.Minute, errBoom)} {
		scenarioOn(t, "jobs.fifo", sqsemu.QueueConfig{MaxReceives: 3}, func(w *world) {
			w.sendInGroups(1, 1, "bad")
			w.sendInGroups(1, 1, "1s")
			w.start(worker.Config{RetryFor: -1, Backoff: func(*worker.Message, error) time.Duration { return 13 * time.Minute }},
				func(ctx context.Context, m *worker.Message) error {
					if m.Body == "bad" {
						return failure
					}
					return w.job(ctx, m)
				})

			w.drain(time.Hour)

			assert.Equal(w, 2*13*time.Minute, w.jobRuns()[0].start)
		})
	}
}

func TestADeadLetteringIsAnEventAndAnErrorLine(t *testing.T) {
	stuck := func(ctx context.Context, _ *worker.Message) error {
		<-ctx.Done()
		time.Sleep(time.Minute)
		return nil
	}
	cfg := worker.Config{RetryFor: -1, NoCopies: true}
	for cause, provoke := range map[string]func(*world) *running{
		"invalid duration": func(w *world) *running { w.send(1, "bad"); return w.start(cfg, nil) },
		worker.ErrShutdown.Error(): func(w *world) *running {
			w.send(1, "1h")
			r := w.start(cfg, nil)
			_, _ = r.stop()
			return r
		},
		worker.ErrLeaseLost.Error(): func(w *world) *running {
			w.cloud.Fail(outage, changeCall)
			w.send(1, "1h")
			return w.start(cfg, nil)
		},
		worker.ErrAbandoned.Error(): func(w *world) *running {
			w.send(1, "x")
			r := w.start(cfg, stuck)
			_, _ = r.stop()
			return r
		},
	} {
		scenario(t, sqsemu.QueueConfig{MaxReceives: 1}, func(w *world) {
			r := provoke(w)

			w.pass(2 * time.Minute)

			id, events := w.queue.Fates()[0].ID, r.seen(worker.EventDeadLettered)
			if assert.Len(w, events, 1, cause) {
				assert.Equal(w, id, events[0].MessageID)
				assert.ErrorContains(w, events[0].Err, cause)
			}
			assert.Regexp(w, fmt.Sprintf("level=ERROR .*dead-letter.*%s.*%s", cause, id), r.logs.String())
		})
	}
}

func TestSeveralWrappedErrorsAreAJoin(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		id := w.send(1, "x")
		w.start(worker.Config{}, func(context.Context, *worker.Message) error {
			return fmt.Errorf("%w: %w", errBoom, worker.Discard(errBoom))
		})

		assert.Equal(w, sqsemu.InFlight, w.queue.Fate(id).State, "one part wants a retry")
	})
}

func TestAHandlerThatIgnoresJobTimeoutIsNotStartedBesideItself(t *testing.T) {
	for result, unsettled := range map[error]int{nil: 0, errBoom: 1} {
		eachPolicy(t, "jobs", func(w *world, _ *sqsemu.Queue) {
			id := w.send(1, "job")
			r := w.start(worker.Config{Concurrency: 4, JobTimeout: time.Minute}, func(_ context.Context, m *worker.Message) error {
				if m.ReceiveCount == 1 {
					time.Sleep(20 * time.Minute)
				}
				return result
			})
			w.pass(20 * time.Minute)
			assert.Len(w, r.seen(worker.EventStarted), 1)
			assert.Len(w, w.queue.Fate(id).Receives, 1)
			assert.Equal(w, unsettled, w.queue.Depth().Unsettled(), "its late result counts")
		})
	}
}

func TestAStopSendsNoCopyWhileDeletesAreDenied(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.cloud.Deny(deleteCall)
		w.send(1, "1s")
		r := w.start(worker.Config{Concurrency: 2}, func(ctx context.Context, m *worker.Message) error {
			return cmp.Or(worker.Checkpoint(ctx, []byte("half")), w.job(ctx, m))
		})
		w.pass(20 * time.Minute)
		w.send(1, "1h")
		w.pass(time.Minute)
		require.Len(w, w.jobRuns(), 2)

		_, err := r.stop()
		require.NoError(w, err)
		assert.Zero(w, w.cloud.Calls()[sendCall])
	})
}
