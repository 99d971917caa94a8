package adapt_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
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
