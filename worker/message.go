package worker

import (
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/worker/internal/settle"
)

// Message is an SQS message, as one call of the handler sees it. Changing it changes nothing in SQS.
type Message struct {
	// ID and SentAt stay those of the first message when a copy takes its place.
	ID, Body string
	// GroupID orders messages on a FIFO queue, and only names a tenant on a standard one.
	GroupID    string
	Attributes map[string]types.MessageAttributeValue
	// ReceiveCount is 1 at first, and grows with each retry, parked or not. [Defer] and moves
	// add nothing to it, but a receive that ran no handler may. Raw has SQS's own count.
	ReceiveCount int
	SentAt       time.Time
	// Raw is the message as the SDK gave it, with every system attribute. For a copy, those and the id are the copy's.
	Raw types.Message

	// Checkpoint is what an earlier run of this job last gave to [Checkpoint], or nil.
	Checkpoint []byte
	// LastAttempt is true if a failure now sends the message to the dead-letter queue.
	LastAttempt bool
}

func newMessage(m *settle.Message) *Message {
	raw, attributes := m.View()
	return &Message{
		ID: m.ID, Body: m.Body, GroupID: m.GroupID, Attributes: attributes, ReceiveCount: m.ReceiveCount(),
		SentAt: m.SentAt, Raw: raw, Checkpoint: slices.Clone(m.Checkpoint), LastAttempt: m.LastAttempt,
	}
}
