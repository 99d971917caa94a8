package main

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	cliflag "github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/worker"
)

// secondsBuckets span jobs and waits from milliseconds to SQS's 12 hours.
var secondsBuckets = []float64{0.01, 0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 12 * 3600}

// outcomes are the ways in which a job ends.
var outcomes = []worker.EventKind{
	worker.EventSucceeded, worker.EventFailed, worker.EventDiscarded, worker.EventDeferred, worker.EventInterrupted, worker.EventAbandoned,
}

// counted has the other events that get a counter.
var counted = map[worker.EventKind]prometheus.CounterOpts{
	worker.EventDeadLettered: {Name: "holdfast_dead_lettered_total", Help: "Messages that spent their last receive, or that a job dead-lettered."},
	worker.EventParked:       {Name: "holdfast_parks_total", Help: "Failures after which a job waits out of the queue's sight for its next try."},
	worker.EventLeaseLost:    {Name: "holdfast_leases_lost_total", Help: "Messages that could not be kept hidden, and so may run twice."},
	worker.EventUnprotected:  {Name: "holdfast_jobs_unprotected_total", Help: "Jobs that started without protection from scale-in."},
	worker.EventMoved:        {Name: "holdfast_jobs_moved_total", Help: "Jobs that went back to the queue with a new checkpoint."},
	worker.EventCopied:       {Name: "holdfast_copies_total", Help: "Messages that went back to the queue as a copy."},
	worker.EventCopyFailed:   {Name: "holdfast_copy_failures_total", Help: "Messages of which no copy could be sent."},
	worker.EventPollFailed:   {Name: "holdfast_poll_failures_total", Help: "Polls that failed."},
	worker.EventRenewFailed:  {Name: "holdfast_renew_failures_total", Help: "Calls to keep messages hidden that failed."},
	worker.EventSettleFailed: {Name: "holdfast_settle_failures_total", Help: "Deletes and releases of messages that failed."},
}

// metrics is what /metrics serves.
type metrics struct {
	registry *prometheus.Registry
}

func newMetrics() metrics { return metrics{prometheus.NewRegistry()} }

func (m metrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

func (m metrics) forQueue(name string) promauto.Factory {
	return promauto.With(prometheus.WrapRegistererWith(prometheus.Labels{"queue": name}, m.registry))
}

// countEvents returns a [worker.Config.OnEvent] for one queue. Each series starts
// at zero, since an alert on a rate would miss the event that created it.
func (m metrics) countEvents(queue string) func(worker.Event) {
	factory := m.forQueue(queue)
	wait := factory.NewHistogram(prometheus.HistogramOpts{
		Name: "holdfast_job_wait_seconds", Help: "Time from a message's send to the start of a job for it.", Buckets: secondsBuckets,
	})
	duration := factory.NewHistogram(prometheus.HistogramOpts{
		Name: "holdfast_job_duration_seconds", Help: "Time that a job which succeeded took.", Buckets: secondsBuckets,
	})
	breaker := factory.NewGauge(prometheus.GaugeOpts{Name: "holdfast_breaker_open", Help: "1 while jobs keep failing, and the breaker holds work back."})
	finished := factory.NewCounterVec(prometheus.CounterOpts{Name: "holdfast_jobs_finished_total", Help: "Jobs that ended, by outcome."}, []string{"outcome"})
	counters := map[worker.EventKind]prometheus.Counter{}
	for _, kind := range outcomes {
		counters[kind] = finished.WithLabelValues(string(kind))
	}
	for kind, opts := range counted {
		counters[kind] = factory.NewCounter(opts)
	}

	return func(e worker.Event) {
		if counter, ok := counters[e.Kind]; ok {
			counter.Inc()
		}
		switch e.Kind {
		case worker.EventStarted:
			wait.Observe(e.Duration.Seconds())
		case worker.EventSucceeded:
			duration.Observe(e.Duration.Seconds())
		case worker.EventBreakerOpened:
			breaker.Set(1)
		case worker.EventBreakerClosed:
			breaker.Set(0)
		}
	}
}

// watch adds the gauges that are read at each scrape.
func (m metrics) watch(state monitor) {
	process := promauto.With(m.registry)
	process.NewGauge(prometheus.GaugeOpts{
		Name: "holdfast_build_info", Help: "Always 1, with the version as a label.", ConstLabels: prometheus.Labels{"version": cliflag.Version()},
	}).Set(1)
	gauge(process, "holdfast_slots", "Jobs that may run at once, over all queues.", func() float64 { return float64(state.concurrency) })
	indicator(process, "holdfast_healthy", "1 while /healthz answers 200.", func() bool { return state.health().Healthy })
	indicator(process, "holdfast_protected", "1 while the machine is protected from scale-in.", func() bool { return state.protection().Protected })
	indicator(process, "holdfast_yielding", "1 while no work is taken, so that the machine can be replaced.", func() bool { return state.protection().Yielding })
	if state.ready != nil {
		indicator(process, "holdfast_application_ready", "1 while -ready answers 2xx.", func() bool { return state.ready.notReady() == nil })
	}

	for _, w := range state.workers {
		queue := m.forQueue(w.queue.ref.Name)
		gauge(queue, "holdfast_jobs_running", "Jobs that are running.", func() float64 { return float64(len(w.Status().Jobs)) })
		gauge(queue, "holdfast_job_silence_seconds", "The longest that a running job has gone since its start or its last checkpoint.", func() (longest float64) {
			for _, job := range state.queueStatus(w).Jobs {
				longest = max(longest, job.SinceProgress)
			}
			return longest
		})
		gauge(queue, "holdfast_jobs_parked", "Jobs that failed here, and wait for their next try.", func() float64 { return float64(countWaiting(w.Status(), stateParked)) })
		gauge(queue, "holdfast_jobs_deferred", "Jobs that were deferred here, and are not yet due.", func() float64 { return float64(countWaiting(w.Status(), stateDeferred)) })
		gauge(queue, "holdfast_job_failing_seconds", "The longest that a parked job has been failing. At -retry-for it may be dead-lettered.", func() (longest float64) {
			for _, job := range w.Status().Waiting {
				if !job.FailingSince.IsZero() {
					longest = max(longest, secondsSince(job.FailingSince))
				}
			}
			return longest
		})
	}
}

func gauge(factory promauto.Factory, name, help string, value func() float64) {
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
}

func indicator(factory promauto.Factory, name, help string, holds func() bool) {
	gauge(factory, name, help, func() float64 {
		if holds() {
			return 1
		}
		return 0
	})
}
