package otelworker_test

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/otelworker"
)

// observed is one queue, and the telemetry of the workers on it.
type observed struct {
	*testing.T
	client    *sqsemu.Client
	queue     *sqsemu.Queue
	spans     *tracetest.SpanRecorder
	reader    *sdkmetric.ManualReader
	cfg       otelworker.Config
	workerCfg worker.Config
}

func observe(t *testing.T, test func(*observed)) {
	synctest.Test(t, func(t *testing.T) {
		service := sqsemu.New(emulator.New())
		o := &observed{T: t, client: service.Client(nil), spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
		o.queue = service.Create("orders", sqsemu.QueueConfig{MaxReceives: 3})
		o.workerCfg = worker.Config{Queue: "orders", Logger: slog.New(slog.DiscardHandler)}
		o.cfg = otelworker.Config{
			TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(o.spans)),
			MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(o.reader)),
		}
		test(o)
	})
}

func (o *observed) newWorker(h worker.Handler) *worker.Worker {
	h, cfg, err := otelworker.Instrument(h, o.workerCfg, o.cfg)
	require.NoError(o, err)
	w, err := worker.New(o.client, h, cfg)
	require.NoError(o, err)
	return w
}

func (o *observed) runFor(w *worker.Worker, d time.Duration) {
	ctx, cancel := context.WithTimeout(o.Context(), d)
	defer cancel()
	assert.NoError(o, w.Run(ctx))
}

// value returns a counter or a gauge, or -1 if there is none of that name.
func (o *observed) value(name string) int64 {
	var collected metricdata.ResourceMetrics
	assert.NoError(o, o.reader.Collect(context.Background(), &collected))
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if sum, ok := m.Data.(metricdata.Sum[int64]); ok && m.Name == name {
			return sum.DataPoints[0].Value
		}
		if gauge, ok := m.Data.(metricdata.Gauge[int64]); ok && m.Name == name {
			return gauge.DataPoints[0].Value
		}
	}
	return -1
}

func TestTheBreakerAndHealthAreGauges(t *testing.T) {
	observe(t, func(o *observed) {
		var down atomic.Bool
		w := o.newWorker(func(context.Context, *worker.Message) error {
			if down.Load() {
				return errors.New("the database is down")
			}
			return nil
		})
		_, err := otelworker.ObserveHealth(w, "orders", o.cfg)
		require.NoError(o, err)
		var seen [][2]int64
		go func() {
			for _, next := range []bool{true, false, false} {
				time.Sleep(time.Minute)
				seen = append(seen, [2]int64{o.value("holdfast.breaker.open"), o.value("holdfast.worker.healthy")})
				down.Store(next)
				for range 50 {
					o.queue.Send("job")
				}
			}
		}()

		o.runFor(w, 4*time.Minute)

		synctest.Wait()
		assert.Equal(o, [][2]int64{{0, 1}, {1, 0}, {0, 1}}, seen)
	})
}

func TestAMovedJobsSpansHaveOneMessageID(t *testing.T) {
	observe(t, func(o *observed) {
		id := o.queue.Send("job")
		w := o.newWorker(func(ctx context.Context, m *worker.Message) error {
			if m.Checkpoint != nil {
				return nil
			}
			<-worker.Stopping(ctx)
			return worker.Checkpoint(ctx, []byte("half"))
		})

		o.runFor(w, time.Minute)
		o.runFor(w, time.Minute)

		spans := o.spans.Ended()
		require.Len(o, spans, 2)
		for _, span := range spans {
			assert.Contains(o, span.Attributes(), attribute.String("messaging.message.id", id))
		}
		assert.Contains(o, spans[1].Attributes(), attribute.Bool("holdfast.job.resumed", true))
		assert.EqualValues(o, 1, o.value("holdfast.job.moved"))
		assert.EqualValues(o, 1, o.value("holdfast.message.copies"))
	})
}

func TestABatchHasOneSpanWithALinkForEachMessage(t *testing.T) {
	for result, want := range map[error]codes.Code{nil: codes.Unset, worker.Discard(nil): codes.Error} {
		observe(t, func(o *observed) {
			o.queue.Send("untraced")
			o.queue.SendMessage(sqsemu.Message{Body: "traced", TraceHeader: "Root=1-67891233-abcdef012345678912345678;Parent=1122334455667788"})
			h, cfg, err := otelworker.InstrumentBatch(func(context.Context, []*worker.Message) error {
				return worker.BatchErrors{nil, result}
			}, o.workerCfg, o.cfg)
			require.NoError(o, err)
			w, err := worker.NewBatch(o.client, h, cfg, worker.BatchConfig{})
			require.NoError(o, err)

			o.runFor(w, time.Minute)

			spans := o.spans.Ended()
			require.Len(o, spans, 1)
			assert.Equal(o, want, spans[0].Status().Code)
			assert.Contains(o, spans[0].Attributes(), attribute.Int("messaging.batch.message_count", 2))
			require.Len(o, spans[0].Links(), 2)
			assert.Equal(o, "67891233abcdef012345678912345678", spans[0].Links()[1].SpanContext.TraceID().String())
			assert.EqualValues(o, 2, o.value("messaging.client.consumed.messages"))
		})
	}
}
