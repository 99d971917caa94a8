package settle

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/worker/internal/fate"
	"github.com/holdfast/holdfast/worker/internal/lease"
	"github.com/holdfast/holdfast/worker/internal/queue"
)

// Message is a received message. One goroutine at a time may change it.
type Message struct {
	fate.Message
	Lease *lease.Lease

	ID            string // the job's, which is its first message's
	Body, GroupID string
	SentAt        time.Time // of the first message; zero if a user's own Client left it out
	MayHaveKilled bool      // it is a redelivery that this worker did not give back, as after a crash
	Checkpoint    []byte    // the newest, or nil
	LastError     string

	raw          types.Message // whose MessageAttributes no handler gets
	sqsID, trace string
	carried      []byte      // the checkpoint in its attribute
	ownAttribute bool        // it has Holdfast's record, whether or not that describes it
	sendUnsure   bool        // a send may have landed
	overdue      *time.Timer // while it is kept

	receiveCount atomic.Int64 // for events, which other goroutines report
	deleting     atomic.Bool
	interrupt    atomic.Pointer[context.CancelCauseFunc]
}

// Hold takes on a message from a poll made at requested, and starts to renew its lease.
func (s *Settler) Hold(raw types.Message, requested time.Time) *Message {
	m := &Message{
		raw: raw, sqsID: aws.ToString(raw.MessageId), ID: aws.ToString(raw.MessageId), Body: aws.ToString(raw.Body),
		GroupID: raw.Attributes["MessageGroupId"], trace: raw.Attributes["AWSTraceHeader"], SentAt: timestamp(raw, "SentTimestamp"),
	}
	count, _ := strconv.Atoi(raw.Attributes["ApproximateReceiveCount"])
	m.Receives = max(count, 1) // a user's own Client may leave out any of these
	m.Sent, m.FirstReceived = cmp.Or(m.SentAt, requested), cmp.Or(timestamp(raw, "ApproximateFirstReceiveTimestamp"), requested)
	m.FirstSent = m.Sent
	s.readRecord(m)
	if m.Receives > 1 {
		s.recall(m)
	}
	if due := attribute.ReadNotBefore(raw.MessageAttributes); due.After(m.NotBefore) {
		m.NotBefore = due
	}
	m.setHistory(m.History)

	s.held.Add(1)
	m.Lease = s.Leases.Add(aws.ToString(raw.ReceiptHandle), requested, func(cause error) {
		// A renewal that crosses its own message's delete is refused too, and means nothing.
		if !m.deleting.Load() || !errors.Is(cause, queue.ErrRefused) {
			s.OnLeaseLost(m, cause)
		}
		if interrupt := m.interrupt.Load(); interrupt != nil {
			(*interrupt)(lease.ErrLost)
		}
	})
	m.HiddenUntilAtMost = m.Lease.HiddenUntilAtMost
	return m
}

// readRecord gives a copy its job's id, checkpoint and history.
func (s *Settler) readRecord(m *Message) {
	r := attribute.ReadRecord(m.raw.MessageAttributes)
	m.ownAttribute = r.Version != 0
	if !r.Describes(m.Body) || !s.Queue.Is(r.Queue) {
		return
	}
	// A record with no time of writing was never sent after the retention, so only a redrive can make it that late.
	if retention := s.Queue.Attributes().Retention; r.Redriven(m.Sent) || r.Written == 0 && retention > 0 && m.Sent.Sub(time.UnixMilli(r.FirstSent)) > retention {
		r = r.Afresh(m.Sent)
	}
	m.ID, m.SentAt, m.Checkpoint, m.carried, m.LastError = r.FirstID, time.UnixMilli(r.FirstSent), r.Checkpoint, r.Checkpoint, r.LastError
	m.History = fate.History{
		FirstSent: m.SentAt, NotBefore: fromMillis(r.NotBefore), FailingSince: fromMillis(r.FailingSince),
		Restarts: r.Restarts, IdleCopies: r.Copies, Failures: r.Receives, Earlier: r.Receives, // a copy counts only what failures used
	}
}

// record is what a copy of m carries, if its job's history is h.
func (s *Settler) record(m *Message, h fate.History) attribute.Record {
	return attribute.Record{
		Version: attribute.Version, Queue: s.Queue.ARN(), BodySHA256: attribute.HashBody(m.Body), FirstID: m.ID, FirstSent: m.FirstSent.UnixMilli(),
		Copies: h.IdleCopies, Checkpoint: m.Checkpoint, Written: time.Now().UnixMilli(), NotBefore: toMillis(h.NotBefore),
		FailingSince: toMillis(h.FailingSince), Restarts: h.Restarts, Receives: h.Earlier, LastError: m.LastError,
	}
}

func (m *Message) setHistory(h fate.History) {
	m.History = h
	m.receiveCount.Store(int64(m.ReceiveCount()))
}

// EventCount is ReceiveCount, for any goroutine.
func (m *Message) EventCount() int { return int(m.receiveCount.Load()) }

// IsNew reports whether checkpoint is one, and not the message's.
func (m *Message) IsNew(checkpoint []byte) bool { return differs(checkpoint, m.Checkpoint) }

// Unsaved reports whether checkpoint would be lost if the message went back as it is.
func (m *Message) Unsaved(checkpoint []byte) bool { return !m.Stored && differs(checkpoint, m.carried) }

func differs(checkpoint, from []byte) bool {
	return checkpoint != nil && (from == nil || !bytes.Equal(checkpoint, from))
}

// CancelIfLost has cancel called when the lease is lost, or now if it is. It replaces any earlier one.
func (m *Message) CancelIfLost(cancel context.CancelCauseFunc) {
	m.interrupt.Store(&cancel)
	if m.Lease.Lost() {
		cancel(lease.ErrLost)
	}
}

// View returns the message as the SDK gave it, and its attributes without Holdfast's record.
// They share nothing that a copy would carry, so a handler may change them.
func (m *Message) View() (raw types.Message, attributes attribute.Map) {
	raw = m.raw
	raw.MessageId, raw.Body, raw.MessageAttributes = new(m.sqsID), new(m.Body), maps.Clone(raw.MessageAttributes)
	for name, a := range raw.MessageAttributes {
		raw.MessageAttributes[name] = types.MessageAttributeValue{
			DataType: clonePointer(a.DataType), StringValue: clonePointer(a.StringValue), BinaryValue: slices.Clone(a.BinaryValue),
		}
	}
	attributes = raw.MessageAttributes
	if m.ownAttribute {
		attributes = maps.Clone(attributes)
		delete(attributes, attribute.Copy)
	}
	return raw, attributes
}

func clonePointer(s *string) *string {
	if s == nil {
		return nil
	}
	return new(*s)
}

// timestamp returns a system attribute's time, or zero.
func timestamp(raw types.Message, name string) time.Time {
	ms, _ := strconv.ParseInt(raw.Attributes[name], 10, 64)
	return fromMillis(ms)
}

func fromMillis(ms int64) time.Time {
	if ms <= 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}

func toMillis(t time.Time) int64 { return max(0, t.UnixMilli()) }
