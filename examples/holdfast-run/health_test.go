//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/queueref"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

// rig is the command's parts around a Go handler, on virtual time.
type rig struct {
	t       *testing.T
	cloud   *emulator.Cloud
	queue   *sqsemu.Queue
	workers workers
	routes  http.HandlerFunc
	stop    func()
}

// startRig works the queue "jobs" with one slot until the test ends. ready may be nil.
func startRig(t *testing.T, ready *readiness, cfg worker.Config, h worker.Handler) *rig {
	r := &rig{t: t, cloud: emulator.New()}
	t.Cleanup(r.cloud.Close)
	sqs, metrics := sqsemu.New(r.cloud), newMetrics()
	r.queue = sqs.Create("jobs", sqsemu.QueueConfig{MaxReceives: 3, DeadLetters: sqs.Create("dead", sqsemu.QueueConfig{})})
	cfg.Queue, cfg.OnEvent, cfg.Logger = "jobs", metrics.countEvents("jobs"), slog.New(slog.DiscardHandler)
	if ready != nil {
		h = ready.holdJobs(h)
	}
	w, err := worker.New(sqs.Client(nil), h, cfg)
	require.NoError(t, err)
	r.workers = workers{{w, queue{ref: queueref.Ref{Name: "jobs"}}}}
	state := monitor{r.workers, 1, func() protect.Status { return protect.Status{Kind: protect.KindECS, Protected: true} }, ready}
	metrics.watch(state)
	r.routes = healthRoutes(state, metrics.handler()).ServeHTTP

	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		assert.NoError(t, (&service{flags: &flags{hooks: off}, ready: ready}).work(ctx, r.workers))
	}()
	r.stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(r.stop)
	return r
}

func (r *rig) get(path string) string {
	synctest.Wait()
	return assert.HTTPBody(r.routes, http.MethodGet, path, nil)
}

func (r *rig) queueStatus() queueReport {
	var report statusReport
	require.NoError(r.t, json.Unmarshal([]byte(r.get("/status")), &report))
	return report.Queues[0]
}

func succeed(context.Context, *worker.Message) error { return nil }

func TestOutageFailsHealthAndNotLiveness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, nil, worker.Config{}, succeed)
		time.Sleep(time.Minute)
		assert.Equal(t, queueReport{Name: "jobs", State: stateIdle, Healthy: true, Jobs: []jobReport{}, Waiting: []waitingReport{}}, r.queueStatus())
		r.cloud.Fail(emulator.Fault{Err: &emulator.Error{Status: http.StatusServiceUnavailable, Code: "ServiceUnavailable"}})
		time.Sleep(time.Minute)

		assert.HTTPStatusCode(t, r.routes, http.MethodGet, "/livez", nil, http.StatusOK)
		assert.HTTPStatusCode(t, r.routes, http.MethodGet, "/healthz", nil, http.StatusServiceUnavailable)
		assert.Regexp(t, `^{"healthy":false,"error":"jobs: .*ServiceUnavailable.*","protection":"ecs","protected":true,"yielding":false}`, r.get("/healthz"))
		assert.Contains(t, r.get("/health"), "/livez or /healthz")
		assert.Contains(t, r.get("/metrics"), "\nholdfast_healthy 0\n")
		assert.Equal(t, stateBlocked, r.queueStatus().State)
		assert.Contains(t, r.queueStatus().Reason, "poll")
	})
}

func TestStatusHasEachJobsIDAndAgeAndNoBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, nil, worker.Config{}, func(ctx context.Context, _ *worker.Message) error {
			time.Sleep(time.Minute)
			assert.NoError(t, worker.Checkpoint(ctx, nil))
			time.Sleep(time.Minute)
			return nil
		})
		id := r.queue.Send("secret")
		time.Sleep(90 * time.Second)

		assert.Equal(t, stateWorking, r.queueStatus().State)
		assert.Equal(t, []jobReport{{MessageID: id, ReceiveCount: 1, Age: 90, SinceProgress: 30}}, r.queueStatus().Jobs)
		assert.NotContains(t, r.get("/status")+r.get("/metrics"), "secret")
		assert.Contains(t, r.get("/metrics"), `holdfast_jobs_running{queue="jobs"} 1`)
		assert.Contains(t, r.get("/metrics"), `holdfast_job_silence_seconds{queue="jobs"} 30`)
		time.Sleep(time.Minute)
	})
}

func TestMetricsPassTheLinterAndHaveWhatTheAlertsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		r := startRig(t, readyWhen(func() bool { return true }), worker.Config{}, func(_ context.Context, m *worker.Message) error {
			calls.Add(1)
			if m.Body == "bad" {
				return errors.New("bad")
			}
			time.Sleep(2 * time.Second)
			return nil
		})
		fresh := r.get("/metrics")
		r.queue.Send("good")
		r.queue.Send("bad")
		time.Sleep(30 * time.Minute)
		parked := r.get("/metrics")
		waiting := r.queueStatus().Waiting
		require.Len(t, waiting, 1)
		assert.Equal(t, stateParked, waiting[0].State)
		assert.WithinRange(t, waiting[0].NextRun, time.Now(), time.Now().Add(4*time.Minute))
		assert.Contains(t, parked, `holdfast_jobs_parked{queue="jobs"} 1`)
		assert.Regexp(t, `holdfast_job_failing_seconds{queue="jobs"} 17\d\d`, parked)
		assert.Regexp(t, `holdfast_parks_total{queue="jobs"} [1-9]`, parked)
		time.Sleep(time.Hour)
		text := r.get("/metrics")
		failures := calls.Load() - 1

		problems, err := promlint.New(strings.NewReader(text)).Lint()
		require.NoError(t, err)
		assert.Empty(t, problems)
		for line := range strings.Lines(text) {
			assert.Regexp(t, `^(# \w+ )?holdfast_`, line)
		}
		for _, series := range []string{
			`holdfast_jobs_finished_total{outcome="succeeded",queue="jobs"} 1`, fmt.Sprint(`holdfast_jobs_finished_total{outcome="failed",queue="jobs"} `, failures),
			`holdfast_dead_lettered_total{queue="jobs"} 1`, `holdfast_job_duration_seconds_sum{queue="jobs"} 2`,
			fmt.Sprint(`holdfast_job_wait_seconds_count{queue="jobs"} `, failures+1), `holdfast_jobs_parked{queue="jobs"} 0`, `holdfast_healthy 1`, `holdfast_application_ready 1`,
		} {
			assert.Contains(t, text, "\n"+series+"\n")
		}
		for _, name := range regexp.MustCompile(`holdfast_\w+`).FindAllString(sample(t, "yaml", "alert:"), -1) {
			assert.Regexp(t, `\n`+name+`[ {]`, fresh, "an alert reads it, so it is there from the start")
		}
	})
}

func TestOpenBreakerShowsEverywhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, nil, worker.Config{}, func(context.Context, *worker.Message) error { return errors.New(`no "database"`) })
		for range 50 {
			r.queue.Send("job")
		}
		time.Sleep(time.Minute)
		assert.Contains(t, r.get("/metrics"), `holdfast_breaker_open{queue="jobs"} 1`)
		assert.Contains(t, r.queueStatus().Reason, "breaker")
		assert.False(t, r.queueStatus().Healthy)
	})
}
