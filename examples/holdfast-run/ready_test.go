//go:build unix

package main

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// readyWhen follows an application that answers 200 while up is true, and otherwise 503.
func readyWhen(up func() bool) *readiness {
	r, _ := newReadiness("/ready", "http://127.0.0.1:1/jobs", nil)
	r.transport = transportFunc(func(*http.Request) (*http.Response, error) {
		if up() {
			return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
		}
		return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: http.NoBody}, nil
	})
	return r
}

func TestApplicationThatLoadsForThreeMinutesCostsNoReceive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		loaded := time.Now().Add(3 * time.Minute)
		r := startRig(t, readyWhen(func() bool { return !time.Now().Before(loaded) }), worker.Config{}, succeed)
		id := r.queue.Send("job")
		time.Sleep(3*time.Minute - time.Second)

		assert.Zero(t, r.cloud.Calls()["sqs:ReceiveMessage"])
		assert.Equal(t, statePaused, r.queueStatus().State)
		assert.Equal(t, "the application is not ready: /ready answered 503 Service Unavailable", r.queueStatus().Reason)
		assert.HTTPStatusCode(t, r.routes, http.MethodGet, "/healthz", nil, http.StatusServiceUnavailable)
		time.Sleep(5 * time.Second)
		assert.Equal(t, sqsemu.Deleted, r.queue.Fate(id).State)
		assert.Len(t, r.queue.Fate(id).Receives, 1)
	})
}

func TestWhatAnOpenPollBringsWaitsForTheApplication(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		r := startRig(t, readyWhen(func() bool { return !down.Load() }), worker.Config{}, func(context.Context, *worker.Message) error {
			assert.False(t, down.Load())
			return nil
		})
		time.Sleep(5 * time.Second)
		down.Store(true)
		time.Sleep(2 * time.Second)
		polled, left := r.queue.Send("job"), r.queue.Send("job")
		time.Sleep(3 * time.Minute)
		require.Len(t, r.queue.Fate(polled).Receives, 1)
		assert.Empty(t, r.queue.Fate(left).Receives)

		down.Store(false)
		time.Sleep(5 * time.Second)
		assert.Zero(t, r.queue.Depth().Unsettled())
		assert.Len(t, r.queue.Fate(polled).Receives, 1)
	})
}

func TestApplicationThatIsTooBusyToAnswerIsHealthyAndGetsItsNextJobAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		thread, checks := make(chan struct{}, 1), 0
		ready := readyWhen(nil)
		ready.transport = transportFunc(func(r *http.Request) (*http.Response, error) {
			checks++
			select {
			case thread <- struct{}{}:
				<-thread
				return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
			case <-r.Context().Done():
				return nil, r.Context().Err()
			}
		})
		r := startRig(t, ready, worker.Config{}, func(context.Context, *worker.Message) error {
			thread <- struct{}{}
			time.Sleep(10 * time.Minute)
			<-thread
			return nil
		})
		r.queue.Send("first")
		second := r.queue.Send("second")
		time.Sleep(5 * time.Minute)
		assert.HTTPStatusCode(t, r.routes, http.MethodGet, "/healthz", nil, http.StatusOK)
		time.Sleep(15*time.Minute + 5*time.Second)
		r.stop()

		assert.Equal(t, sqsemu.Deleted, r.queue.Fate(second).State)
		assert.Less(t, checks, 40, "or they would fill its backlog")
	})
}

func TestWrongReadyPathIsWarnedOfOnceTheApplicationListens(t *testing.T) {
	l := newLab(t).listen()
	var checks atomic.Int32
	p := l.start("-ready /redy -post " + l.application(func(w http.ResponseWriter, r *http.Request) {
		if checks.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		http.NotFound(w, r)
	}))
	l.await("four checks", func() bool { return checks.Load() >= 4 })
	p.stop()
	const warning = `level=WARN msg="the application is not ready, so no work is taken" error="/redy answered 404 Not Found"`
	assert.Equal(t, 1, strings.Count(l.stderr.String(), warning), "%s", &l.stderr)
}
