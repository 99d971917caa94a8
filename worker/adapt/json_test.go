package adapt_test

import (
	"context"
	"encoding/json"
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
		`hello`:            "not JSON for adapt_test.order: at byte 1",
		`{'id': 1}`:        "at byte 2",
		`{"id":1`:          "unexpected end",
		`{"id":1}{"id":2}`: "after top-level value",
		`{"id":"1"}`:       "order.ID of type int64",
		`"{\"id\":1}"`:     "cannot unmarshal string",
		` null `:           "the body is null",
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

func TestTypesThatAreMeantForAnEnvelopeAreGivenIt(t *testing.T) {
	type withDetail struct{ Detail order }
	type cycle struct {
		*cycle //nolint:unused // only reflection reaches it
		ID     int
	}
	for _, text := range []string{wrap(anOrder, ""), event("shop", "Order", anOrder), notification("a"), s3TestEvent} {
		for i, takes := range []func(string) bool{
			calls[map[string]any], calls[any], calls[json.RawMessage], calls[decodesItself], calls[*decodesItself], calls[struct{}],
			calls[withDetail], calls[**withDetail], calls[struct{ withDetail }], calls[struct{ Message string }],
			calls[struct{ TopicARN string }], calls[struct{ Records []any }],
			calls[struct {
				Kind string `json:"detail-type,omitempty"`
			}],
		} {
			assert.True(t, takes(text), "type %d: %s", i, text)
		}
		for i, takes := range []func(string) bool{
			calls[parcel], calls[*parcel], calls[struct{ parcel }], calls[struct{ ID, Source, Type, Bucket string }], calls[cycle],
			calls[struct{ Event withDetail }],
			calls[struct {
				Weight  int
				Detail  string `json:"-"`
				Message string `json:"text"`
				records []any
			}],
		} {
			assert.False(t, takes(text), "type %d: %s", i, text)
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
		`{"weight":0}`, `{}`, `{"Message":"tick"}`,
	} {
		assert.True(t, calls[parcel](text), text)
	}
	assert.True(t, calls[struct{ S3BucketName, S3Key string }](`{"S3Key":"k","S3BucketName":"b"}`))
}
