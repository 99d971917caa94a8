package protect_test

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

var outage = emulator.Fault{Err: emulator.Errorf(http.StatusInternalServerError, "ServerException", "an outage")}

func TestALongJobBesideARivalIsProtectedThroughoutAndRunsOnce(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
		m := start(w.work)
		pass(time.Minute)
		atStart := w.Calls()[m.action]
		id := w.send(30 * time.Minute)
		w.await(time.Minute, func() bool { return len(w.ledger.Runs()) == 1 })
		w.Start("rival", nil, w.work)

		for w.ledger.Runs()[0].End.IsZero() {
			require.True(t, m.protected())
			pass(time.Second)
		}
		assert.InDelta(t, 30, w.await(time.Minute, func() bool { return !m.protected() }).Seconds(), 1, "Linger")
		assert.Equal(t, sqsemu.Deleted, w.queue.Fate(id).State)
		assert.Len(t, w.queue.Fate(id).Receives, 1)
		assert.Equal(t, 2, w.Calls()[m.action]-atStart, "on, and off")
		w.requireNoHarm()
	})
}

func TestProtectionLastsUntilTheLastHolderAndLinger(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
		w.cfg.Linger = 5 * time.Second
		m := start(idle)
		g := w.guard(m)
		first, second := w.acquire(g, time.Hour), w.acquire(g, time.Minute)
		assert.True(t, g.Status().Protected)

		first()
		first() // must not count for the second
		pass(time.Minute)
		assert.True(t, m.protected())

		second()
		pass(4 * time.Second)
		assert.True(t, m.protected())
		pass(time.Second)
		assert.False(t, m.protected())
		assert.False(t, g.Status().Protected)
	})
}

func TestShortJobsShareOneGrant(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
		slow(t)
		m := start(idle)
		g := w.guard(m)
		for range 100_000 {
			if err := g.Ready(t.Context()); err != nil {
				t.Fatal(err)
			}
			release, err := g.Acquire(t.Context(), time.Now().Add(16*time.Minute))
			if err != nil {
				t.Fatal(err)
			}
			release()
			time.Sleep(6 * time.Millisecond)
		}
		require.NoError(t, g.Close())
		t.Logf("100,000 jobs in ten minutes: %d protection calls", w.Calls()[m.action])
		assert.LessOrEqual(t, w.Calls()[m.action], 4)
	})
}

func TestAWorkerRunsShortJobsUnderOneGrant(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
		onlyIfThorough(t, true)
		w.concurrency = 8
		m := start(w.work)
		atStart := w.Calls()[m.action]
		for range 100_000 {
			w.send(time.Millisecond)
			time.Sleep(6 * time.Millisecond)
		}
		pass(time.Minute)
		require.Equal(t, 100_000, w.queue.Depth().Deleted)
		assert.False(t, m.protected())
		t.Logf("100,000 messages in ten minutes: %d protection calls", w.Calls()[m.action]-atStart)
		assert.LessOrEqual(t, w.Calls()[m.action]-atStart, 4)
	})
}

func TestCloseClearsProtectionAndTurnsCallersAway(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
		m := start(idle)
		g := w.guard(m)
		release := w.acquire(g, time.Hour)
		require.NoError(t, g.Close())
		assert.False(t, m.protected())
		assert.False(t, g.Status().Protected)
		release()
		assert.ErrorIs(t, g.Ready(t.Context()), protect.ErrClosed)
		assert.ErrorIs(t, tryAcquire(g, time.Second, time.Hour), protect.ErrClosed)
		assert.NoError(t, g.Close())
	})
}

func TestCloseIsBoundedAndSaysWhenItFailed(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
		g := w.guard(start(idle))
		w.Fail(emulator.Fault{Delay: emulator.Forever})
		waiter := make(chan error)
		go func() { waiter <- tryAcquire(g, time.Hour, time.Hour) }()
		pass(time.Second)

		began := time.Now()
		assert.ErrorContains(t, g.Close(), "may still be protected")
		assert.LessOrEqual(t, time.Since(began), 10*time.Second)
		assert.ErrorIs(t, <-waiter, protect.ErrClosed)
	})
}

func TestALostReplyLeavesNoFlagBehind(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
		m := start(idle)
		g := w.guard(m)
		heal := w.Fail(emulator.Fault{LoseReply: true}, m.action)
		require.ErrorIs(t, tryAcquire(g, 100*time.Millisecond, time.Hour), context.DeadlineExceeded)
		heal()
		w.await(time.Minute, func() bool { return !m.protected() })
	})
}

func TestAHolderThatArrivesDuringAnOffWaitsForANewGrant(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
		m := start(idle)
		g := w.guard(m)
		w.acquire(g, time.Hour)()
		w.Fail(emulator.Fault{Delay: 2 * time.Second}, m.action)
		pass(31 * time.Second)

		defer w.acquire(g, time.Hour)()
		for range 10 {
			require.True(t, m.protected())
			pass(time.Second)
		}
	})
}

