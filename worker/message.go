package worker

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

// Message is one delivery of an SQS message. Changing it changes nothing in SQS.
type Message struct {
	// ID and SentAt stay those of the first message when a job moves as a copy.
	ID, Body string
	// GroupID orders messages on a FIFO queue, and only names a tenant on a standard one.
	GroupID    string
	Attributes map[string]types.MessageAttributeValue
	// ReceiveCount is 1 on the first delivery, and on a copy's. It also counts deliveries that ran no handler.
	ReceiveCount int
	SentAt       time.Time
	// Raw is the message as the SDK gave it, with every system attribute.
	Raw types.Message

	// Checkpoint is what an interrupted run of this job last gave to [Checkpoint], or nil.
	Checkpoint []byte
	// LastAttempt is true if a failure now sends the message to the dead-letter queue.
	LastAttempt bool
}

// newMessage returns the handler's view of raw, and its record if it is a copy.
func newMessage(raw types.Message, isQueue func(arn string) bool) (*Message, copyRecord) {
	m := &Message{
		ID: aws.ToString(raw.MessageId), Body: aws.ToString(raw.Body), GroupID: raw.Attributes["MessageGroupId"],
		Attributes: raw.MessageAttributes, ReceiveCount: receiveCount(raw), Raw: raw,
	}
	if ms, err := strconv.ParseInt(raw.Attributes["SentTimestamp"], 10, 64); err == nil {
		m.SentAt = time.UnixMilli(ms)
	}
	attribute, ok := raw.MessageAttributes[copyAttribute]
	if !ok {
		return m, copyRecord{}
	}
	record := parseCopyRecord(attribute)
	if record.Version != 0 { // any other attribute of that name is the user's own
		m.Attributes = maps.Clone(m.Attributes)
		delete(m.Attributes, copyAttribute)
	}
	if !record.describes(m.Body, isQueue) {
		return m, copyRecord{}
	}
	m.ID, m.SentAt, m.Checkpoint = record.FirstID, time.UnixMilli(record.FirstSent), slices.Clone(record.Checkpoint)
	return m, record
}

// receiveCount is 1 where a user's own Client leaves the count out.
func receiveCount(raw types.Message) int {
	n, _ := strconv.Atoi(raw.Attributes["ApproximateReceiveCount"])
	return max(n, 1)
}

// cloneRaw returns a message that shares nothing which a handler could change, and a copy would carry.
func cloneRaw(raw types.Message) types.Message {
	raw.MessageId, raw.Body = clonePointer(raw.MessageId), clonePointer(raw.Body)
	raw.Attributes, raw.MessageAttributes = maps.Clone(raw.Attributes), maps.Clone(raw.MessageAttributes)
	for name, a := range raw.MessageAttributes {
		raw.MessageAttributes[name] = types.MessageAttributeValue{
			DataType: clonePointer(a.DataType), StringValue: clonePointer(a.StringValue), BinaryValue: slices.Clone(a.BinaryValue),
		}
	}
	return raw
}

func clonePointer(s *string) *string {
	if s == nil {
		return nil
	}
	return new(*s)
}
