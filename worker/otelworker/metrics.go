package otelworker

import (
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"

	"github.com/holdfast/holdfast/worker"
)

const outcomeKey = attribute.Key("holdfast.job.outcome")

var processOperation = semconv.MessagingOperationName("process")

// buckets are those that the conventions advise, in seconds, and then on to the 12 hours that a job may take.
var buckets = metric.WithExplicitBucketBoundaries(
	0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10,
	30, 60, 120, 300, 900, 1800, 3600, 10800, 43200,
)

type metrics struct {
	common []attribute.KeyValue
	plain  metric.MeasurementOption // the common attributes alone

	consumed, finished, leasesLost, unprotected, failedCalls metric.Int64Counter
	moved, parks, copies, deadLettered                       metric.Int64Counter
	breakerOpen                                              metric.Int64Gauge
	wait, duration, protectionWait                           metric.Float64Histogram
	active                                                   metric.Int64UpDownCounter
}

func newMetrics(meter metric.Meter, common []attribute.KeyValue) (*metrics, error) {
	var errs []error
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	seconds := func(name, description string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description), buckets)
		errs = append(errs, err)
		return h
	}
	var (
		consumed messagingconv.ClientConsumedMessages
		duration messagingconv.ProcessDuration
	)
	m := &metrics{
		common:         common,
		consumed:       counter(consumed.Name(), consumed.Unit(), consumed.Description()),
		duration:       seconds(duration.Name(), duration.Description()),
		wait:           seconds("holdfast.job.wait", "Time from a message's send to the start of a job for it."),
		finished:       counter("holdfast.job.finished", "{job}", "Jobs that ended, by outcome."),
		unprotected:    counter("holdfast.job.unprotected", "{job}", "Jobs that started without protection from scale-in."),
		leasesLost:     counter("holdfast.lease.lost", "{message}", "Messages that could not be kept hidden."),
		protectionWait: seconds("holdfast.protection.wait", "Time that a received message waited for protection."),
		moved:          counter("holdfast.job.moved", "{job}", "Jobs that went on elsewhere with a new checkpoint."),
		parks:          counter("holdfast.job.parks", "{job}", "Times that a failing job was parked until its next try."),
		copies:         counter("holdfast.message.copies", "{message}", "Copies that were sent, or could not be."),
		deadLettered:   counter("holdfast.message.dead_lettered", "{message}", "Messages that go to the dead-letter queue."),
		failedCalls:    counter("holdfast.sqs.failures", "{failure}", "Polls, renewals and settlements that failed."),
	}
	m.plain = m.with()
	var err error
	m.breakerOpen, err = meter.Int64Gauge("holdfast.breaker.open", metric.WithDescription("1 while the breaker is open, and otherwise 0."))
	if errs = append(errs, err); err == nil {
		m.breakerOpen.Record(context.Background(), 0, m.plain)
	}
	m.active, err = meter.Int64UpDownCounter("holdfast.job.active", metric.WithUnit("{job}"), metric.WithDescription("Handlers that are running."))
	return m, errors.Join(append(errs, err)...)
}

func (m *metrics) record(e worker.Event) {
	ctx, seconds := context.Background(), e.Duration.Seconds()
	outcome, failure := outcomeKey.String(string(e.Kind)), semconv.ErrorTypeKey.String(string(e.Kind))
	switch e.Kind {
	case worker.EventStarted:
		m.consumed.Add(ctx, 1, m.with(processOperation))
		m.wait.Record(ctx, seconds, m.plain)
	case worker.EventSucceeded, worker.EventFailed, worker.EventDiscarded, worker.EventDeferred, worker.EventInterrupted, worker.EventAbandoned:
		m.finished.Add(ctx, 1, m.with(outcome))
	case worker.EventParked:
		m.parks.Add(ctx, 1, m.plain)
	case worker.EventMoved:
		m.moved.Add(ctx, 1, m.plain)
	case worker.EventCopied:
		m.copies.Add(ctx, 1, m.plain)
	case worker.EventCopyFailed:
		m.copies.Add(ctx, 1, m.with(failure))
	case worker.EventDeadLettered:
		m.deadLettered.Add(ctx, 1, m.plain)
	case worker.EventBreakerOpened:
		m.breakerOpen.Record(ctx, 1, m.plain)
	case worker.EventBreakerClosed:
		m.breakerOpen.Record(ctx, 0, m.plain)
	case worker.EventLeaseLost:
		m.leasesLost.Add(ctx, 1, m.plain)
	case worker.EventProtected:
		m.protectionWait.Record(ctx, seconds, m.plain)
	case worker.EventProtectFailed:
		m.protectionWait.Record(ctx, seconds, m.with(failure))
	case worker.EventUnprotected:
		m.unprotected.Add(ctx, 1, m.plain)
	case worker.EventPollFailed, worker.EventRenewFailed, worker.EventSettleFailed:
		m.failedCalls.Add(ctx, 1, m.with(failure))
	}
}

func (m *metrics) with(more ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(slices.Concat(m.common, more)...))
}