func TestAfterAFailureReadyWaitsForAGrantThatOutlastsAPoll(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
		w.cfg.Linger = time.Second
		m := start(idle)
		g := w.guard(m)
		heal := w.Fail(outage, m.action)
		assert.ErrorContains(t, tryAcquire(g, time.Minute, time.Hour), "an outage")
		assert.ErrorIs(t, within(10*time.Minute, g.Ready), context.DeadlineExceeded)
		assert.Less(t, w.Calls()[m.action], 60, "retries back off")
		assert.NoError(t, g.Unprotected())

		heal()
		require.NoError(t, within(time.Minute, g.Ready))
		pass(20 * time.Second) // in which the grant is repeated, if a failed "off" may have undone it
		calls := w.Calls()[m.action]
		w.acquire(g, time.Hour)()
		assert.True(t, m.protected())
		assert.Equal(t, calls, w.Calls()[m.action], "the job found its grant ready")
	})
}

func TestAFaultThatNoReadyWaitedOutLeavesLingerAsItIs(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
		w.cfg.Linger = time.Second
		m := start(idle)
		g := w.guard(m)
		time.AfterFunc(time.Millisecond, w.Fail(outage, m.action))
		w.acquire(g, time.Hour)()
		pass(time.Second)
		assert.False(t, m.protected())
	})
}

func TestBestEffortRunsThroughAnOutageAndSaysSo(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
		w.cfg.BestEffort = true
		m := start(idle)
		g := w.guard(m)
		heal := w.Fail(outage, m.action)
		began := time.Now()
		for range 1000 {
			require.NoError(t, g.Ready(t.Context()))
			release := w.acquire(g, time.Hour)
			require.ErrorContains(t, g.Unprotected(), "an outage")
			release()
			time.Sleep(10 * time.Millisecond)
		}
		assert.Equal(t, 10*time.Second, time.Since(began), "no job waited")
		assert.Less(t, w.Calls()[m.action], 10)
		assert.NoError(t, g.Unprotected(), "nothing runs")

		defer w.acquire(g, time.Hour)()
		heal()
		pass(30 * time.Second)
		assert.True(t, m.protected(), "the running job is protected as soon as may be")
		assert.NoError(t, g.Unprotected())
	})
}

func TestBestEffortNeverOverridesARefusal(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.cfg.BestEffort = true
		m, _ := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{}, idle)
		g := w.guard(m)
		relent := w.Fail(blocked, m.action)
		require.Error(t, tryAcquire(g, time.Minute, time.Hour))
		relent()
		w.Fail(outage, m.action)
		assert.Error(t, tryAcquire(g, 5*time.Minute, time.Hour))
		assert.Error(t, within(5*time.Minute, g.Ready))
	})
}

func TestMaxHoldYieldsAndThenResumes(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
		w.cfg.MaxHold = 10 * time.Minute
		m := start(idle)
		g := w.guard(m)
		release := w.acquire(g, time.Hour)
		pass(8 * time.Minute)
		assert.NoError(t, within(time.Second, g.Ready))
		pass(2 * time.Minute)
		assert.Error(t, within(5*time.Minute, g.Ready))
		assert.True(t, g.Status().Yielding)
		w.acquire(g, time.Hour)() // work already in hand is still served
		assert.True(t, m.protected())

		release()
		pass(0)
		assert.False(t, m.protected(), "a yield does not linger")
		assert.Error(t, within(59*time.Second, g.Ready))
		assert.NoError(t, within(2*time.Second, g.Ready))
	})
}

func TestHoldersAreProtectedWhateverFails(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
		w.cfg.Linger, w.cfg.MaxHold = time.Second, 3*time.Minute
		m := start(idle)
		g := w.guard(m)
		faults := []emulator.Fault{{}, {}, {}, outage, {LoseReply: true}, {Delay: 3 * time.Second}, {ReplyDelay: time.Minute}}
		var mu sync.Mutex
		dice := rand.New(rand.NewPCG(3, 4))
		roll := func(n int) int {
			mu.Lock()
			defer mu.Unlock()
			return dice.IntN(n)
		}
		heal := w.Inject(func(call emulator.Call) emulator.Fault {
			if call.Action != m.action {
				return emulator.Fault{}
			}
			return faults[roll(len(faults))]
		})

		var holders sync.WaitGroup
		for range 3 {
			holders.Go(func() {
				for range 50 {
					assert.NoError(t, g.Ready(t.Context()))
					release, err := g.Acquire(t.Context(), time.Now().Add(time.Duration(roll(600))*time.Minute))
					assert.NoError(t, err)
					assert.True(t, m.protected(), "at the start")
					time.Sleep(time.Duration(roll(20)) * time.Second)
					assert.True(t, m.protected(), "at the end")
					release()
					time.Sleep(time.Duration(roll(40)) * time.Second)
				}
			})
		}
		holders.Wait()
		heal()
		pass(2 * time.Minute)
		assert.False(t, m.protected(), "once idle")
	})
}

var _ worker.Protector = (*protect.Guard)(nil)

func TestAcquireWithAnEndedContextSucceedsOnlyWhileProtectionIsHeld(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, w *world, start func(emulator.Program) machine) {
		g := w.guard(start(idle))
		assert.ErrorIs(t, tryAcquire(g, 0, time.Hour), context.DeadlineExceeded)
		w.acquire(g, time.Hour)()
		assert.NoError(t, tryAcquire(g, 0, time.Hour))
	})
}
