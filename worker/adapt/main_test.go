package adapt_test

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/workertest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type attributes = map[string]types.MessageAttributeValue

func text(value string) types.MessageAttributeValue {
	return types.MessageAttributeValue{DataType: aws.String("String"), StringValue: &value}
}

func binary(value ...byte) types.MessageAttributeValue {
	return types.MessageAttributeValue{DataType: aws.String("Binary"), BinaryValue: value}
}

// awkward holds attribute values that a header, a variable or a shell might take for more than data.
var awkward = map[string]string{
	"lines":  "one\r\nX-Extra: two\nthree",
	"quotes": `it's "quoted" \n`,
	"shell":  "$(echo a) `echo b`; $HOME | *",
	"spaces": "  padded\t",
	"script": "größe 注文 🙂",
	"word":   "=?utf-8?q?not_decoded?=",
}

// deliver gives one message a single receive, and returns how that went.
func deliver(t *testing.T, h worker.Handler, m workertest.Message) (workertest.State, workertest.Attempt) {
	t.Helper()
	q := workertest.Queue{MaxReceives: 1}
	id := q.SendMessage(m)
	require.NoError(t, q.Run(t.Context(), h, worker.Config{}))
	fate := q.Fate(id)
	require.Len(t, fate.Attempts, 1)
	return fate.State, fate.Attempts[0]
}

func requireDone(t *testing.T, h worker.Handler, m workertest.Message) {
	t.Helper()
	state, attempt := deliver(t, h, m)
	require.NoError(t, attempt.Err)
	require.Equal(t, workertest.Deleted, state)
}

func requireKept(t *testing.T, h worker.Handler, m workertest.Message, cause string) workertest.Attempt {
	t.Helper()
	state, attempt := deliver(t, h, m)
	require.ErrorContains(t, attempt.Err, cause)
	require.Equal(t, workertest.DeadLettered, state)
	return attempt
}

func body(s string) workertest.Message { return workertest.Message{Body: s} }

// largest pads the text between prefix and suffix to SQS's limit.
func largest(prefix, suffix string) (whole, padding string) {
	padding = strings.Repeat("x", sqsemu.MaxBody-len(prefix)-len(suffix))
	return prefix + padding + suffix, padding
}

// parcel is an ordinary job, which shares no field with an envelope.
type parcel struct{ Weight int }

const anOrder = `{"id":7,"weight":7}`

// event returns what EventBridge sends to a queue.
func event(source, detailType, detail string) string {
	return `{"version":"0","id":"17793124","detail-type":` + quote(detailType) + `,"source":` + quote(source) +
		`,"account":"123456789012","time":"2026-03-01T10:00:00Z","region":"eu-west-1","resources":[],"detail":` + detail + `}`
}

// marker stands for a secret, which no error may repeat. It is a number, so that it fits wherever JSON or a URL has room.
const marker = "4929173355"
