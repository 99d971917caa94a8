package adapt_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
)

type order struct {
	ID   int64
	Note string
}

// collect returns a typed handler that appends what it is given to seen.
func collect[T any](seen *[]T) func(context.Context, T) error {
	return func(_ context.Context, v T) error {
		*seen = append(*seen, v)
		return nil
	}
}

func TestJSONBodiesAsPeopleSendThemDecodeAlike(t *testing.T) {
	for name, text := range map[string]string{
		"compact":         `{"id":9007199254740993,"note":"größe/注文 🙂"}`,
		"indented":        "{\n\t\"id\": 9007199254740993,\n\t\"note\": \"größe/注文 🙂\"\n}\n",
		"CRLF":            "{\r\n  \"id\": 9007199254740993,\r\n  \"note\": \"größe/注文 🙂\"\r\n}\r\n",
		"escapes":         `{"\u0069d":9007199254740993,"note":"gr\u00f6\u00DFe\/\u6ce8\u6587 \ud83d\ude42"}`,
		"byte-order mark": "\uFEFF" + `{"id":9007199254740993,"note":"größe/注文 🙂"}`,
		"other keys":      ` {"Note":"größe/注文 🙂","extra":[1],"ID":9007199254740993} `,
	} {
		t.Run(name, func(t *testing.T) {
			var seen []order
			requireDone(t, adapt.JSON(collect(&seen)), body(text))
			assert.Equal(t, []order{{9007199254740993, "größe/注文 🙂"}}, seen)
		})
	}
}

func TestBodyThatDoesNotDecodeIsDeadLetteredWithItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		`hello`:                "no adapt_test.order: it is not valid JSON at byte 1 of 5",
		`{'id': 1}`:            "at byte 2",
		`{"id":1`:              "at byte 7 of 7",
		`{"id":1}{"id":2}`:     "at byte 9",
		`{"id":"1"}`:           "the field ID has a JSON string that does not fit int64",
		`"{\"id\":1}"`:         "it has a JSON string that does not fit adapt_test.order",
		` null `:               "it is null",
		`{"payload":{"id":7}}`: "it sets none of the fields ID, Note",
		`{"S3Payload":{"Id":"1","Bucket":"b","Key":"k"}}`: "it sets none of the fields ID, Note",
		`H4sIAAAAAAAAA6tWykxRsjKvBQA=`:                    "it is compressed with gzip",
	} {
		var seen []order
		requireKept(t, adapt.JSON(collect(&seen)), body(text), cause)
		assert.Empty(t, seen)
	}
}

func TestJSONTakesTheLargestBodyAndOffersItsMessage(t *testing.T) {
	whole, padding := largest(`{"note":"`, `"}`)
	var got *order
	var m *worker.Message
	requireDone(t, adapt.JSON(func(ctx context.Context, o *order) error {
		got, m = o, adapt.Message(ctx)
		return nil
	}), body(whole))
	assert.Len(t, got.Note, len(padding))
	assert.Equal(t, 1, m.ReceiveCount)
	assert.Nil(t, adapt.Message(t.Context()))
}

// decodesItself has no field that an envelope would set.
type decodesItself struct{ Text string }

func (d *decodesItself) UnmarshalJSON(text []byte) error {
	d.Text = string(text)
	return nil
}

// calls reports whether JSON of a T calls its handler for text.
func calls[T any](text string) bool {
	var seen []T
	err := adapt.JSON(collect(&seen))(context.Background(), &worker.Message{Body: text})
	return err == nil && len(seen) == 1
}

func TestBodyThatWouldSetNothingIsRefusedAtAnyDepth(t *testing.T) {
	type tree struct {
		*tree    //nolint:unused // only reflection reaches it
		Parcel   parcel
		Children []tree
	}
	for text, want := range map[string]bool{
		`{}`: true, `{"parcel":{}}`: true, `{"children":[]}`: true, `{"children":null}`: true, `{"parcel":null}`: true,
		`{"parcel":{"new":1},"children":[{"parcel":{"weight":0}}]}`: true,

		`{"new":1}`: false, `{"parcel":{"new":1}}`: false, `{"children":[{},{"new":1}]}`: false,
	} {
		assert.Equal(t, want, calls[tree](text), text)
	}
	for text, want := range map[string]bool{
		`[]`: true, `null`: true, `[{"weight":7},{}]`: true, `[{"weight":7},{"payload":{"weight":7}}]`: false, `[null]`: false,
	} {
		assert.Equal(t, want, calls[[]parcel](text), text)
	}
	assert.True(t, calls[[]*parcel](`[null]`))
	assert.False(t, calls[[][2]*parcel](`[[{"payload":7}]]`))
	assert.False(t, calls[map[string]int](`null`))
}

func TestEnvelopePassesOnlyIntoATypeThatIsMeantForIt(t *testing.T) {
	type withDetail struct{ Detail order }
	envelopes := map[string]string{"SNS": wrap(anOrder, ""), "EventBridge": event("shop", "Order", anOrder), "S3": notification("a")}
	const every = "SNS EventBridge S3"
	for i, c := range []struct {
		calls func(string) bool
		takes string
	}{
		{calls[map[string]any], every},
		{calls[any], every},
		{calls[json.RawMessage], every},
		{calls[decodesItself], every},
		{calls[*decodesItself], every},
		{calls[struct{}], every},
		{calls[withDetail], "EventBridge"},
		{calls[**withDetail], "EventBridge"},
		{calls[struct{ withDetail }], "EventBridge"},
		{calls[struct {
			Kind   string `json:"detail-type,omitempty"`
			Replay string `json:"replay-name"`
			Weight int    `json:"-"`
		}], "EventBridge"},
		{calls[struct{ Message, TopicARN, Subject, SequenceNumber string }], "SNS"},
		{calls[struct{ Records []any }], "S3"},
		{calls[struct {
			Records []any
			Event   string
		}], "S3"},
		{calls[parcel], ""},
		{calls[struct{ Message, Recipient string }], ""},
		{calls[struct {
			withDetail
			Weight int
		}], ""},
		{calls[struct {
			Records []any
			Weight  int
		}], ""},
		{calls[struct{ Records []parcel }], ""},
		{calls[struct{ ID, Source, Type, Bucket string }], ""},
	} {
		for name, text := range envelopes {
			assert.Equal(t, strings.Contains(c.takes, name), c.calls(text), "type %d, %s", i, name)
		}
	}
}

func TestJobsThatResembleAnEnvelopeStillRun(t *testing.T) {
	for _, text := range []string{
		`{"weight":7,"type":"notification","messageId":"1","timestamp":"now","message":"hello"}`,
		`{"weight":7,"TopicArn":"arn:aws:sns:us-east-1:123456789012:orders","Message":"publish this"}`,
		`{"weight":7,"version":1,"source":"web","detail":"fragile"}`,
		`{"weight":7,"Records":[{"id":1}]}`,
		`{"weight":7,"s3BucketName":"b","s3Key":"k"}`,
		`{"weight":7,"original":` + wrap("x", "") + `}`,
		`{"weight":7,"original":` + event("shop", "Order", anOrder) + `}`,
		`{"weight":0}`, `{}`,
	} {
		assert.True(t, calls[parcel](text), text)
	}
	fetched := &worker.Message{Body: `{"id":7}`, Attributes: attributes{"ExtendedPayloadSize": text("8")}}
	assert.NoError(t, adapt.JSON(collect(new([]order)))(t.Context(), fetched))
	assert.True(t, calls[struct{ S3BucketName, S3Key string }](`{"S3Key":"k","S3BucketName":"b"}`))
}
