// Package otelworker reports a worker's jobs to OpenTelemetry: a span for each,
// linked to its producer's, and metrics of wait, duration, outcome, lost leases, protection,
// copies, parked and deferred jobs, dead-letterings, the breaker and health. Names follow the
// messaging conventions where those have one.
//
// It is a module of its own, so that only its users depend on OpenTelemetry.
package otelworker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/worker"
)

const scope = "github.com/holdfast/holdfast/worker/otelworker"

// Config says where telemetry goes. Zero means the default.
type Config struct {
	// TracerProvider and MeterProvider default to the global ones.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider

	// Propagator reads the producer's context from a message's attributes. The
	// default reads traceparent, tracestate and baggage. If it finds no span, the
	// message's AWSTraceHeader is read.
	Propagator propagation.TextMapPropagator

	// ContinueTrace makes a job's span a child of the producer's, as well as linking
	// to it. Otherwise each job starts a trace, since it may run hours after the send.
	ContinueTrace bool
}

// Instrument returns h and workerCfg, instrumented, for [worker.New]. Any OnEvent
// in workerCfg still gets every event.
//
// Put adapt.SNS around the returned handler, not inside h, so that the span
// can find a traceparent that came in an envelope.
func Instrument(h worker.Handler, workerCfg worker.Config, cfg Config) (worker.Handler, worker.Config, error) {
	if h == nil {
		return nil, workerCfg, errNilHandler
	}
	s, m, err := instruments(&workerCfg, cfg)
	if err != nil {
		return nil, workerCfg, err
	}
	return func(ctx context.Context, message *worker.Message) error {
		ctx, span := s.start(ctx, message)
		return run(ctx, span, m, 1, func() error { return h(ctx, message) })
	}, workerCfg, nil
}

// InstrumentBatch is [Instrument] for [worker.NewBatch]. A batch has one span, which starts a trace
// and links to each message's producer. Metrics count messages, but holdfast.job.active counts batches.
func InstrumentBatch(h worker.BatchHandler, workerCfg worker.Config, cfg Config) (worker.BatchHandler, worker.Config, error) {
	if h == nil {
		return nil, workerCfg, errNilHandler
	}
	s, m, err := instruments(&workerCfg, cfg)
	if err != nil {
		return nil, workerCfg, err
	}
	return func(ctx context.Context, batch []*worker.Message) error {
		ctx, span := s.startBatch(ctx, batch)
		return run(ctx, span, m, len(batch), func() error { return h(ctx, batch) })
	}, workerCfg, nil
}

var errNilHandler = errors.New("otelworker: the handler is nil")

// instruments makes one worker's spans and metrics, and has its events recorded.
func instruments(workerCfg *worker.Config, cfg Config) (spans, *metrics, error) {
	common := commonAttributes(workerCfg.Queue)
	m, err := newMetrics(cfg.meter(), common)
	if err != nil {
		return spans{}, nil, fmt.Errorf("otelworker: %w", err)
	}
	next := workerCfg.OnEvent
	workerCfg.OnEvent = func(e worker.Event) {
		m.record(e)
		if next != nil {
			next(e)
		}
	}

	s := spans{
		tracer: cmp.Or(cfg.TracerProvider, otel.GetTracerProvider()).Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)),
		name:   "process " + queueName(workerCfg.Queue), common: common, propagator: cfg.Propagator, continueTrace: cfg.ContinueTrace,
	}
	if s.propagator == nil { // not the global one, which reads nothing until it is set
		s.propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	}
	return s, m, nil
}

func (c Config) meter() metric.Meter {
	return cmp.Or(c.MeterProvider, otel.GetMeterProvider()).Meter(scope, metric.WithSchemaURL(semconv.SchemaURL))
}

func commonAttributes(queue string) []attribute.KeyValue {
	return []attribute.KeyValue{semconv.MessagingSystemNameAWSSQS, semconv.MessagingDestinationName(queueName(queue))}
}

// queueName returns the last part of a queue's URL, name or ARN, which [worker.New] checks.
func queueName(queue string) string {
	queue = strings.TrimRight(strings.TrimSpace(queue), "/")
	return queue[strings.LastIndexAny(queue, "/:")+1:]
}
