package worker

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/require"
)

// An attribute is either ignored whole, or believed and written back with the same meaning.
func FuzzCopyAttribute(f *testing.F) {
	const queue, body = "arn:aws:sqs:us-east-1:123456789012:jobs", "render"
	for _, checkpoint := range [][]byte{nil, {}, {0, 255}} {
		f.Add(*copyRecord{copyVersion, queue, hashBody(body), "first", 1, 2, checkpoint}.attribute().StringValue)
	}
	f.Add(`{"version":1e99,"checkpoint":[1,2]}`)
	f.Add("")

	f.Fuzz(func(t *testing.T, text string) {
		read := func(a types.MessageAttributeValue) (*Message, copyRecord) {
			raw := types.Message{MessageId: new("own"), Body: new(body), MessageAttributes: map[string]types.MessageAttributeValue{copyAttribute: a}}
			return newMessage(raw, func(arn string) bool { return arn == queue })
		}
		m, record := read(stringAttribute(text))
		require.Equal(t, body, m.Body)
		require.Equal(t, text, *m.Raw.MessageAttributes[copyAttribute].StringValue)
		if record.Version == 0 {
			require.Zero(t, record)
			require.Equal(t, "own", m.ID)
			require.Nil(t, m.Checkpoint)
			return
		}
		require.NotEmpty(t, m.ID)
		require.Empty(t, m.Attributes)
		require.LessOrEqual(t, len(m.Checkpoint), maxCheckpoint)
		_, again := read(record.attribute())
		require.Equal(t, record, again)
	})
}
