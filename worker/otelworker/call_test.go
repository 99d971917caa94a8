package otelworker_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/otelworker"
)

var errBusy = errors.New("busy")

// durations counts the handler's runs by error.type, which is "" for none.
func (o *observed) durations() map[string]uint64 {
	var collected metricdata.ResourceMetrics
	require.NoError(o, o.reader.Collect(context.Background(), &collected))
	counts := map[string]uint64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if m.Name == "messaging.process.duration" {
			for _, p := range m.Data.(metricdata.Histogram[float64]).DataPoints {
				failure, _ := p.Attributes.Value("error.type")
				counts[failure.AsString()] += p.Count
			}
		}
	}
	return counts
}

func errorTypeOf(span sdktrace.ReadOnlySpan) string {
	attrs := attribute.NewSet(span.Attributes()...)
	failure, _ := attrs.Value("error.type")
	return failure.AsString()
}

func TestAFailureHasOneErrorTypeOnItsSpanAndItsMetric(t *testing.T) {
	returns := func(err error) worker.Handler { return func(context.Context, *worker.Message) error { return err } }
	untilCancelled := func(ctx context.Context, _ *worker.Message) error { <-ctx.Done(); return errBusy }
	for name, c := range map[string]struct {
		handle         worker.Handler
		timeout, stall time.Duration
		want           string
	}{
		"a success":          {handle: returns(nil)},
		"Defer":              {handle: returns(fmt.Errorf("not ready: %w", worker.Defer(time.Hour)))},
		"Defer and an error": {handle: returns(errors.Join(worker.Defer(time.Hour), errBusy)), want: "failed"},
		"ErrDeferred itself": {handle: returns(worker.ErrDeferred), want: "failed"},
		"an error":           {handle: returns(errBusy), want: "failed"},
		"RetryAfter of nil":  {handle: returns(worker.RetryAfter(time.Hour, nil)), want: "failed"},
		"Discard":            {handle: returns(worker.Discard(errBusy)), want: "failed"},
		"a panic":            {handle: func(context.Context, *worker.Message) error { panic("boom") }, want: "panic"},
		"JobTimeout":         {handle: untilCancelled, timeout: time.Second, want: "timeout"},
		"StallTimeout":       {handle: untilCancelled, stall: time.Second, want: "stalled"},
		"a stop":             {handle: untilCancelled, want: "interrupted"},
	} {
		t.Run(name, func(t *testing.T) {
			observe(t, func(o *observed) {
				o.queue.Send("job")
				o.workerCfg.JobTimeout, o.workerCfg.StallTimeout = c.timeout, c.stall
				o.runFor(o.newWorker(c.handle), 2*time.Second)

				require.Len(o, o.spans.Ended(), 1)
				span := o.spans.Ended()[0]
				assert.Equal(o, c.want, errorTypeOf(span))
				assert.Equal(o, c.want != "", span.Status().Code == codes.Error)
				assert.Equal(o, map[string]uint64{c.want: 1}, o.durations())
			})
		})
	}
}

func TestEachMessageOfABatchHasItsOwnErrorType(t *testing.T) {
	each := worker.BatchErrors{nil, worker.Defer(time.Hour), errBusy}
	for name, c := range map[string]struct {
		err  error
		want map[string]uint64
	}{
		"wrapped":            {fmt.Errorf("insert: %w", each), map[string]uint64{"": 2, "failed": 1}},
		"joined to an error": {errors.Join(each, errBusy), map[string]uint64{"failed": 3}},
	} {
		t.Run(name, func(t *testing.T) {
			observe(t, func(o *observed) {
				for range each {
					o.queue.Send("row")
				}
				h, cfg, err := otelworker.InstrumentBatch(func(context.Context, []*worker.Message) error { return c.err }, o.workerCfg, o.cfg)
				require.NoError(o, err)
				w, err := worker.NewBatch(o.client, h, cfg, worker.BatchConfig{Size: len(each)})
				require.NoError(o, err)
				o.runFor(w, time.Second)

				assert.Equal(o, "failed", errorTypeOf(o.spans.Ended()[0]))
				assert.Equal(o, c.want, o.durations())
			})
		})
	}
}

func TestParkedAndDeferredJobsAreCountedApart(t *testing.T) {
	observe(t, func(o *observed) {
		for _, body := range []string{"bad", "later", "later"} {
			o.queue.Send(body)
		}
		w := o.newWorker(func(_ context.Context, m *worker.Message) error {
			if m.Body == "bad" {
				return worker.RetryAfter(5*time.Minute, errBusy)
			}
			return worker.Defer(time.Hour)
		})
		_, err := otelworker.ObserveHealth(w, "orders", o.cfg)
		require.NoError(o, err)
		time.AfterFunc(12*time.Minute, func() { // the bad one was parked at 5 minutes, and again at 10
			for name, want := range map[string]int64{"parks": 2, "parked": 1, "deferred": 2, "failing_for": 7 * 60} {
				assert.Equal(o, want, o.value("holdfast.job."+name), name)
			}
		})
		o.runFor(w, 13*time.Minute)
		assert.Contains(o, o.spans.Ended()[1].Attributes(), attribute.String("holdfast.job.outcome", "deferred"))
	})
}
