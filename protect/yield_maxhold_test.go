package protect_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/protect"
)

const longJob = 4*time.Hour + 30*time.Minute

// stream offers a guard one job after another, without a queue.
type stream struct {
	mu          sync.Mutex
	longestWait time.Duration
}

// offer starts a job of the given length at each interval, once the guard is ready, until the cloud closes.
func (s *stream) offer(w *world, g *protect.Guard, interval, length time.Duration) {
	w.Go(func(ctx context.Context) {
		for due := time.Now(); backoff.Sleep(ctx, time.Until(due)) && g.Ready(ctx) == nil; due = due.Add(interval) {
			release, err := g.Acquire(ctx, time.Time{})
			if err != nil {
				return
			}
			time.AfterFunc(length, release)
			s.mu.Lock()
			s.longestWait = max(s.longestWait, time.Since(due))
			s.mu.Unlock()
		}
	})
}

func (s *stream) longest() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.longestWait
}

func (w *world) quietTask(program emulator.Program) machine {
	m, _ := w.task(ecsemu.Options{Interval: time.Hour}, ecsemu.ServiceConfig{}, program)
	return m
}

func TestShortJobsGoOnBesideALongOnePastTheDefaultMaxHold(t *testing.T) {
	check := func(t *testing.T, w *world, m machine, longStarts time.Duration) {
		g := w.guard(m)
		var short stream
		short.offer(w, g, 40*time.Second, time.Minute)
		pass(longStarts)
		require.NoError(t, g.Ready(t.Context()))
		time.AfterFunc(longJob, w.acquire(g, 12*time.Hour))
		pass(longJob + time.Hour)
		t.Logf("the longest wait was %v", short.longest().Round(time.Second))
		assert.Less(t, short.longest(), 10*time.Minute)
		assert.Contains(t, w.logged(), "max hold", "it still makes way once the long job has ended")
	}
	scenario(t, "ECS", func(t *testing.T, w *world) { check(t, w, w.quietTask(idle), 5*time.Hour) })
	scenario(t, "ASG", func(t *testing.T, w *world) {
		slow(t)
		m, _, _ := w.instance(asgemu.GroupConfig{}, idle)
		check(t, w, m, 5*time.Hour)
	})
}

func TestAWorkerRunsShortJobsBesideALongOnePastTheDefaultMaxHold(t *testing.T) {
	slow(t)
	simulate(t, func(t *testing.T, w *world) {
		w.concurrency = 6
		w.quietTask(w.work)
		time.AfterFunc(5*time.Hour, func() { w.send(longJob) })
		sent := map[string]time.Time{}
		for range 11 * time.Hour / (40 * time.Second) {
			sent[w.send(time.Minute)] = time.Now()
			pass(40 * time.Second)
		}
		pass(10 * time.Minute)
		var longest time.Duration
		for _, run := range w.ledger.Runs() {
			if at, short := sent[run.Job]; short {
				longest = max(longest, run.Start.Sub(at))
			}
		}
		t.Logf("the longest wait was %v", longest.Round(time.Second))
		assert.Less(t, longest, 10*time.Minute)
		assert.Zero(t, w.queue.Depth().Unsettled())
		w.requireNoHarm()
	})
}

func TestTheDefaultMaxHoldCallsItsYieldOffWhenAJobTurnsOutLong(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		g := w.guard(w.quietTask(idle))
		var short stream
		short.offer(w, g, 40*time.Second, 2*time.Minute)
		w.await(7*time.Hour, func() bool { return g.Status().Yielding })
		defer w.acquire(g, 12*time.Hour)() // which an open poll brought
		pass(time.Hour)
		assert.Less(t, short.longest(), 6*time.Minute)
		assert.False(t, g.Status().Yielding)
	})
}

func TestAMaxHoldThatWasSetYieldsBesideALongJob(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.cfg.MaxHold = time.Hour
		m := w.quietTask(idle)
		g := w.guard(m)
		new(stream).offer(w, g, 40*time.Second, time.Minute)
		defer w.acquire(g, longJob)()
		pass(2 * time.Hour)
		assert.True(t, g.Status().Yielding)
		assert.True(t, m.protected())
	})
}

// A maximum instance lifetime waits for protection to clear, and no read of the fleet shows that it does.
func TestNoMachineStaysProtectedForGood(t *testing.T) {
	for name, tc := range map[string]struct {
		jobs  map[time.Duration]time.Duration // how often a job of each length comes
		limit time.Duration
	}{
		"overlapping half-hour jobs":          {map[time.Duration]time.Duration{30 * time.Minute: 4 * time.Minute}, 7 * time.Hour},
		"overlapping long jobs":               {map[time.Duration]time.Duration{longJob: time.Hour}, 11 * time.Hour},
		"short jobs, and always one long one": {map[time.Duration]time.Duration{longJob: 2 * time.Hour, time.Minute: time.Minute}, 29 * time.Hour},
	} {
		scenario(t, name, func(t *testing.T, w *world) {
			if tc.limit > 7*time.Hour {
				slow(t)
			}
			m := w.quietTask(idle)
			g := w.guard(m)
			for length, interval := range tc.jobs {
				new(stream).offer(w, g, interval, length)
			}
			start := time.Now()
			for pass(time.Minute); m.protected(); pass(30 * time.Second) {
				require.Less(t, time.Since(start), tc.limit)
			}
			t.Logf("unprotected after %v", time.Since(start))
		})
	}
}
