package worker

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
)

// SQS cannot change a message or refund a receive. So to keep a checkpoint, or to save a
// message that is short of receives, the worker sends a copy and then deletes the original.

// Sender is the part of [*sqs.Client] that sends copies. See [Config.Sender].
type Sender interface {
	SendMessage(context.Context, *sqs.SendMessageInput, ...func(*sqs.Options)) (*sqs.SendMessageOutput, error)
}

const (
	// maxIdleCopies is how many copies in a row may carry no new checkpoint. It lets a job
	// outlast many stops, and still brings one that never progresses to the dead-letter queue.
	maxIdleCopies = 25
	// maxAttributes is SQS's limit for one message.
	maxAttributes = 10
	// sendTries get a send past a throttle in the few seconds that a stop leaves.
	sendTries = 3
)

var (
	errNoSender = errors.New("Config.Sender is not set")
	errFIFOCopy = errors.New("on a FIFO queue a copy would lose its place")
)

// wantsCopy reports whether going back as it is would cost the message something.
func (d *delivery) wantsCopy() bool {
	return d.settler.sender != nil && (d.checkpoint != nil || d.receivesLeft() < 2)
}

// progressed reports whether state is a checkpoint other than the one that the message came with.
func (d *delivery) progressed(state []byte) bool {
	came := d.record.Checkpoint
	return state != nil && (came == nil || !bytes.Equal(state, came))
}

// whyNoCopy returns why no copy with that checkpoint may be sent, or nil.
func (d *delivery) whyNoCopy(checkpoint []byte) error {
	s := d.settler.settings.get()
	switch {
	case d.settler.queue.ref.FIFO():
		return errFIFOCopy
	case s.arn == "":
		return errors.New("the queue's ARN is not known: allow sqs:GetQueueAttributes")
	case d.record.Copies >= maxIdleCopies && !d.progressed(checkpoint):
		return fmt.Errorf("%d copies in a row have had no new checkpoint", maxIdleCopies)
	case s.retention > 0 && !d.sentAt.IsZero() && time.Since(d.sentAt) >= s.retention:
		return fmt.Errorf("the message was first sent longer ago than the queue's retention of %v", s.retention)
	case s.maxSize > 0 && d.size()+maxRecordOverhead+base64.StdEncoding.EncodedLen(len(checkpoint)) > s.maxSize:
		return fmt.Errorf("the message has no room for the holdfast attribute within the queue's limit of %d bytes", s.maxSize)
	}
	return d.whyNoSend(copyAttribute)
}

// whyNoSend has the checks that hold for the dead-letter queue too, for a send that adds the named attribute.
func (d *delivery) whyNoSend(attribute string) error {
	s := d.settler
	kept := 0
	for name := range d.original.MessageAttributes {
		if name != copyAttribute && name != attribute {
			kept++
		}
	}
	switch {
	case kept >= maxAttributes:
		return fmt.Errorf("the message has %d attributes already, which leaves no room for %s", maxAttributes, attribute)
	case d.sendUnsure:
		return errors.New("an earlier copy may have been sent")
	case s.leases.lost(d.lease):
		return ErrLeaseLost
	}
	return s.health.current("deletes") // each copy whose original stays is a duplicate
}

// size counts the message's bytes as SQS does, less any holdfast attribute.
func (d *delivery) size() int {
	n := len(aws.ToString(d.original.Body))
	for name, a := range d.original.MessageAttributes {
		if name != copyAttribute {
			n += len(name) + len(aws.ToString(a.DataType)) + len(aws.ToString(a.StringValue)) + len(a.BinaryValue)
		}
	}
	return n
}

// replaceWithCopy sends a copy that is visible after delay, and reports whether it did. The original is then deleted.
func (d *delivery) replaceWithCopy(delay time.Duration) bool {
	s := d.settler
	err := d.whyNoCopy(d.checkpoint)
	if err == nil {
		record := copyRecord{
			Version: copyVersion, Queue: s.settings.get().arn, BodySHA256: hashBody(aws.ToString(d.original.Body)),
			FirstID: d.id, FirstSent: d.sentAt.UnixMilli(), Checkpoint: d.checkpoint,
		}
		if d.sentAt.IsZero() { // a user's own Client left it out
			record.FirstSent = time.Now().UnixMilli()
		}
		if !d.progressed(d.checkpoint) {
			record.Copies = d.record.Copies + 1
		}
		delay = max(s.outwaitOwnPolls(delay), time.Second) // with none, the queue's own delay would apply
		in := d.sendInput(s.queue.url, copyAttribute, record.attribute())
		in.DelaySeconds = seconds(delay)
		err = d.send(in)
	}
	if err != nil {
		d.event(EventCopyFailed, 0, err)
		return false
	}
	d.event(EventCopied, time.Duration(seconds(delay))*time.Second, nil)
	if d.progressed(d.checkpoint) {
		d.event(EventMoved, 0, nil)
	}
	d.delete(d.settled)
	return true
}

// sendInput is the message as it was received, with the given attribute in place of holdfast.
func (d *delivery) sendInput(url, name string, value types.MessageAttributeValue) *sqs.SendMessageInput {
	in := &sqs.SendMessageInput{QueueUrl: &url, MessageBody: d.original.Body, MessageAttributes: map[string]types.MessageAttributeValue{}}
	maps.Copy(in.MessageAttributes, d.original.MessageAttributes)
	delete(in.MessageAttributes, copyAttribute)
	in.MessageAttributes[name] = value
	if group := d.original.Attributes["MessageGroupId"]; group != "" {
		in.MessageGroupId = &group
	}
	if trace := d.original.Attributes["AWSTraceHeader"]; trace != "" {
		in.MessageSystemAttributes = map[string]types.MessageSystemAttributeValue{"AWSTraceHeader": {DataType: aws.String("String"), StringValue: &trace}}
	}
	return in
}

// send repeats only a send that was throttled. One that may have landed is never repeated, or duplicates would multiply.
func (d *delivery) send(in *sqs.SendMessageInput) error {
	s := d.settler
	ctx := s.stop.flushCtx
	if err := s.sends.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("the stop left no time: %w", err)
	}
	defer s.sends.Release(1)
	for try := 1; ; try++ {
		err := s.queue.send(ctx, s.sender, in)
		if err == nil {
			return nil
		}
		if d.sendUnsure = !certainlyRefused(err); d.sendUnsure {
			return fmt.Errorf("the send may or may not have reached SQS: %w", err)
		}
		if !awserr.Transient(awserr.Code(err)) || try == sendTries || !backoff.Sleep(ctx, backoff.Grow(200*time.Millisecond, try, time.Second)) {
			return err
		}
	}
}

// certainlyRefused reports whether SQS answered, and blamed the request.
func certainlyRefused(err error) bool {
	type reply interface {
		error
		HTTPStatusCode() int
	}
	if r, ok := errors.AsType[reply](err); ok {
		return r.HTTPStatusCode() >= http.StatusBadRequest && r.HTTPStatusCode() < http.StatusInternalServerError
	}
	api, ok := errors.AsType[smithy.APIError](err) // from a user's own Sender
	return ok && api.ErrorFault() == smithy.FaultClient
}
