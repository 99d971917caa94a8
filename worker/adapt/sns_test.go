package adapt_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/workertest"
)

const snsHead = `{
  "Type" : "Notification",
  "MessageId" : "5f1c0a52-7c1e-5b7e-9d55-0c2a4e6b8d10",
  "TopicArn" : "arn:aws:sns:us-east-1:123456789012:orders",
  "Timestamp" : "2026-03-01T10:00:00.000Z",
`

// wrap returns the notification in which SNS delivers message. more is empty, or further members.
func wrap(message, more string) string {
	return snsHead + more + `  "Message" : ` + quote(message) + "\n}"
}

func quote(s string) string {
	quoted, _ := json.Marshal(s) // a string cannot fail
	return string(quoted)
}

func TestHandlerSeesTheSameMessageDirectRawAndWrapped(t *testing.T) {
	const payload, trace = "{\"note\": \"größe \\\"1\\\"\"}\r\n", "Root=1-67891233-abcdef012345678912345678"
	published := attributes{
		"tenant": text("a\nb"), "blob": binary(0, 255),
		"size": {DataType: aws.String("Number"), StringValue: aws.String("1.50")},
		"tags": {DataType: aws.String("String.Array"), StringValue: aws.String(`["x",1]`)},
	}
	envelope := wrap(payload, `"MessageAttributes" : {
		"tenant" : {"Type":"String","Value":"a\nb"}, "blob" : {"Type":"Binary","Value":"AP8="},
		"size" : {"Type":"Number","Value":"1.50"}, "tags" : {"Type":"String.Array","Value":"[\"x\",1]"}},`)

	for name, m := range map[string]workertest.Message{
		"direct or raw":     {Body: payload, Attributes: published, TraceHeader: trace}, // raw delivery adds nothing
		"wrapped":           {Body: envelope, TraceHeader: trace},
		"wrapped by hand":   {Body: strings.Replace(envelope, "Notification", " NOTIFICATION ", 1), TraceHeader: trace},
		"wrapped with CRLF": {Body: strings.ReplaceAll(envelope, "\n", "\r\n"), TraceHeader: trace},
	} {
		t.Run(name, func(t *testing.T) {
			var seen []*worker.Message
			requireDone(t, adapt.SNS(collect(&seen)), m)
			assert.Equal(t, payload, seen[0].Body) //nolint:testifylint // byte for byte, and not only as JSON
			assert.Equal(t, published, seen[0].Attributes)
			assert.Equal(t, trace, seen[0].Raw.Attributes["AWSTraceHeader"])
			assert.Equal(t, m.Body, *seen[0].Raw.Body)
		})
	}
}

func TestLookAlikesOfAnEnvelopeAreLeftAlone(t *testing.T) {
	for _, text := range []string{
		`{"Message":"hello"}`,
		`{"Type":"Notification","Message":"hello"}`,
		`{"Type":"Notification","Message":"hello","MessageId":"1","Timestamp":"now","TopicArn":"orders"}`,
		strings.ToLower(wrap("hello", "")),
		strings.Replace(snsHead, "Notification", "Audit", 1) + `"Subscribers": 2}`,
		"[" + wrap("hello", "") + "]",
		"Message", "null",
	} {
		var seen []*worker.Message
		requireDone(t, adapt.SNS(collect(&seen)), body(text))
		assert.Equal(t, text, seen[0].Body)
	}
}

func TestBrokenEnvelopeIsDeadLetteredWithItsCause(t *testing.T) {
	for cause, text := range map[string]string{
		"no text in Message":        snsHead + `"Message": {"id": 1}}`,
		"another Type":              strings.Replace(wrap("x", ""), "Notification", "Audit", 1),
		"want Notification":         strings.Replace(wrap("x", ""), `"Type" : "Notification",`, "", 1),
		"MessageAttributes do not":  wrap("x", `"MessageAttributes": [],`),
		`binary attribute "a\nb"`:   wrap("x", `"MessageAttributes": {"a\nb": {"Type":"Binary","Value":"%"}},`),
		"SubscribeURL confirms the": strings.Replace(wrap("x", ""), "Notification", "SubscriptionConfirmation", 1),
	} {
		var seen []*worker.Message
		requireKept(t, adapt.SNS(collect(&seen)), body(text), cause)
		assert.Empty(t, seen)
	}
}

func TestSNSTakesTheLargestBody(t *testing.T) {
	whole, padding := largest(snsHead+`"Message":"`, `"}`)
	var seen []*worker.Message
	requireDone(t, adapt.SNS(collect(&seen)), body(whole))
	assert.Len(t, seen[0].Body, len(padding))
}

func FuzzSNS(f *testing.F) {
	for _, seed := range []string{`{"Message":"x"}`, "\uFEFF{", wrap("x", `"MessageAttributes":{"a":{"Type":"Binary","Value":"AA=="}},`)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var seen []*worker.Message
		h, m := adapt.SNS(collect(&seen)), &worker.Message{Body: text}
		err := h(context.Background(), m)
		require.NotEqual(t, err == nil, len(seen) == 0, "a message is passed on or fails, and never both or neither")
		require.Equal(t, &worker.Message{Body: text}, m, "the worker's own message is unchanged")

		if text != "" && utf8.ValidString(text) {
			require.NoError(t, h(context.Background(), &worker.Message{Body: wrap(text, "")}))
			require.Equal(t, text, seen[len(seen)-1].Body, "exactly one envelope comes off")
		}
	})
}
