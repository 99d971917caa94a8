package worker_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// guard is a Protector that does what the test says. Set its fields before the worker starts.
type guard struct {
	ready, granted chan struct{} // each method waits for its channel to be closed
	fail, exposed  error

	mu    sync.Mutex
	held  int
	until time.Time
}

func newGuard() *guard {
	open := make(chan struct{})
	close(open)
	return &guard{ready: open, granted: open}
}

func refusingGuard() *guard {
	g := newGuard()
	g.granted = make(chan struct{})
	return g
}

func await(ctx context.Context, gate <-chan struct{}) error {
	select {
	case <-gate:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *guard) Ready(ctx context.Context) error { return await(ctx, g.ready) }
func (g *guard) Unprotected() error              { return g.exposed }

func (g *guard) Acquire(ctx context.Context, until time.Time) (func(), error) {
	if g.fail != nil {
		return nil, g.fail
	}
	if err := await(ctx, g.granted); err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.held, g.until = g.held+1, until
	return sync.OnceFunc(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.held--
	}), nil
}

func (g *guard) holders() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.held
}

func TestNothingIsReceivedUntilTheMachineIsReady(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		g := newGuard()
		g.ready = make(chan struct{})
		w.send(1, "1s")
		r := w.start(worker.Config{Protector: g}, nil)

		w.pass(time.Hour)
		assert.Zero(w, w.cloud.Calls()[receiveCall])
		assert.NoError(w, r.Health())

		close(g.ready)
		w.drain(time.Minute)
	})
}

func TestProtectionCoversTheJobsWholeDeadlineAndItsDelete(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.cloud.Fail(emulator.Fault{Delay: 5 * time.Second}, deleteCall)
		g := newGuard()
		w.start(worker.Config{Protector: g, JobTimeout: time.Hour}, nil)
		assert.Zero(w, g.holders(), "an idle poll needs none")

		w.send(1, "10s")
		w.pass(14 * time.Second)
		assert.Equal(w, 1, g.holders())
		assert.Greater(w, g.until.Sub(w.began), 75*time.Minute)

		w.pass(time.Second)
		assert.Zero(w, g.holders())
	})
}

func TestARefusalHoldsTheMessageAndStopsIntake(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		g := refusingGuard()
		first := w.send(1, "1s")
		w.start(worker.Config{Concurrency: 4, Protector: g}, nil)
		second := w.send(1, "1s")

		w.pass(10 * time.Minute)
		assert.Empty(w, w.jobRuns())
		assert.Equal(w, sqsemu.InFlight, w.queue.Fate(first).State)
		assert.Empty(w, w.queue.Fate(second).Receives)

		close(g.granted)
		w.drain(time.Minute)
		assert.Len(w, w.queue.Fate(first).Receives, 1)
	})
}

func TestWithoutCopiesALastingRefusalCostsAReceiveIn15MinutesAndRunsTheLastOne(t *testing.T) {
	for _, fail := range []error{nil, errBoom} {
		scenario(t, sqsemu.QueueConfig{MaxReceives: 3}, func(w *world) {
			w.bypassSDK()
			g := refusingGuard()
			g.fail = fail
			id := w.send(1, "1s")
			r := w.start(worker.Config{Protector: g, NoCopies: true}, nil)

			w.drain(time.Hour)

			fate := w.queue.Fate(id)
			assert.Equal(w, sqsemu.Deleted, fate.State)
			require.Len(w, fate.Receives, 3)
			assert.GreaterOrEqual(w, fate.Receives[1].At.Sub(fate.Receives[0].At), 15*time.Minute)
			assert.Len(w, r.seen(worker.EventUnprotected), 1)
		})
	}
}

func TestAStopHandsARefusedMessageBackUnlessThatWouldDeadLetterIt(t *testing.T) {
	for maxReceives, want := range map[int]sqsemu.State{3: sqsemu.Visible, 1: sqsemu.Deleted} {
		scenario(t, sqsemu.QueueConfig{MaxReceives: maxReceives}, func(w *world) {
			id := w.send(1, "1s")
			r := w.start(worker.Config{Protector: refusingGuard()}, nil)

			_, err := r.stop()
			w.pass(3 * time.Second)

			assert.NoError(w, err)
			assert.Equal(w, want, w.queue.Fate(id).State)
		})
	}
}

func TestABestEffortStartIsReported(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		g := newGuard()
		g.exposed = errBoom
		w.send(1, "1s")
		r := w.start(worker.Config{Protector: g}, nil)

		events := r.seen(worker.EventUnprotected)
		require.Len(w, events, 1)
		assert.Equal(w, errBoom, events[0].Err)
	})
}

func TestAPollThatFailedBeforeAYieldIsSoonForgotten(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		g := newGuard()
		g.ready = make(chan struct{}, 1)
		g.ready <- struct{}{} // for one poll
		w.failFirst(1, receiveCall, outage)
		r := w.start(worker.Config{Protector: g}, nil)

		w.pass(61 * time.Second)

		assert.Len(w, r.seen(worker.EventPollFailed), 1)
		assert.NoError(w, r.Health())
	})
}

// carefree has nothing to release.
type carefree struct{ *guard }

func (carefree) Acquire(context.Context, time.Time) (func(), error) { return nil, nil }

func TestAProtectorMayReturnNoRelease(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.send(2, "1s")
		w.start(worker.Config{Protector: carefree{newGuard()}}, nil)
		w.drain(time.Minute)
	})
}

func TestARefusedMessageThatMayBeOnItsLastReceiveIsKeptWhereNoCopyCanBeSent(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		w.send(1, "1s")
		w.spendReceives(2)
		w.cloud.Deny(attributesCall)
		g := refusingGuard()
		w.start(worker.Config{Protector: g, NoCopies: true}, nil)
		w.pass(time.Hour)
		close(g.granted)
		w.drain(time.Minute)
		assert.Equal(w, sqsemu.Depth{Deleted: 1}, w.queue.Depth())
	})
}

// lateLooker grants protection without a look at its context, which it keeps.
type lateLooker struct {
	*guard
	contexts chan context.Context
}

func (l lateLooker) Acquire(ctx context.Context, _ time.Time) (func(), error) {
	l.contexts <- ctx
	return func() {}, nil
}

func TestAProtectorsContextHasEndedOnceItsJobStarts(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.send(1, "1m")
		protector := lateLooker{newGuard(), make(chan context.Context, 1)}
		w.start(worker.Config{Protector: protector}, nil)
		w.pass(time.Second)
		assert.ErrorIs(w, (<-protector.contexts).Err(), context.Canceled)
		assert.Len(w, w.jobRuns(), 1)
	})
}
