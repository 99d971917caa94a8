package otelworker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/holdfast/holdfast/worker"
)

// ObserveHealth reports [worker.Worker.Health] as the gauge holdfast.worker.healthy, and [worker.Status.Waiting] as
// holdfast.job.parked, holdfast.job.deferred and holdfast.job.failing_for, until the result is unregistered.
// queue is the worker's [worker.Config.Queue].
func ObserveHealth(w *worker.Worker, queue string, cfg Config) (metric.Registration, error) {
	if w == nil {
		return nil, errors.New("otelworker: the worker is nil")
	}
	meter, attrs := cfg.meter(), metric.WithAttributes(commonAttributes(queue)...)
	var errs []error
	gauge := func(name, unit, description string) metric.Int64ObservableGauge {
		g, err := meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return g
	}
	var (
		healthy    = gauge("holdfast.worker.healthy", "", "1 while Worker.Health is nil, and otherwise 0.")
		parked     = gauge("holdfast.job.parked", "{job}", "Jobs that failed here, and wait for their next try.")
		deferred   = gauge("holdfast.job.deferred", "{job}", "Jobs that were deferred here, and are not yet due.")
		failingFor = gauge("holdfast.job.failing_for", "s", "The longest that a parked job has been failing. At RetryFor it may be dead-lettered.")
	)
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("otelworker: %w", err)
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		var isHealthy int64
		if w.Health() == nil {
			isHealthy = 1
		}
		jobs := countWaiting(w.Status().Waiting)
		o.ObserveInt64(healthy, isHealthy, attrs)
		o.ObserveInt64(parked, jobs.parked, attrs)
		o.ObserveInt64(deferred, jobs.deferred, attrs)
		o.ObserveInt64(failingFor, int64(jobs.failingFor.Seconds()), attrs)
		return nil
	}, healthy, parked, deferred, failingFor)
}

type waitingJobs struct {
	parked, deferred int64
	failingFor       time.Duration // the longest
}

func countWaiting(jobs []worker.WaitingJob) (w waitingJobs) {
	for _, job := range jobs {
		if job.Deferred {
			w.deferred++
			continue
		}
		if w.parked++; !job.FailingSince.IsZero() {
			w.failingFor = max(w.failingFor, time.Since(job.FailingSince))
		}
	}
	return w
}
