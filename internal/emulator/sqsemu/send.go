package sqsemu

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/emulator"
)

// The rules in this file are from the API reference's SendMessage and MessageAttributeValue,
// and the developer guide's "Message metadata". Errors have SQS's codes, and texts of our own.
const (
	// MaxBody is the size of the largest message in bytes, its attributes included.
	MaxBody = 1 << 20

	maxAttributes       = 10
	maxAttributeName    = 256 // and of its type
	maxDelay            = 15 * time.Minute
	deduplicationWindow = 5 * time.Minute
)

var (
	attributeName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)
	reservedName  = regexp.MustCompile(`(?i)^(aws|amazon)\.`)
	number        = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)
	token         = regexp.MustCompile(`^[!-~]{0,128}$`) // a group's id, or a deduplication id
)

func (s *Service) sendMessage(ctx context.Context, in *sqs.SendMessageInput) (*sqs.SendMessageOutput, error) {
	q, err := s.find(in.QueueUrl)
	if err != nil {
		return nil, err
	}
	id, refused := q.accept(ctx, types.SendMessageBatchRequestEntry{
		MessageBody: in.MessageBody, MessageAttributes: in.MessageAttributes, MessageSystemAttributes: in.MessageSystemAttributes,
		DelaySeconds: in.DelaySeconds, MessageGroupId: in.MessageGroupId, MessageDeduplicationId: in.MessageDeduplicationId,
	})
	if refused != nil {
		return nil, refused
	}
	return &sqs.SendMessageOutput{MessageId: &id, MD5OfMessageBody: aws.String(checksum(*in.MessageBody))}, nil
}

// sendMessageBatch follows the API reference's SendMessageBatch: the entries together may be
// no larger than one message, and each succeeds or fails alone.
func (s *Service) sendMessageBatch(ctx context.Context, in *sqs.SendMessageBatchInput) (*sqs.SendMessageBatchOutput, error) {
	ids, size := make([]string, len(in.Entries)), 0
	for i, e := range in.Entries {
		ids[i] = aws.ToString(e.Id)
		size += messageSize(aws.ToString(e.MessageBody), e.MessageAttributes)
	}
	if size > MaxBody {
		return nil, batchError("BatchRequestTooLong")
	}
	sent := []types.SendMessageBatchResultEntry{}
	_, failed, err := s.batch(in.QueueUrl, ids, func(q *Queue, i int) *emulator.Error {
		body := aws.ToString(in.Entries[i].MessageBody)
		if q.cfg.SendFault != nil {
			if err := q.cfg.SendFault(body); err != nil {
				return err
			}
		}
		id, err := q.accept(ctx, in.Entries[i])
		if err == nil {
			sent = append(sent, types.SendMessageBatchResultEntry{Id: &ids[i], MessageId: &id, MD5OfMessageBody: aws.String(checksum(body))})
		}
		return err
	})
	return &sqs.SendMessageBatchOutput{Successful: sent, Failed: failed}, err
}

// accept checks a message and sends it.
func (q *Queue) accept(ctx context.Context, in types.SendMessageBatchRequestEntry) (id string, _ *emulator.Error) {
	m := Message{
		Body: aws.ToString(in.MessageBody), Attributes: cloneAttributes(in.MessageAttributes), Delay: seconds(in.DelaySeconds),
		GroupID: aws.ToString(in.MessageGroupId), DeduplicationID: aws.ToString(in.MessageDeduplicationId),
		TraceHeader: aws.ToString(in.MessageSystemAttributes["AWSTraceHeader"].StringValue),
	}
	if m.DeduplicationID == "" && q.fifo && q.cfg.ContentBasedDeduplication {
		m.DeduplicationID = fmt.Sprintf("%x", sha256.Sum256([]byte(m.Body)))
	}
	if err := cmp.Or(q.checkOptions(m), q.checkContent(m)); err != nil {
		return "", err
	}
	return q.send(m, emulator.Caller(ctx)), nil
}

func messageSize(body string, attributes map[string]types.MessageAttributeValue) int {
	size := len(body)
	for name, a := range attributes {
		size += len(name) + len(aws.ToString(a.DataType)) + len(aws.ToString(a.StringValue)) + len(a.BinaryValue)
	}
	return size
}

func (q *Queue) checkOptions(m Message) *emulator.Error {
	switch {
	case m.Delay < 0 || m.Delay > maxDelay:
		return invalid("Value %.0f for parameter DelaySeconds is invalid. Reason: it must be from 0 to 900.", m.Delay.Seconds())
	case !token.MatchString(m.GroupID) || !token.MatchString(m.DeduplicationID):
		return invalid("MessageGroupId and MessageDeduplicationId take up to 128 letters, digits and punctuation marks.")
	case !q.fifo && m.DeduplicationID != "":
		return invalid("The parameter MessageDeduplicationId is not valid for this queue type.")
	case q.fifo && m.GroupID == "":
		return emulator.Errorf(http.StatusBadRequest, "MissingParameter", "The request must contain the parameter MessageGroupId.")
	case q.fifo && m.DeduplicationID == "":
		return invalid("The queue needs either ContentBasedDeduplication or a MessageDeduplicationId.")
	case q.fifo && m.Delay != 0:
		return invalid("The parameter DelaySeconds is not valid for this queue type.")
	}
	return nil
}

func (q *Queue) checkContent(m Message) *emulator.Error {
	for name, a := range m.Attributes {
		if err := checkAttribute(name, a); err != nil {
			return err
		}
	}
	switch {
	case len(m.Attributes) > maxAttributes:
		return invalid("Number of message attributes [%d] exceeds the allowed maximum [%d].", len(m.Attributes), maxAttributes)
	case m.Body == "" || messageSize(m.Body, m.Attributes) > q.cfg.MaxSize:
		return invalid("Message must be between 1 and %d bytes long.", q.cfg.MaxSize)
	case !allowedText(m.Body):
		return emulator.Errorf(http.StatusBadRequest, "InvalidMessageContents", "The message contains characters outside the allowed set.")
	}
	return nil
}

func checkAttribute(name string, a types.MessageAttributeValue) *emulator.Error {
	if len(name) > maxAttributeName || !attributeName.MatchString(name) || reservedName.MatchString(name) {
		return invalid("Message attribute name %q is invalid.", name)
	}
	dataType, text := aws.ToString(a.DataType), aws.ToString(a.StringValue)
	var fits bool
	switch base, _, _ := strings.Cut(dataType, "."); base {
	case "String":
		fits = text != "" && allowedText(text) && len(a.BinaryValue) == 0
	case "Number":
		fits = number.MatchString(text) && len(a.BinaryValue) == 0
	case "Binary":
		fits = len(a.BinaryValue) > 0 && text == ""
	}
	if !fits || len(dataType) > maxAttributeName || !allowedText(dataType) {
		return invalid("Message attribute %q needs the type String, Number or Binary, and a valid value of that type.", name)
	}
	return nil
}

// allowedText reports whether s has only the characters that XML allows.
func allowedText(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool {
		return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF
	})
}

// cloneAttributes keeps an in-process caller from changing a message that is in the queue.
func cloneAttributes(attributes map[string]types.MessageAttributeValue) map[string]types.MessageAttributeValue {
	clone := maps.Clone(attributes)
	for name, a := range clone {
		a.DataType, a.StringValue, a.BinaryValue = cloneString(a.DataType), cloneString(a.StringValue), slices.Clone(a.BinaryValue)
		clone[name] = a
	}
	return clone
}

func cloneString(s *string) *string {
	if s == nil {
		return nil
	}
	return new(*s)
}
