package worker_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
)

func TestADeploymentMovesAJobOnlyWhileFewMessagesWaitAndAStopAlways(t *testing.T) {
	for waiting, moves := range map[int]int{3: 1, 4: 0} {
		scenario(t, threeReceives, func(w *world) {
			w.bypassSDK()
			machine := &yielder{guard: newGuard()}
			w.send(1+waiting, "render")
			r := w.start(worker.Config{Protector: machine}, stuckJob(time.Second))
			w.pass(time.Minute)
			machine.yield(true)
			w.pass(15 * time.Second)
			assert.Len(w, r.seen(worker.EventMoved), moves, "%d waiting", waiting)

			_, err := r.stop()
			require.NoError(w, err)
			assert.Len(w, r.seen(worker.EventMoved), 1, "%d waiting", waiting)
		})
	}
}

// fleetMember is a machine that knows the size of its fleet.
type fleetMember struct {
	yielder
	size int
}

func (m *fleetMember) FleetSize() int { return m.size }

func TestABacklogIsMeasuredAgainstTheSlotsThatTheFleetHasForItsQueue(t *testing.T) {
	for name, c := range map[string]struct{ messages, otherQueue, moves int }{
		"four messages a slot":        {messages: 24, moves: 2},
		"one more":                    {messages: 25},
		"four for each unshared slot": {messages: 12, otherQueue: 1, moves: 1},
		"one more than those":         {messages: 13, otherQueue: 1},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, threeReceives, func(w *world) {
				w.bypassSDK()
				machine := &fleetMember{yielder: yielder{guard: newGuard()}, size: 3}
				cfg := worker.Config{Protector: machine, Slots: worker.NewSlots(2)}
				other, otherCfg := w.sqs.Create("other", sqsemu.QueueConfig{}), cfg
				for range c.otherQueue {
					other.Send("70s") // which ends while the machine is waited for
				}
				otherCfg.Queue = other.URL
				w.start(otherCfg, nil)
				w.pass(time.Second)
				w.send(c.messages, "render")
				r := w.start(cfg, stuckJob(time.Second))
				w.pass(time.Minute)
				machine.yield(true)
				w.pass(time.Minute)
				assert.Len(w, r.seen(worker.EventMoved), c.moves)
			})
		})
	}
}

func TestAJobThatStayedForABacklogMovesOnceThatIsGone(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		machine := &yielder{guard: newGuard()}
		w.send(1, "render")
		old := w.start(worker.Config{Protector: machine}, stuckJob(time.Second))
		w.send(20, "10s")
		machine.yield(true)
		w.start(worker.Config{}, nil)
		w.pass(2 * time.Minute)
		assert.Empty(w, old.seen(worker.EventMoved))
		w.pass(time.Minute)
		assert.Len(w, old.seen(worker.EventMoved), 1)
	})
}

func TestDeploymentsDoNotStarveALongJobBehindABacklog(t *testing.T) {
	eachPolicy(t, "jobs", func(w *world, _ *sqsemu.Queue) {
		job := &steppedJob{steps: 120, each: time.Minute}
		var finished time.Duration
		handle := func(ctx context.Context, m *worker.Message) error {
			if m.Body != "render" {
				return w.job(ctx, m)
			}
			err := job.handle(ctx, m)
			if err == nil {
				finished = w.now()
			}
			return err
		}
		w.send(1, "render")
		w.send(100, "10m")
		for w.now() < 3*time.Hour {
			machine := &yielder{guard: newGuard()}
			w.start(worker.Config{Protector: machine, Concurrency: 2}, handle)
			w.pass(33 * time.Minute)
			machine.yield(true)
		}
		assert.InDelta(w, 150*time.Minute, finished, float64(30*time.Minute))
	})
}

// checkpointThenWait is a job that is between two checkpoints when a stop cancels it.
func checkpointThenWait(ctx context.Context, _ *worker.Message) error {
	if err := worker.Checkpoint(ctx, []byte(time.Now().String())); err != nil {
		return err
	}
	<-ctx.Done()
	return ctx.Err()
}

// checkpointAtTheStop is a job that gives way as soon as a stop begins.
func checkpointAtTheStop(ctx context.Context, m *worker.Message) error {
	<-worker.Stopping(ctx)
	return checkpointThenWait(ctx, m)
}

func TestSlowRepliesMakeNoDuplicatesAtAStop(t *testing.T) {
	for _, reply := range []time.Duration{3 * time.Second, 5 * time.Second, 9 * time.Second, 15 * time.Second} {
		for _, h := range []worker.Handler{checkpointThenWait, checkpointAtTheStop} {
			scenario(t, fiveReceives, func(w *world) {
				w.bypassSDK()
				w.cloud.Fail(emulator.Fault{ReplyDelay: reply})
				w.send(1, "render")
				for range 4 {
					w.stopAfter(2*time.Minute, h)
				}
				assert.Equal(w, 1, w.queue.Depth().Unsettled(), "replies of %v", reply)
			})
		}
	}
}

