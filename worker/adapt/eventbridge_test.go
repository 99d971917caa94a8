package adapt_test

import (
	"context"
	"encoding/json"
	"mime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
)

func TestHandlerIsToldOfEachEnvelopeThatCameOff(t *testing.T) {
	var sns adapt.SNSEnvelope
	var bridge adapt.EventBridgeEnvelope
	var fromSNS, fromBridge bool
	look := func(ctx context.Context, _ *worker.Message) error {
		sns, fromSNS = adapt.FromSNS(ctx)
		bridge, fromBridge = adapt.FromEventBridge(ctx)
		return nil
	}
	ten := time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC)

	requireDone(t, adapt.EventBridge(look), body(wrap(event("shop", "Order", anOrder), `"Subject":"größe",`)))
	assert.True(t, fromSNS && fromBridge)
	assert.Equal(t, adapt.SNSEnvelope{
		TopicARN: "arn:aws:sns:us-east-1:123456789012:orders", Subject: "größe", MessageID: "5f1c0a52-7c1e-5b7e-9d55-0c2a4e6b8d10", Time: ten,
	}, sns)
	assert.Equal(t, adapt.EventBridgeEnvelope{ID: "17793124", Source: "shop", DetailType: "Order", Account: "123456789012", Region: "eu-west-1", Time: ten}, bridge)

	requireDone(t, adapt.S3(func(ctx context.Context, _ adapt.S3Event) error { return look(ctx, nil) }), body(bridged("Object Created", "k", "")))
	assert.False(t, fromSNS)
	assert.Equal(t, "Object Created", bridge.DetailType)

	requireDone(t, adapt.SNS(look), body(anOrder))
	assert.False(t, fromSNS || fromBridge)
}

func TestEnvelopesFactsStayDataInHeaders(t *testing.T) {
	bothWays(t, func(t *testing.T, mount mount) {
		var got spy
		h := adapt.EventBridge(mount(got.serve, adapt.HTTPConfig{}))
		requireDone(t, h, body(wrap(event(strings.Repeat("注", 50_000), "a\x00b", anOrder), `"Subject":`+quote(awkward["lines"])+`,`)))

		for name, want := range map[string]string{
			"Sns-Topic-Arn": "arn:aws:sns:us-east-1:123456789012:orders", "Sns-Subject": awkward["lines"],
			"Event-Id": "17793124", "Event-Source": strings.Repeat("注", 341), "Event-Detail-Type": "ab",
		} {
			decoded, err := new(mime.WordDecoder).DecodeHeader(got.Header.Get("X-Holdfast-" + name))
			require.NoError(t, err)
			assert.Equal(t, want, decoded)
		}
		assert.Empty(t, got.Header.Get("X-Extra"))
	})
}

func TestScheduledEventNeedsATypeThatExpectsNothing(t *testing.T) {
	for _, detail := range []string{`{}`, `"{}"`} {
		tick := body(event("aws.events", "Scheduled Event", detail))
		requireDone(t, adapt.EventBridge(adapt.JSON(collect(new([]struct{})))), tick)
		requireKept(t, adapt.EventBridge(adapt.JSON(collect(new([]parcel)))), tick, "no adapt_test.parcel: the EventBridge event's detail sets no field")
	}
	requireDone(t, adapt.EventBridge(adapt.JSON(collect(new([]parcel)))), body(event("shop", "Order", `{"WEIGHT":0}`)))
}

func FuzzEventBridge(f *testing.F) {
	for _, seed := range []string{anOrder, event("shop", "Order", anOrder), wrap(event("a", "b", `"{}"`), ""), `{"detail-type":1,"detail":null}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var seen []*worker.Message
		h, m := adapt.EventBridge(collect(&seen)), &worker.Message{Body: text}
		if h(context.Background(), m) == nil {
			require.Len(t, seen, 1)
			require.NotEmpty(t, seen[0].Body)
		} else {
			require.Empty(t, seen)
		}
		require.Equal(t, &worker.Message{Body: text}, m, "the worker's own message is unchanged")

		if whole := event("shop", "Order", text); strings.HasPrefix(text, "{") && json.Valid([]byte(text)) && json.Valid([]byte(whole)) {
			require.NoError(t, h(context.Background(), &worker.Message{Body: whole}))
			require.Equal(t, strings.TrimSpace(text), seen[len(seen)-1].Body, "the detail is passed on byte for byte")
			require.False(t, calls[parcel](whole), "no event passes for a job")
		}
	})
}
