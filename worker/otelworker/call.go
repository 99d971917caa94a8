package otelworker

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast/holdfast/worker"
)

var errPanicked = errors.New("the handler panicked")

// run calls the handler on so many messages, and ends its span however it ends. It also records the metrics that
// events cannot give: those lack the cause of a cancellation, and one that is dropped would skew a count for good.
func run(ctx context.Context, span trace.Span, m *metrics, messages int, handle func() error) (err error) {
	began, lasting := time.Now(), context.WithoutCancel(ctx)
	m.active.Add(lasting, 1, m.plain)
	defer func() {
		seconds, cause := time.Since(began).Seconds(), context.Cause(ctx)
		m.active.Add(lasting, -1, m.plain)
		for _, own := range errorOfEach(err, messages) {
			attrs := []attribute.KeyValue{processOperation}
			if failed(own) {
				attrs = append(attrs, errorType(own, cause))
			}
			m.duration.Record(lasting, seconds, m.with(attrs...))
		}
		if failed(err) {
			span.SetStatus(codes.Error, err.Error())
			span.SetAttributes(errorType(err, cause))
		} else if errors.Is(err, worker.ErrDeferred) {
			span.SetAttributes(outcomeKey.String(string(worker.EventDeferred)))
		}
		span.End()
	}()
	err = errPanicked // which only a return replaces
	return handle()
}

// errorOfEach gives each message its part of a [worker.BatchErrors], and all of any other error.
func errorOfEach(err error, messages int) []error {
	for inner := err; inner != nil; inner = errors.Unwrap(inner) { // which stops at a join, whose other parts are about every message
		if each, ok := inner.(worker.BatchErrors); ok && len(each) == messages { //nolint:errorlint // this is the walk of the chain
			return each
		}
	}
	return slices.Repeat([]error{err}, messages)
}

// failed reports whether any part of err is more than a [worker.Defer].
func failed(err error) bool {
	switch err := err.(type) { //nolint:errorlint // this is the walk of the tree
	case nil:
		return false
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(err.Unwrap(), failed)
	case interface{ Unwrap() error }:
		if inner := err.Unwrap(); inner != nil {
			return failed(inner)
		}
	}
	return err == worker.ErrDeferred || !errors.Is(err, worker.ErrDeferred) //nolint:errorlint // returned bare, it defers nothing
}

// errorType names why a handler failed, given why its context ended, if it has.
func errorType(err, cause error) attribute.KeyValue {
	name := string(worker.EventFailed)
	switch {
	case errors.Is(err, errPanicked):
		name = "panic"
	case errors.Is(cause, worker.ErrLeaseLost):
		name = string(worker.EventLeaseLost)
	case errors.Is(cause, worker.ErrShutdown), errors.Is(err, worker.ErrShutdown):
		name = string(worker.EventInterrupted)
	case errors.Is(cause, worker.ErrStalled):
		name = "stalled"
	case errors.Is(cause, context.DeadlineExceeded):
		name = "timeout"
	}
	return semconv.ErrorTypeKey.String(name)
}
