package sqsemu

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/emulator"
)

const (
	maxBatch = 10
	maxWait  = 20 * time.Second
)

// poll is one receive. Like SQS, the queue does not notice its caller leaving:
// a poll takes messages until its wait is over.
type poll struct {
	in         *sqs.ReceiveMessageInput
	caller     string
	start, end time.Time
	reply      chan []types.Message
}

func (s *Service) receiveMessage(ctx context.Context, in *sqs.ReceiveMessageInput) (*sqs.ReceiveMessageOutput, error) {
	q, err := s.find(in.QueueUrl)
	if err != nil {
		return nil, err
	}
	wait, visibility := cmp.Or(seconds(in.WaitTimeSeconds), q.cfg.Wait), seconds(in.VisibilityTimeout)
	switch {
	case in.MaxNumberOfMessages < 0 || in.MaxNumberOfMessages > maxBatch:
		return nil, invalid("Value %d for parameter MaxNumberOfMessages is invalid.", in.MaxNumberOfMessages)
	case wait < 0 || wait > maxWait:
		return nil, invalid("Value %d for parameter WaitTimeSeconds is invalid.", in.WaitTimeSeconds)
	case visibility < 0 || visibility > maxHidden:
		return nil, invalid("Value %d for parameter VisibilityTimeout is invalid.", in.VisibilityTimeout)
	}
	now := time.Now()
	p := &poll{in: in, caller: emulator.Caller(ctx), start: now, end: now.Add(wait), reply: make(chan []types.Message, 1)}
	if messages := q.takeOrWait(p); len(messages) > 0 || wait == 0 {
		return &sqs.ReceiveMessageOutput{Messages: messages}, nil
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case messages := <-p.reply:
		return &sqs.ReceiveMessageOutput{Messages: messages}, nil
	case <-timer.C:
		q.withdraw(p)
		return &sqs.ReceiveMessageOutput{Messages: <-p.reply}, nil
	}
}

func (q *Queue) takeOrWait(p *poll) []types.Message {
	q.mu.Lock()
	defer q.mu.Unlock()
	messages := q.take(p)
	if len(messages) == 0 && p.end.After(p.start) {
		q.polls = append(q.polls, p)
	}
	return messages
}

// withdraw gives p an empty reply, unless it has one already.
func (q *Queue) withdraw(p *poll) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if at := slices.Index(q.polls, p); at >= 0 {
		q.polls = slices.Delete(q.polls, at, at+1)
		p.reply <- nil
	}
}

// answerPolls hands what can be delivered to the polls that are waiting.
func (q *Queue) answerPolls() {
	for len(q.polls) > 0 {
		p := q.polls[0]
		var messages []types.Message
		if time.Now().Before(p.end) {
			if messages = q.take(p); len(messages) == 0 {
				return
			}
		}
		q.polls = q.polls[1:]
		p.reply <- messages
	}
}

func (q *Queue) take(p *poll) (messages []types.Message) {
	var previous *message
	for len(messages) < int(max(p.in.MaxNumberOfMessages, 1)) {
		m := q.backlog.next(previous)
		if m == nil {
			break
		}
		if q.cfg.MaxReceives > 0 && len(m.fate.Receives) >= q.cfg.MaxReceives {
			q.redrive(m)
			continue
		}
		m.fate.Receives = append(m.fate.Receives, Receive{time.Now(), p.caller})
		m.requested = p.start
		q.hide(m, InFlight, cmp.Or(seconds(p.in.VisibilityTimeout), q.cfg.Visibility))
		messages, previous = append(messages, q.render(m, p.in)), m
	}
	return messages
}

func (q *Queue) redrive(m *message) {
	q.move(m, DeadLettered)
	if dead := q.cfg.DeadLetters; dead != nil {
		dead.mu.Lock()
		defer dead.mu.Unlock()
		moved := m.Message
		moved.Delay, moved.sourceARN = 0, q.ARN
		dead.add(moved, Fate{ID: m.fate.ID, SentAt: m.fate.SentAt, SentBy: m.fate.SentBy, Receives: slices.Clone(m.fate.Receives)})
	}
}

func (q *Queue) render(m *message, in *sqs.ReceiveMessageInput) types.Message {
	system := map[string]string{
		"SenderId":                         emulator.Account,
		"SentTimestamp":                    strconv.FormatInt(m.fate.SentAt.UnixMilli(), 10),
		"ApproximateReceiveCount":          strconv.Itoa(len(m.fate.Receives)),
		"ApproximateFirstReceiveTimestamp": strconv.FormatInt(m.fate.Receives[0].At.UnixMilli(), 10),
	}
	if m.GroupID != "" {
		system["MessageGroupId"] = m.GroupID
	}
	if m.sourceARN != "" { // AWS's reply is quoted in softwaremill/elasticmq#921
		system["DeadLetterQueueSourceArn"] = m.sourceARN
	}
	if m.TraceHeader != "" {
		system["AWSTraceHeader"] = m.TraceHeader
	}
	if q.fifo {
		system["SequenceNumber"] = strconv.Itoa(m.number)
		system["MessageDeduplicationId"] = cmp.Or(m.DeduplicationID, m.fate.ID)
	}
	return types.Message{
		MessageId: aws.String(m.fate.ID), ReceiptHandle: aws.String(handle(m)),
		Body: aws.String(m.Body), MD5OfBody: aws.String(m.checksum),
		Attributes:        pick(system, in.MessageSystemAttributeNames),
		MessageAttributes: cloneAttributes(pick(m.Attributes, in.MessageAttributeNames)),
	}
}

// The SDK's types would put a null on the wire for each absent field, which SQS leaves out.
type (
	wireMessages struct {
		Messages []wireMessage `json:",omitempty"`
	}
	wireMessage struct {
		ID                             *string `json:"MessageId"`
		ReceiptHandle, Body, MD5OfBody *string
		Attributes                     map[string]string        `json:",omitempty"`
		MessageAttributes              map[string]wireAttribute `json:",omitempty"`
	}
	wireAttribute struct {
		DataType    *string
		StringValue *string `json:",omitempty"`
		BinaryValue []byte  `json:",omitempty"`
	}
)

func (s *Service) receiveOnWire(ctx context.Context, in *sqs.ReceiveMessageInput) (*wireMessages, error) {
	out, err := s.receiveMessage(ctx, in)
	if err != nil {
		return nil, err
	}
	var wire wireMessages
	for _, m := range out.Messages {
		attributes := make(map[string]wireAttribute, len(m.MessageAttributes))
		for name, a := range m.MessageAttributes {
			attributes[name] = wireAttribute{a.DataType, a.StringValue, a.BinaryValue}
		}
		wire.Messages = append(wire.Messages, wireMessage{m.MessageId, m.ReceiptHandle, m.Body, m.MD5OfBody, m.Attributes, attributes})
	}
	return &wire, nil
}
