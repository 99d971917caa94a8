package producer

import (
	"crypto/rand"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/attribute"
)

// SQS's limits.
const (
	maxSize      = 1 << 20 // of a message with its attributes, and of a whole batch
	maxDelay     = 15 * time.Minute
	maxRetention = 14 * 24 * time.Hour
)

// maxKey is the longest key that a tracker stores as it is.
const maxKey = 256

// Job is one message to send. Only Body is required, and GroupID on a FIFO queue.
type Job struct {
	// Body is UTF-8 text, of up to 1 MiB with the attributes.
	Body string

	// Key names the job, in up to 256 bytes. A tracker runs one job for each key,
	// however often it is sent. The default is a random key.
	Key string

	// GroupID orders jobs on a FIFO queue, and only names a tenant on a standard one.
	GroupID string

	// NotBefore is the earliest time to run the job. It must lie within the queue's retention,
	// and a FIFO queue refuses one in the future. SQS delays a message for 15 minutes at most,
	// so a longer wait needs a Holdfast worker, which defers the job until it is due.
	NotBefore time.Time

	// Attributes are up to eight message attributes, or seven if NotBefore is over 15 minutes away.
	// Holdfast's own are left out, so a handler may pass on those of its message. The map is not changed.
	Attributes map[string]types.MessageAttributeValue
}

// entry is a checked job, and what became of it.
type entry struct {
	key       string
	notBefore time.Time
	message   types.SendMessageBatchRequestEntry // but for its Id and its delay
	size      int
	next      *entry // in its FIFO group

	confirmed bool
	rejected  error
}

func newEntry(job Job, fifo bool, now time.Time) (*entry, error) {
	if err := job.check(fifo, now); err != nil {
		return nil, err
	}
	if job.Key == "" {
		job.Key = rand.Text()
	}
	attributes, err := job.messageAttributes(now)
	if err != nil {
		return nil, err
	}
	e := &entry{
		key: job.Key, notBefore: job.NotBefore, size: attribute.Size(job.Body, attributes),
		message: types.SendMessageBatchRequestEntry{MessageBody: &job.Body, MessageAttributes: attributes},
	}
	if e.size > maxSize {
		return nil, fmt.Errorf("the message is %d bytes with its attributes, and SQS's limit is %d: store the payload elsewhere, and send its name", e.size, maxSize)
	}
	if job.GroupID != "" {
		e.message.MessageGroupId = &job.GroupID
	}
	if fifo {
		// With the key alone, SQS would silently drop another body. No key that SQS accepts has a NUL.
		e.message.MessageDeduplicationId = aws.String(attribute.HashBody(job.Key + "\x00" + job.Body))
	}
	return e, nil
}

func (job Job) check(fifo bool, now time.Time) error {
	switch {
	case job.Body == "":
		return errors.New("the Body is empty")
	case !utf8.ValidString(job.Body): // the SDK would send U+FFFD in place of such bytes
		return errors.New("the Body is not UTF-8: encode binary data, as with base64")
	case len(job.Key) > maxKey:
		return fmt.Errorf("the Key is %d bytes, and the limit is %d", len(job.Key), maxKey)
	case attribute.Clean(job.Key, maxKey) != job.Key:
		return errors.New("the Key is not UTF-8, or has a control character that SQS does not allow")
	case fifo && job.GroupID == "":
		return errors.New("a FIFO queue needs a GroupID")
	case fifo && job.NotBefore.After(now):
		return errors.New("a FIFO queue cannot delay one job: leave NotBefore out")
	case job.NotBefore.Sub(now) > maxRetention:
		return errors.New("NotBefore is over 14 days away, and no queue keeps a message that long")
	}
	return nil
}

// messageAttributes returns the user's attributes with Holdfast's.
func (job Job) messageAttributes(now time.Time) (attribute.Map, error) {
	attributes := attribute.Map{attribute.Key: attribute.String(job.Key)}
	if job.NotBefore.Sub(now) > maxDelay {
		due := job.NotBefore.Add(time.Second - 1).Truncate(time.Second)
		attributes[attribute.NotBefore] = attribute.String(due.UTC().Format(time.RFC3339))
	}
	own := len(attributes)
	for name, a := range job.Attributes {
		switch {
		case attribute.IsOwn(name):
		case a.DataType == nil: // the SDK would refuse the whole batch
			return nil, fmt.Errorf("the attribute %q has no DataType", name)
		case !utf8.ValidString(aws.ToString(a.StringValue)):
			return nil, fmt.Errorf("the attribute %q is not UTF-8: use the type Binary", name)
		default:
			attributes[name] = a
		}
	}
	// One is left free, for a worker that replaces the message with a copy.
	if given, room := len(attributes)-own, attribute.MaxPerMessage-own-1; given > room {
		return nil, fmt.Errorf("there are %d attributes, and room for %d: Holdfast needs the rest of SQS's %d", given, room, attribute.MaxPerMessage)
	}
	return attributes, nil
}

// delaySeconds is the entry's delay if it is sent now, rounded up.
func (e *entry) delaySeconds() int32 {
	wait := min(max(time.Until(e.notBefore), 0), maxDelay)
	return int32((wait + time.Second - 1) / time.Second)
}
