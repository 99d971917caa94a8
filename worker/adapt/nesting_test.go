package adapt_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/jobhook"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/workertest"
)

func TestAdaptersReturnADeferralAsItIs(t *testing.T) {
	later := worker.Defer(time.Minute)
	bodies := map[string]string{
		"JSON": anOrder, "SNS": inSNS(anOrder), "EventBridge": inEvent(anOrder), "S3": notification("k"), "s3payload": pointer,
	}
	for name, h := range adapters(t, func(bool) error { return later }) {
		assert.Same(t, later, h(t.Context(), &worker.Message{Body: bodies[name]}), name)
	}
}

func TestKeyPublishedToATopicReachesEveryInnerHandler(t *testing.T) {
	const key = `"MessageAttributes":{"holdfast-key":{"Type":"String","Value":"order-7"}},`
	var got *worker.Message
	keep := func(_ context.Context, m *worker.Message) error {
		got = m
		return nil
	}
	for text, h := range map[string]worker.Handler{
		anOrder:           adapt.SNS(keep),
		inEvent(anOrder):  adapt.EventBridge(keep),
		notification("k"): adapt.S3(func(ctx context.Context, _ adapt.S3Event) error { return keep(ctx, adapt.Message(ctx)) }),
	} {
		got = nil
		require.NoError(t, h(t.Context(), &worker.Message{Body: wrap(text, key)}))
		assert.Equal(t, "order-7", *got.Attributes["holdfast-key"].StringValue)
	}
}

func TestS3EventIsDeferredOnlyIfNoRecordFails(t *testing.T) {
	for second, want := range map[error]jobhook.Outcome{worker.Defer(time.Hour): jobhook.NoFailure, errRan: jobhook.Retried} {
		h := adapt.S3(func(_ context.Context, e adapt.S3Event) error {
			return map[string]error{"a": worker.Defer(time.Minute), "b": second}[e.Key]
		})
		var q workertest.Queue
		q.Send(notification("a", "b", "c"))
		require.NoError(t, q.Run(t.Context(), func(ctx context.Context, m *worker.Message) error {
			job, _ := jobhook.From(ctx)
			assert.Equal(t, want, job.Outcome(h(ctx, m)))
			return nil
		}, worker.Config{}))
	}
}
