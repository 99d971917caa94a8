package worker

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

// Handler does one job. Returning nil deletes the message. An error or a panic
// retries it after [Config.Backoff], unless the error comes from [RetryAfter] or [Discard].
//
// ctx carries the values of the context given to [Worker.Run], but outlives it.
// When ctx ends, [context.Cause] is [ErrShutdown], [ErrLeaseLost] or
// [context.DeadlineExceeded], and the handler has 5 s to return.
type Handler func(ctx context.Context, m *Message) error

// Message is one delivery of an SQS message.
type Message struct {
	ID, Body string
	// GroupID orders messages on a FIFO queue, and only names a tenant on a standard one.
	GroupID    string
	Attributes map[string]types.MessageAttributeValue
	// ReceiveCount is 1 on the first delivery. It also counts deliveries that ran no handler.
	ReceiveCount int
	SentAt       time.Time
	// Raw is the message as the SDK gave it, with every system attribute.
	Raw types.Message
}

func newMessage(raw types.Message) *Message {
	m := &Message{
		ID: aws.ToString(raw.MessageId), Body: aws.ToString(raw.Body), GroupID: raw.Attributes["MessageGroupId"],
		Attributes: raw.MessageAttributes, ReceiveCount: receiveCount(raw), Raw: raw,
	}
	if ms, err := strconv.ParseInt(raw.Attributes["SentTimestamp"], 10, 64); err == nil {
		m.SentAt = time.UnixMilli(ms)
	}
	return m
}

// receiveCount is 1 where a user's own Client leaves the count out.
func receiveCount(raw types.Message) int {
	n, _ := strconv.Atoi(raw.Attributes["ApproximateReceiveCount"])
	return max(n, 1)
}

var (
	// ErrLeaseLost is why a handler is cancelled when its message can no longer be
	// kept hidden. Another worker may run the job. Returning nil still deletes it.
	ErrLeaseLost = errors.New("worker: the message's lease is lost")

	// ErrShutdown is why a handler is cancelled when a stop or drain runs out of
	// time. A handler that has checkpointed after [Stopping] returns it too. Either
	// way the message goes back to the queue without [Config.Backoff].
	ErrShutdown = errors.New("worker: shutting down")

	// ErrAbandoned is returned by [Worker.Run] when it stops while a handler is
	// still running, 5 s or more after its cancellation.
	ErrAbandoned = errors.New("worker: a handler outlived its cancellation")

	// ErrRunning is returned by [Worker.Run] when it is already running.
	ErrRunning = errors.New("worker: Run is already running")
)

// RetryAfter wraps err so that a handler that returns it has its message retried
// after d, in place of [Config.Backoff]. d is rounded up to whole seconds, and
// trimmed to what is left of SQS's 12 hours. The result is never nil.
func RetryAfter(d time.Duration, err error) error { return &decision{cause: err, delay: d} }

// Discard wraps err so that a handler that returns it has its message deleted,
// not retried or dead-lettered. The result is never nil, and may be wrapped.
// Of errors that are joined, by [errors.Join] or by several %w in one [fmt.Errorf],
// all must be discards, or the message is retried.
func Discard(err error) error { return &decision{cause: err, discard: true} }

// decision is what a handler itself chose for its message.
type decision struct {
	cause   error
	discard bool
	delay   time.Duration
}

// decisionIn returns the outermost decision in err, or nil. Among joined errors the
// longest delay holds, and a discard only if no part of the job wants another try.
func decisionIn(err error) (found *decision) {
	switch err := err.(type) { //nolint:errorlint // this is the walk of the tree
	case *decision:
		return err
	case interface{ Unwrap() error }:
		return decisionIn(err.Unwrap())
	case interface{ Unwrap() []error }:
		var discard *decision
		retry := false
		for _, part := range err.Unwrap() {
			v := decisionIn(part)
			if v != nil && v.discard {
				discard = v
				continue
			}
			if retry = true; v != nil && (found == nil || v.delay > found.delay) {
				found = v
			}
		}
		if !retry {
			return discard
		}
	}
	return found
}

func (v *decision) Unwrap() error { return v.cause }

func (v *decision) Error() string {
	text := "discard"
	if !v.discard {
		text = fmt.Sprint("retry after ", v.delay)
	}
	if v.cause == nil {
		return text
	}
	return text + ": " + v.cause.Error()
}
