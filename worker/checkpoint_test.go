package worker_test

import (
	"context"
	"errors"
	"strconv"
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

// steppedJob is a job that checkpoints after each of its steps.
type steppedJob struct {
	steps int
	each  time.Duration

	mu       sync.Mutex
	begun    []int // the steps, in order
	startsAt []int // the first step of each call
}

func (s *steppedJob) handle(ctx context.Context, m *worker.Message) error {
	step, _ := strconv.Atoi(string(m.Checkpoint))
	s.note(&s.startsAt, step)
	for ; step < s.steps; step++ {
		s.note(&s.begun, step)
		select {
		case <-time.After(s.each):
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := worker.Checkpoint(ctx, []byte(strconv.Itoa(step+1))); err != nil {
			return err
		}
	}
	return nil
}

func (s *steppedJob) note(list *[]int, step int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*list = append(*list, step)
}

// assertEachStepOnce is for a job whose worker has stopped, or whose queue is empty.
func (s *steppedJob) assertEachStepOnce(w *world) {
	w.Helper()
	want := make([]int, s.steps)
	for i := range want {
		want[i] = i
	}
	assert.Equal(w, want, s.begun)
	assert.Zero(w, w.queue.Depth().DeadLettered)
}

// yielder is a Protector for which a deployment may wait.
type yielder struct {
	*guard
	blocked, waitedFor atomic.Bool
}

func (y *yielder) Ready(ctx context.Context) error {
	if y.blocked.Load() {
		<-ctx.Done()
	}
	return ctx.Err()
}

func (y *yielder) WhyNotReady() string { return "" }
func (y *yielder) WaitedFor() bool     { return y.waitedFor.Load() }

func (y *yielder) yield(waitedFor bool) {
	y.blocked.Store(true)
	y.waitedFor.Store(waitedFor)
}

func TestAJobThatCheckpointsFinishesThroughTwentyStopsAndRepeatsNoStep(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.latency(20 * time.Millisecond)
		job := &steppedJob{steps: 100, each: 7 * time.Second}
		id := w.send(1, "render")
		for range 20 {
			r := w.stopAfter(25*time.Second, job.handle)
			require.Len(w, r.seen(worker.EventMoved), 1)
			assert.Equal(w, id, r.seen(worker.EventMoved)[0].MessageID)
			assert.Empty(w, r.seen(worker.EventDeleted))
		}
		w.start(worker.Config{}, job.handle)
		w.drain(time.Hour)
		job.assertEachStepOnce(w)
		assert.Len(w, job.startsAt, 21)
	})
}

func TestAFortyHourJobFinishes(t *testing.T) {
	for name, each := range map[string]time.Duration{"told to move": 4 * time.Minute, "cancelled between checkpoints": 5 * time.Hour} {
		t.Run(name, func(t *testing.T) {
			scenario(t, threeReceives, func(w *world) {
				w.bypassSDK()
				job := &steppedJob{steps: int(40 * time.Hour / each), each: each}
				w.send(1, "render")
				r := w.start(worker.Config{MaxLease: time.Hour}, job.handle)
				w.drain(50 * time.Hour)
				assert.Len(w, r.seen(worker.EventSucceeded), 1)
				assert.Len(w, r.seen(worker.EventMoved), 3)
				assert.Empty(w, r.seen(worker.EventFailed))
				assert.Empty(w, r.seen(worker.EventLeaseLost))
				if each < 5*time.Minute {
					job.assertEachStepOnce(w)
				} else {
					assert.Equal(w, []int{0, 2, 4, 6}, job.startsAt)
				}
			})
		})
	}
}

func TestTwelveHoursWithTheSameCheckpointIsAFailure(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.send(1, "render")
		r := w.start(worker.Config{MaxLease: time.Hour, RetryFor: -1}, stuckJob(4*time.Minute))
		w.drain(50 * time.Hour)
		assert.Len(w, r.seen(worker.EventCopied), 1, "only the first checkpoint is new")
		assert.Len(w, r.seen(worker.EventFailed), 3)
		assert.Equal(w, 1, w.queue.Depth().DeadLettered)
	})
}

// stuckJob reports the same checkpoint for ever.
func stuckJob(every time.Duration) worker.Handler {
	return func(ctx context.Context, _ *worker.Message) error {
		for {
			if err := worker.Checkpoint(ctx, []byte("1")); err != nil {
				return err
			}
			select {
			case <-time.After(every):
			case <-ctx.Done():
			}
		}
	}
}

