package settle

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/worker/internal/fate"
	"github.com/holdfast/holdfast/worker/internal/lease"
	"github.com/holdfast/holdfast/worker/internal/queue"
)

// SQS cannot change a message or refund a receive. So to save a checkpoint or a
// receive, the worker sends a copy and then deletes the original.

const (
	// maxIdleCopies is how many hand-backs in a row may carry no new checkpoint. It lets a job
	// outlast many stops, and still brings one that never progresses to the dead-letter queue.
	maxIdleCopies = 25
	// maxRetention is the longest that SQS allows.
	maxRetention = 14 * 24 * time.Hour
	// recordOverhead is more than a record takes without its checkpoint and last error, with the attribute's name and type.
	recordOverhead = 512
	// sendTries get a send past a throttle in the few seconds that a stop leaves.
	sendTries = 3
	// denialLasts is how long no send is tried after IAM denied one.
	denialLasts = time.Minute
	// deleteBlip is how long a send waits for deletes that are failing to work again.
	deleteBlip = 3 * time.Second
	// deleteMargin allows for a delete that is slower than the last call was.
	deleteMargin = 500 * time.Millisecond
)

// Reasons that no copy is sent.
var (
	errNoCopies       = errors.New("copies are turned off, or the client cannot send")
	errFIFO           = errors.New("on a FIFO queue a copy would lose its place")
	errAttributesFull = errors.New("the message has 10 attributes already, which leaves no room for Holdfast's")
	// ErrDeniedBefore marks a denial that has been returned before.
	ErrDeniedBefore = errors.New("sends are still denied")
)

type denial struct {
	err error
	at  time.Time
}

// WhyNeverCopy returns why no message of this queue can be copied, or nil.
func (s *Settler) WhyNeverCopy() error {
	switch {
	case !s.Queue.CanSend():
		return errNoCopies
	case s.Queue.Ref.FIFO():
		return errFIFO
	}
	return nil
}

// WhyNoCopy returns why m cannot have the fate f, with that checkpoint, or nil. It makes no call.
func (s *Settler) WhyNoCopy(m *Message, f fate.Fate, checkpoint []byte) error {
	retention := cmp.Or(s.Queue.Attributes().Retention, maxRetention)
	switch err := s.WhyNeverCopy(); {
	case err != nil:
		return err
	case s.Queue.ARN() == "":
		return errors.New("the queue's ARN is not known: allow sqs:GetQueueAttributes")
	case f.History.IdleCopies > maxIdleCopies:
		return fmt.Errorf("%d copies in a row have had no new checkpoint", maxIdleCopies)
	case time.Since(m.FirstSent) >= retention:
		return fmt.Errorf("the message was first sent longer ago than the queue's retention of %v", retention)
	}
	return cmp.Or(s.whyNoRoom(m.Body, m.userAttributes(), checkpoint), s.whyNoSend(m, s.Queue.URL))
}

// whyNoRoom returns why a message cannot take a record with that checkpoint, or nil.
func (s *Settler) whyNoRoom(body string, attributes attribute.Map, checkpoint []byte) error {
	limit := s.Queue.Attributes().MaxSize
	switch {
	case len(attributes) >= attribute.MaxPerMessage:
		return errAttributesFull
	case limit > 0 && attribute.Size(body, attributes)+recordOverhead+base64.StdEncoding.EncodedLen(len(checkpoint)) > limit:
		return fmt.Errorf("the message has no room for the holdfast attribute within the queue's limit of %d bytes", limit)
	}
	return nil
}

// whyNoSend has the checks that hold for the dead-letter queue too. Most keep a send from making a duplicate.
func (s *Settler) whyNoSend(m *Message, url string) error {
	s.mu.Lock()
	denied := s.denials[url]
	s.mu.Unlock()
	switch {
	case time.Since(denied.at) < denialLasts:
		return fmt.Errorf("%w: %w", ErrDeniedBefore, denied.err)
	case m.sendUnsure:
		return errors.New("an earlier copy may have been sent")
	case m.Lease.Lost():
		return lease.ErrLost
	case !s.Stop.LeavesCalls(2*s.Queue.LastCall() + deleteMargin):
		return errors.New("the stop leaves no time for a send and a delete")
	}
	return s.Deletes.Lasting(deleteBlip)
}

// userAttributes are those that m came with, less the two that describe its past.
func (m *Message) userAttributes() attribute.Map {
	attributes := attribute.Map{}
	maps.Copy(attributes, m.raw.MessageAttributes)
	delete(attributes, attribute.Copy)
	delete(attributes, attribute.Reason)
	return attributes
}

