package worker_test

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
)

// reportingGuard is a guard with the optional methods that package protect's has.
type reportingGuard struct {
	*guard
	failing error
	whyNot  string
}

func (g reportingGuard) Failing() error      { return g.failing }
func (g reportingGuard) WhyNotReady() string { return g.whyNot }
func (g reportingGuard) WaitedFor() bool     { return g.whyNot != "" }

func yieldingGuard() reportingGuard {
	g := newGuard()
	g.ready = make(chan struct{})
	return reportingGuard{guard: g, whyNot: "a deployment is replacing this machine"}
}

// deafHandler ignores its cancellation until release is called, or the test ends.
func deafHandler(w *world) (h worker.Handler, release func()) {
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	w.Cleanup(release)
	return func(context.Context, *worker.Message) error { <-released; return nil }, release
}

func TestHealthFailsWhileTheBreakerIsOpen(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.bypassSDK()
		db := downDatabase()
		w.send(30, "job")
		r := w.start(worker.Config{Concurrency: 10}, db.handle)
		w.pass(30 * time.Second)
		assert.ErrorIs(w, r.Health(), errDatabaseDown)
		assert.ErrorContains(w, r.Health(), "the breaker is open")

		db.down.Store(false)
		w.pass(6 * time.Second)
		assert.NoError(w, r.Health())
	})
}

func TestHealthFailsFromFiveMinutesWithoutProtectionUntilTheNextGrant(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.bypassSDK()
		g := refusingGuard()
		w.send(1, "1s")
		r := w.start(worker.Config{Protector: g}, nil)
		w.pass(5*time.Minute - time.Second)
		assert.NoError(w, r.Health())
		w.pass(time.Second)
		assert.ErrorContains(w, r.Health(), "protection is failing")
		w.pass(10*time.Minute + time.Second)
		assert.Len(w, r.seen(worker.EventReleased), 1)
		assert.ErrorContains(w, r.Health(), "protection is failing", "the message went back, which cures nothing")

		close(g.granted)
		w.drain(time.Minute)
		assert.NoError(w, r.Health())
	})
}

func TestHealthNamesAProtectorsFault(t *testing.T) {
	fault := errors.New("the agent does not answer")
	failing := newGuard()
	failing.fail = fault
	for after, protector := range map[time.Duration]worker.Protector{
		5 * time.Minute: failing,
		0:               reportingGuard{guard: failing, failing: fault},
	} {
		scenario(t, sqsemu.QueueConfig{}, func(w *world) {
			w.bypassSDK()
			w.send(1, "1s")
			r := w.start(worker.Config{Protector: protector}, nil)
			w.pass(after)
			assert.ErrorIs(w, r.Health(), fault)
		})
	}
}

func TestHealthFailsWhileEverySlotIsHeldByAnAbandonedHandler(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.bypassSDK()
		handle, release := deafHandler(w)
		w.send(1, "job")
		r := w.start(worker.Config{Concurrency: 2, JobTimeout: time.Second}, handle)
		w.pass(10 * time.Second)
		assert.NoError(w, r.Health(), "one slot still works")
		w.send(1, "job")
		w.pass(10 * time.Second)
		assert.ErrorIs(w, r.Health(), worker.ErrAbandoned)

		release()
		w.pass(0)
		assert.NoError(w, r.Health())
	})
}

func TestHealthFailsWhileDeletesAreDenied(t *testing.T) {
	scenario(t, sqsemu.QueueConfig{}, func(w *world) {
		w.bypassSDK()
		allow := w.cloud.Deny(deleteCall)
		w.send(1, "0s")
		r := w.start(worker.Config{}, nil)
		for _, wait := range []time.Duration{10 * time.Second, time.Hour} {
			w.pass(wait)
			assert.ErrorContains(w, r.Health(), "allow sqs:DeleteMessage")
		}
		allow()
		w.drain(15 * time.Minute)
		assert.NoError(w, r.Health())
	})
}

func TestHealthyStates(t *testing.T) {
	for name, start := range map[string]func(*world) *running{
		"idle": func(w *world) *running { return w.start(worker.Config{Protector: refusingGuard()}, nil) },
		"busy for hours": func(w *world) *running {
			w.send(3, "5h")
			return w.start(worker.Config{Concurrency: 2, Protector: newGuard()}, nil)
		},
		"making way for a deployment": func(w *world) *running {
			w.send(1, "1s")
			return w.start(worker.Config{Protector: yieldingGuard()}, nil)
		},
		"refused by a protector that knows of no fault": func(w *world) *running {
			w.send(1, "1s")
			return w.start(worker.Config{Protector: reportingGuard{guard: refusingGuard()}}, nil)
		},
		"paused": func(w *world) *running {
			r := w.start(worker.Config{}, nil)
			r.Pause()
			w.send(5, "1s")
			return r
		},
		"a few bad messages": func(w *world) *running {
			w.send(9, "bad")
			return w.start(worker.Config{}, nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, threeReceives, func(w *world) {
				w.bypassSDK()
				r := start(w)
				for w.now() < 2*time.Hour {
					w.pass(time.Minute)
					require.NoError(w, r.Health(), "at %v", w.now())
				}
			})
		})
	}
}

// logOfFailures runs a worker on messages that each fail three times, and returns its log.
func logOfFailures(w *world, level slog.Level, messages int, stop bool) string {
	w.bypassSDK()
	w.send(messages, "bad")
	var logs testenv.Logs
	r := &running{}
	var err error
	r.Worker, err = worker.New(w.client, w.job, worker.Config{
		Queue: w.queue.URL, Concurrency: 10, RetryFor: -1, FailureThreshold: -1, Logger: slog.New(slog.NewTextHandler(&logs, &slog.HandlerOptions{Level: level})),
		Backoff: func(*worker.Message, error) time.Duration { return time.Second },
	})
	require.NoError(w, err)
	r.run(w)
	w.drain(time.Minute)
	if stop {
		_, err = r.stop()
		require.NoError(w, err)
	} else {
		w.pass(time.Minute)
	}
	return logs.String()
}

func TestLinesThatTheRateLimitDropsAreCounted(t *testing.T) {
	repeats := regexp.MustCompile(`"job failed".* repeats=(\d+)`)
	for _, stop := range []bool{false, true} {
		scenario(t, threeReceives, func(w *world) {
			log := logOfFailures(w, slog.LevelInfo, 50, stop)
			failures := strings.Count(log, `msg="job failed"`)
			assert.Equal(w, 20+50, failures, "the failure of a last receive is never dropped")
			for _, match := range repeats.FindAllStringSubmatch(log, -1) {
				n, err := strconv.Atoi(match[1])
				require.NoError(w, err)
				failures += n
			}
			assert.Equal(w, 150, failures)
		})
	}
}

func TestAtDebugLevelNoLineIsDropped(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		log := logOfFailures(w, slog.LevelDebug, 50, true)
		assert.Equal(w, 150, strings.Count(log, `msg="job failed"`))
		assert.Equal(w, 50, strings.Count(log, `msg="message goes to the dead-letter queue"`))
		assert.NotContains(w, log, "repeats")
	})
}