func TestAJobThatAStopCancelsGoesBackWithItsLastCheckpoint(t *testing.T) {
	for want, afterCancel := range map[string][]byte{"first": nil, "late": []byte("late"), "": {}} {
		scenario(t, threeReceives, func(w *world) {
			w.send(1, "render")
			w.stopAfter(time.Second, func(ctx context.Context, _ *worker.Message) error {
				state := []byte("first")
				assert.NoError(w, worker.Checkpoint(ctx, state))
				clear(state)
				<-ctx.Done()
				assert.ErrorIs(w, worker.Checkpoint(ctx, afterCancel), worker.ErrShutdown)
				return ctx.Err()
			})
			assert.Equal(w, []byte(want), w.nextMessage().Checkpoint)
		})
	}
}

func TestNilStateMovesNothing(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.send(1, "render")
		r := w.stopAfter(time.Second, func(ctx context.Context, _ *worker.Message) error {
			<-worker.Stopping(ctx)
			return worker.Checkpoint(ctx, nil)
		})
		assert.Len(w, r.seen(worker.EventSucceeded), 1)
	})
}

func TestAJobMovesOnlyWhenItsMachineIsWaitedForAndThePollsHaveEnded(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		job, machine := &steppedJob{steps: 200, each: time.Second}, &yielder{guard: newGuard()}
		w.send(1, "render")
		old := w.start(worker.Config{Protector: machine, Concurrency: 2}, job.handle)
		w.pass(1500 * time.Millisecond)
		machine.yield(true)
		require.Equal(w, 1, old.Status().Polls)
		w.pass(time.Second)
		assert.Empty(w, old.seen(worker.EventInterrupted), "the open poll would take the copy")

		machine.yield(false)
		w.pass(time.Minute)
		require.Zero(w, old.Status().Polls)
		assert.Empty(w, old.seen(worker.EventInterrupted), "nobody waits for the machine")

		machine.yield(true)
		w.pass(2 * time.Second)
		assert.Equal(w, []worker.EventKind{worker.EventProtected, worker.EventStarted, worker.EventInterrupted, worker.EventCopied, worker.EventMoved}, old.kinds())
		assert.Zero(w, machine.holders())

		w.start(worker.Config{}, job.handle)
		w.drain(10 * time.Minute)
		job.assertEachStepOnce(w)
	})
}

func TestAJobWhoseMoveFailsIsCalledAgainAndStays(t *testing.T) {
	for name, fault := range map[string]emulator.Fault{"denied": sendDenied, "unanswered": {Delay: time.Hour}} {
		t.Run(name, func(t *testing.T) {
			scenario(t, threeReceives, func(w *world) {
				job, machine := &steppedJob{steps: 10, each: time.Minute}, &yielder{guard: newGuard()}
				id := w.send(1, "render")
				w.cloud.Fail(fault, sendCall)
				r := w.start(worker.Config{Protector: machine}, func(ctx context.Context, m *worker.Message) error {
					assert.Equal(w, "render", m.Body)
					assert.Equal(w, 1, machine.holders())
					m.Body = "changed"
					return job.handle(ctx, m)
				})
				w.pass(150 * time.Second)
				machine.yield(true)
				w.drain(time.Hour)

				job.assertEachStepOnce(w)
				assert.Equal(w, []int{0, 3}, job.startsAt)
				assert.Len(w, w.queue.Fate(id).Receives, 1)
				assert.Equal(w, 1, w.cloud.Calls()[sendCall])
				assert.Len(w, r.seen(worker.EventCopyFailed), 1)
			})
		})
	}
}

func TestAJobWhoseMoveFailsInAShortStopGoesBackAsItCame(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		job := &steppedJob{steps: 10, each: time.Second}
		id := w.send(1, "render")
		w.cloud.Fail(sendDenied, sendCall)
		r := w.stopAfter(1500*time.Millisecond, job.handle)
		assert.Equal(w, []worker.EventKind{worker.EventStarted, worker.EventInterrupted, worker.EventCopyFailed, worker.EventReleased}, r.kinds())
		m := w.nextMessage()
		assert.Equal(w, id, *m.Raw.MessageId)
		assert.Nil(w, m.Checkpoint)
	})
}

func TestAJobIsNotToldToMoveIfNoCopyCanBeMade(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		job := &steppedJob{steps: 10, each: time.Second}
		w.queue.SendMessage(sqsemu.Message{Body: "render", Attributes: someAttributes(10)})
		r := w.stopAfter(time.Second, job.handle)
		assert.Equal(w, []worker.EventKind{worker.EventStarted, worker.EventCopyFailed, worker.EventSucceeded, worker.EventDeleted}, r.kinds())
	})
}