// Copy sends the copy that f asks for. The caller must then delete m.
func (s *Settler) Copy(m *Message, f fate.Fate) error {
	if err := s.WhyNoCopy(m, f, m.Checkpoint); err != nil {
		return err
	}
	in := m.sendInput(s.Queue.URL)
	in.DelaySeconds = queue.Seconds(f.HideFor)
	s.addRecord(in, s.record(m, f.History))
	err := s.send(m, in)
	if err == nil && f.Waits {
		s.noteWaiting(m, f)
	}
	return err
}

// DeadLetter sends m to the dead-letter queue. The caller must then delete m.
func (s *Settler) DeadLetter(m *Message, reason string) error {
	if !s.Queue.CanSend() {
		return errNoCopies
	}
	url, err := s.Queue.DeadLetterURL(s.Stop.Settling)
	if err != nil {
		return err
	}
	in := m.sendInput(url)
	if len(in.MessageAttributes) >= attribute.MaxPerMessage {
		return errAttributesFull
	}
	in.MessageAttributes[attribute.Reason] = attribute.String(attribute.Clean(cmp.Or(reason, "no reason was given"), attribute.MaxReason))
	if s.whyNoRoom(m.Body, in.MessageAttributes, m.Checkpoint) == nil { // the record names the job, and lets a redrive resume it
		record := s.record(m, fate.History{})
		record.LastError = ""
		s.addRecord(in, record)
	}
	if s.Queue.Ref.FIFO() {
		in.MessageDeduplicationId = &m.sqsID
	}
	return s.send(m, in)
}

// addRecord leaves out the last error if that is all that does not fit.
func (s *Settler) addRecord(in *sqs.SendMessageInput, r attribute.Record) {
	in.MessageAttributes[attribute.Copy] = r.Value()
	if limit := s.Queue.Attributes().MaxSize; limit > 0 && attribute.Size(*in.MessageBody, in.MessageAttributes) > limit {
		r.LastError = ""
		in.MessageAttributes[attribute.Copy] = r.Value()
	}
}

func (m *Message) sendInput(url string) *sqs.SendMessageInput {
	in := &sqs.SendMessageInput{QueueUrl: &url, MessageBody: &m.Body, MessageAttributes: m.userAttributes()}
	if m.GroupID != "" {
		in.MessageGroupId = &m.GroupID
	}
	if m.trace != "" {
		in.MessageSystemAttributes = map[string]types.MessageSystemAttributeValue{"AWSTraceHeader": {DataType: aws.String("String"), StringValue: &m.trace}}
	}
	return in
}

// send repeats only a send that was throttled. One that may have landed is never repeated, or duplicates would multiply.
func (s *Settler) send(m *Message, in *sqs.SendMessageInput) error {
	ctx := s.Stop.Settling
	if err := s.sends.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("the stop left no time: %w", err)
	}
	defer s.sends.Release(1)
	for try := 1; ; try++ {
		for s.Deletes.Last() != nil && s.whyNoSend(m, *in.QueueUrl) == nil && ctx.Err() == nil {
			backoff.Sleep(ctx, deleteBlip/30)
		}
		if err := s.whyNoSend(m, *in.QueueUrl); err != nil { // now, since the wait for a turn may have been long
			return err
		}
		switch err := s.noteDenial(*in.QueueUrl, s.Queue.Send(ctx, in)); {
		case err == nil:
			return nil
		case !certainlyUnsent(err):
			m.sendUnsure = true
			return fmt.Errorf("the send may or may not have reached SQS: %w", err)
		case !awserr.Transient(awserr.Code(err)) || try == sendTries || !backoff.Sleep(ctx, backoff.Grow(200*time.Millisecond, try, time.Second)):
			return err
		}
	}
}

// noteDenial records how a send went, and marks each denial after the first.
func (s *Settler) noteDenial(url string, err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, before := s.denials[url]
	if err == nil {
		delete(s.denials, url)
	} else if queue.SendDenied(err) {
		s.denials[url] = denial{err, time.Now()}
		if before {
			return fmt.Errorf("%w: %w", ErrDeniedBefore, err)
		}
	}
	return err
}

// certainlyUnsent reports whether no connection was made, or SQS answered and blamed the request.
func certainlyUnsent(err error) bool {
	type reply interface {
		error
		HTTPStatusCode() int
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "dial"
	}
	if r, ok := errors.AsType[reply](err); ok {
		return r.HTTPStatusCode() >= http.StatusBadRequest && r.HTTPStatusCode() < http.StatusInternalServerError
	}
	api, ok := errors.AsType[smithy.APIError](err) // from a user's own Sender
	return ok && api.ErrorFault() == smithy.FaultClient || queue.SendDenied(err)
}
