package main

import (
	"cmp"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/attribute"
)

// letter is a message in a dead-letter queue. Its exported fields are what "dead list" prints.
type letter struct {
	ID     string    `json:"id"`   // the first message's, as in the workers' logs
	Sent   time.Time `json:"sent"` // likewise
	Reason string    `json:"reason"`
	Body   string    `json:"body"`
	Key    string    `json:"key,omitempty"`
	Group  string    `json:"group,omitempty"`

	sqsID, handle string
	sqsSent       time.Time
	sourceARN     string // of the queue that it came from, or "" if nothing says
	traceHeader   string
	attributes    attribute.Map
	record        attribute.Record // zero unless a worker of that queue wrote it for this message
}

func readLetter(m types.Message) *letter {
	system := func(name types.MessageSystemAttributeName) string { return m.Attributes[string(name)] }
	sent, _ := strconv.ParseInt(system(types.MessageSystemAttributeNameSentTimestamp), 10, 64) // SQS always gives it
	l := &letter{
		Body: aws.ToString(m.Body), Key: attribute.Text(m.MessageAttributes, attribute.Key), Group: system(types.MessageSystemAttributeNameMessageGroupId),
		sqsID: aws.ToString(m.MessageId), handle: aws.ToString(m.ReceiptHandle), sqsSent: time.UnixMilli(sent).UTC(),
		sourceARN:   system(types.MessageSystemAttributeNameDeadLetterQueueSourceArn),
		traceHeader: system(types.MessageSystemAttributeNameAWSTraceHeader), attributes: m.MessageAttributes,
	}
	l.ID, l.Sent = l.sqsID, l.sqsSent
	// SQS knows the source only of a message that it moved itself.
	if r := attribute.ReadRecord(l.attributes); r.Describes(l.Body) && r.Queue == cmp.Or(l.sourceARN, r.Queue) {
		l.record, l.sourceARN, l.ID, l.Sent = r, r.Queue, r.FirstID, time.UnixMilli(r.FirstSent).UTC()
	}
	l.Reason = cmp.Or(attribute.Text(l.attributes, attribute.Reason), l.record.LastError)
	return l
}

// matches reports whether the reason or the body has text, in any letter case.
func (l *letter) matches(text string) bool {
	text = strings.ToLower(text)
	return text == "" || strings.Contains(strings.ToLower(l.Reason), text) || strings.Contains(strings.ToLower(l.Body), text)
}

// redriven returns the message that takes l's place in q's source: the same job, without its reason, and with all its retries again.
func (l *letter) redriven(q *deadQueue) *sqs.SendMessageInput {
	in := &sqs.SendMessageInput{QueueUrl: &q.source.URL, MessageBody: &l.Body, MessageAttributes: maps.Clone(l.attributes)}
	delete(in.MessageAttributes, attribute.Reason)
	if l.record.Version != 0 {
		in.MessageAttributes[attribute.Copy] = l.record.Afresh(time.Now()).Value()
	}
	if l.Group != "" {
		in.MessageGroupId = &l.Group
	}
	if q.source.FIFO() {
		in.MessageDeduplicationId = &l.sqsID // so SQS drops a repeat within five minutes
	}
	if l.traceHeader != "" {
		in.MessageSystemAttributes = map[string]types.MessageSystemAttributeValue{
			string(types.MessageSystemAttributeNameForSendsAWSTraceHeader): {DataType: new("String"), StringValue: &l.traceHeader},
		}
	}
	return in
}