func TestAFailureKeepsTheNewestCheckpoint(t *testing.T) {
	moveOnceCancelled := func(ctx context.Context, machine *yielder) error {
		machine.waitedFor.Store(true)
		defer machine.waitedFor.Store(false)
		<-ctx.Done()
		return worker.Checkpoint(ctx, []byte("2"))
	}
	for name, c := range map[string]struct {
		cfg  worker.Config
		fail func(context.Context, *yielder) error
	}{
		"an error":             {fail: func(context.Context, *yielder) error { return errors.New("no") }},
		"a panic":              {fail: func(context.Context, *yielder) error { panic("no") }},
		"ErrShutdown, unasked": {fail: func(context.Context, *yielder) error { return worker.ErrShutdown }},
		"a stall":              {worker.Config{StallTimeout: time.Minute}, moveOnceCancelled},
		"a JobTimeout":         {worker.Config{JobTimeout: time.Minute}, moveOnceCancelled},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, threeReceives, func(w *world) {
				w.bypassSDK()
				w.send(1, "render")
				w.stopAfter(time.Second, stuckJob(time.Second))

				var checkpoints []string
				machine := &yielder{guard: newGuard()}
				c.cfg.Protector, c.cfg.RetryFor = machine, -1
				r := w.start(c.cfg, func(ctx context.Context, m *worker.Message) error {
					checkpoints = append(checkpoints, string(m.Checkpoint))
					assert.NoError(w, worker.Checkpoint(ctx, []byte("2")))
					return c.fail(ctx, machine)
				})
				w.drain(time.Hour)
				assert.Equal(w, []string{"1", "2", "2", "2"}, checkpoints, "the failure that came with progress spends no receive")
				assert.Len(w, r.seen(worker.EventFailed), 4)
				assert.Equal(w, 2, w.cloud.Calls()[sendCall], "the last failure is left to SQS")
				assert.Equal(w, 1, w.queue.Depth().DeadLettered)
			})
		})
	}
}

func TestNoAttemptIsTheLastWithoutARedrivePolicy(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.send(1, "render")
		assert.False(w, w.nextMessage().LastAttempt)
	})
}

func TestStallTimeoutCountsFromTheLastSignOfLife(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.send(1, "render")
		r := w.start(worker.Config{StallTimeout: time.Minute}, func(ctx context.Context, m *worker.Message) error {
			for range 3 {
				time.Sleep(50 * time.Second)
				_ = worker.Checkpoint(ctx, nil)
			}
			return w.work(ctx, m, time.Hour)
		})
		w.pass(211 * time.Second)
		assert.Equal(w, []jobRun{{"render", 150 * time.Second, 210 * time.Second, worker.ErrStalled}}, w.jobRuns())
		require.Len(w, r.seen(worker.EventFailed), 1)
		assert.ErrorIs(w, r.seen(worker.EventFailed)[0].Err, worker.ErrStalled)
		assert.ErrorIs(w, r.seen(worker.EventFailed)[0].Err, context.Canceled, "which the handler returned")
	})
}

func TestStateThatCanNeverBeCarriedIsAnErrorThatSaysWhy(t *testing.T) {
	for _, c := range []struct {
		queue  string
		copies bool
		size   int
		want   string
	}{
		{"jobs", true, 16<<10 + 1, "the limit is 16384"},
		{"jobs", false, 1, "copies are turned off"},
		{"jobs.fifo", true, 1, "FIFO"},
	} {
		scenarioOn(t, c.queue, threeReceives, func(w *world) {
			w.sendInGroups(1, 1, "render")
			r := w.start(worker.Config{NoCopies: !c.copies}, func(ctx context.Context, _ *worker.Message) error {
				assert.NoError(w, worker.Checkpoint(ctx, nil))
				return worker.Checkpoint(ctx, make([]byte, c.size))
			})
			w.pass(time.Second)
			require.Len(w, r.seen(worker.EventFailed), 1)
			assert.ErrorContains(w, r.seen(worker.EventFailed)[0].Err, c.want)
			assert.NotErrorIs(w, r.seen(worker.EventFailed)[0].Err, worker.ErrShutdown)
		})
	}
}

func TestCheckpointMakesNoCallAndIsSafeFromAnyGoroutine(t *testing.T) {
	assert.NoError(t, worker.Checkpoint(t.Context(), []byte("outside a handler")))
	scenario(t, threeReceives, func(w *world) {
		w.send(1, "render")
		var strays sync.WaitGroup
		defer strays.Wait()
		r := w.stopAfter(time.Second, func(ctx context.Context, _ *worker.Message) error {
			before := w.cloud.Calls()
			assert.NoError(w, worker.Checkpoint(ctx, []byte("1")))
			assert.Equal(w, before, w.cloud.Calls())
			<-worker.Stopping(ctx)
			for i := range 20 {
				strays.Go(func() { _ = worker.Checkpoint(ctx, []byte{byte(i)}) })
			}
			return worker.Checkpoint(ctx, []byte("2"))
		})
		assert.Len(w, r.seen(worker.EventMoved), 1)
	})
}
