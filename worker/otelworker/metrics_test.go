package otelworker_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/otelworker"
	"github.com/holdfast/holdfast/worker/workertest"
)

// measure instruments h. read returns each series as "name" or "name outcome", with its value.
func measure(t *testing.T, h worker.Handler, cfg worker.Config) (_ worker.Handler, _ worker.Config, read func() map[string]string) {
	reader := sdkmetric.NewManualReader()
	cfg.Queue = "arn:aws:sqs:us-east-1:123456789012:orders"
	h, cfg, err := otelworker.Instrument(h, cfg, otelworker.Config{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
	require.NoError(t, err)

	label := func(name string, attrs attribute.Set) string {
		queue, _ := attrs.Value("messaging.destination.name")
		assert.Equal(t, "orders", queue.AsString(), name)
		outcome, _ := attrs.Value("holdfast.job.outcome")
		failure, _ := attrs.Value("error.type")
		return strings.TrimSpace(name + " " + outcome.AsString() + failure.AsString())
	}
	return h, cfg, func() map[string]string {
		var collected metricdata.ResourceMetrics
		assert.NoError(t, reader.Collect(context.Background(), &collected))
		series := map[string]string{}
		for _, m := range collected.ScopeMetrics[0].Metrics {
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					series[label(m.Name, p.Attributes)] = fmt.Sprint(p.Value)
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					series[label(m.Name, p.Attributes)] = fmt.Sprintf("%d in %.0f%s", p.Count, p.Sum, m.Unit)
				}
			}
		}
		return series
	}
}

// slowProtector takes 2 s to protect, and says that it did so only by best effort.
type slowProtector struct{}

func (slowProtector) Ready(context.Context) error { return nil }
func (slowProtector) Unprotected() error          { return errors.New("the agent is down") }

func (slowProtector) Acquire(context.Context, time.Time) (func(), error) {
	time.Sleep(2 * time.Second)
	return func() {}, nil
}

func TestMetricsCoverWaitDurationOutcomeLeasesAndProtection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := workertest.Queue{MaxReceives: 1}
		var events atomic.Int32
		h, cfg, read := measure(t, func(ctx context.Context, m *worker.Message) error {
			time.Sleep(10 * time.Minute)
			if m.Body == "lose" {
				q.LoseLease(m.ID)
			}
			return map[string]error{"junk": worker.Discard(nil), "lose": ctx.Err()}[m.Body]
		}, worker.Config{Concurrency: 4, Protector: slowProtector{}, OnEvent: func(worker.Event) { events.Add(1) }})
		for _, body := range []string{"good", "good", "junk", "lose"} {
			q.Send(body)
		}
		time.Sleep(time.Minute)
		time.AfterFunc(time.Minute, func() { assert.Equal(t, "4", read()["holdfast.job.active"]) })
		require.NoError(t, q.Run(t.Context(), h, cfg))

		assert.Equal(t, map[string]string{
			"messaging.client.consumed.messages":    "4",
			"messaging.process.duration":            "2 in 1200s",
			"messaging.process.duration lease_lost": "1 in 600s",
			"messaging.process.duration failed":     "1 in 600s",
			"holdfast.job.wait":                     "4 in 248s",
			"holdfast.job.active":                   "0",
			"holdfast.job.finished succeeded":       "2",
			"holdfast.job.finished discarded":       "1",
			"holdfast.job.finished failed":          "1",
			"holdfast.job.unprotected":              "4",
			"holdfast.message.dead_lettered":        "1",
			"holdfast.lease.lost":                   "1",
			"holdfast.protection.wait":              "4 in 8s",
		}, read())
		assert.Positive(t, events.Load(), "the user's own OnEvent is still called")
	})
}

func TestMetricsCountFaultsAndIgnoreUnknownEvents(t *testing.T) {
	_, cfg, read := measure(t, succeed, worker.Config{})
	for _, kind := range []worker.EventKind{
		worker.EventPollFailed, worker.EventRenewFailed, worker.EventSettleFailed, worker.EventProtectFailed, worker.EventAbandoned, worker.EventDeferred, "a later kind",
	} {
		cfg.OnEvent(worker.Event{Kind: kind, Duration: time.Minute})
	}
	assert.Equal(t, map[string]string{
		"holdfast.sqs.failures poll_failed":       "1",
		"holdfast.sqs.failures renew_failed":      "1",
		"holdfast.sqs.failures settle_failed":     "1",
		"holdfast.protection.wait protect_failed": "1 in 60s",
		"holdfast.job.finished abandoned":         "1",
		"holdfast.job.finished deferred":          "1",
	}, read())
}