// movedByOneStop stops a worker that runs so many jobs. It returns how many kept their checkpoints, and checks that none is lost or doubled.
func movedByOneStop(t *testing.T, jobs int, roundTrip time.Duration, h worker.Handler) (moved int) {
	t.Helper()
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.latency(roundTrip)
		w.send(jobs, "render")
		r := w.start(worker.Config{Concurrency: jobs}, h)
		for len(r.Status().Jobs) < jobs {
			require.Less(w, w.now(), 10*time.Minute)
			w.pass(5 * time.Second)
		}
		took, err := r.stop()
		require.NoError(w, err)
		assert.LessOrEqual(w, took, 29*time.Second)
		assert.Equal(w, jobs, w.queue.Depth().Unsettled(), "messages left of %d", jobs)
		moved = w.queue.Depth().Deleted
	})
	return moved
}

func TestAStopThatCannotMoveEveryJobDoublesNone(t *testing.T) {
	moved := movedByOneStop(t, 1000, 1500*time.Millisecond, checkpointThenWait)
	assert.Greater(t, moved, 128)
	assert.Less(t, moved, 1000)
}

func TestOutageFiguresForTheMostJobsThatOneStopMoves(t *testing.T) {
	testenv.Slow(t)
	const jobs, roundTrip = 40_000, 100 * time.Millisecond
	cancelled, gaveWay := movedByOneStop(t, jobs, roundTrip, checkpointThenWait), movedByOneStop(t, jobs, roundTrip, checkpointAtTheStop)
	t.Logf("of %d jobs, with calls of %v, a stop moves %d that it has to cancel, or %d that give way at once", jobs, roundTrip, cancelled, gaveWay)
	assert.Greater(t, cancelled, 9_000, "the figure in docs/checkpoints.md")
	assert.Greater(t, gaveWay, 25_000, "the figure in docs/checkpoints.md")
}

func TestTwentyStopsDeadLetterNoHealthyJob(t *testing.T) {
	eachPolicy(t, "jobs", func(w *world, dead *sqsemu.Queue) {
		w.send(1, "5m")
		for range 20 {
			w.stopAfter(time.Second, nil)
		}
		r := w.start(worker.Config{}, nil)
		w.drain(time.Hour)
		assert.Len(w, r.seen(worker.EventSucceeded), 1)
		assert.Empty(w, dead.Fates())
	})
}

func TestAStopLeavesNoPollOpenWhileOthersHaveMessagesInFlight(t *testing.T) {
	for name, sendDuringTheStop := range map[string]bool{"the poll ends empty": false, "the poll brings a message": true} {
		t.Run(name, func(t *testing.T) {
			scenario(t, threeReceives, func(w *world) {
				w.send(1, "1h")
				w.start(worker.Config{}, nil) // which is full from now on
				idle := w.start(worker.Config{}, nil)
				w.pass(2 * time.Second)
				var early string
				if sendDuringTheStop {
					time.AfterFunc(5*time.Second, func() { early = w.send(1, "1s") })
				}
				took, err := idle.stop()
				require.NoError(w, err)
				assert.LessOrEqual(w, took, 20*time.Second)

				late := w.send(1, "1s")
				w.pass(4 * time.Second) // a dropped poll would hide a message for a minute
				assert.Empty(w, w.queue.Fate(late).Receives)
				assert.Empty(w, idle.seen(worker.EventStarted))
				if sendDuringTheStop {
					assert.Equal(w, sqsemu.Visible, w.queue.Fate(early).State, "it was handed back")
				}
			})
		})
	}
}

func TestAChoiceThatOnlyPassesOnTheWorkersCancellationDoesNotCount(t *testing.T) {
	for name, c := range map[string]struct {
		result       func(context.Context) error
		queued, dead int
	}{
		"Discard of ctx.Err":      {func(ctx context.Context) error { return worker.Discard(ctx.Err()) }, 1, 0},
		"Discard of the cause":    {func(ctx context.Context) error { return worker.Discard(fmt.Errorf("query: %w", context.Cause(ctx))) }, 1, 0},
		"DeadLetter of ctx.Err":   {func(ctx context.Context) error { return worker.DeadLetter(ctx.Err()) }, 1, 0},
		"Discard for a reason":    {func(context.Context) error { return worker.Discard(errUnreadable) }, 0, 0},
		"DeadLetter for a reason": {func(context.Context) error { return worker.DeadLetter(errUnreadable) }, 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			eachPolicy(t, "jobs", func(w *world, dead *sqsemu.Queue) {
				w.send(1, "job")
				w.stopAfter(time.Second, func(ctx context.Context, _ *worker.Message) error {
					<-ctx.Done()
					return c.result(ctx)
				})
				assert.Equal(w, c.queued, w.queue.Depth().Unsettled())
				assert.Len(w, dead.Fates(), c.dead)
			})
		})
	}
}
