// Package queue makes the calls to one SQS queue, each once and with a deadline.
// It owns the queue's URL, its attributes and the measure of how long calls take.
// Retrying is its callers' business.
package queue

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/connpool"
	"github.com/holdfast/holdfast/internal/queueref"
)

const (
	// MaxBatch is the most messages that SQS takes or gives in one call.
	MaxBatch = 10
	// MaxHidden is how long SQS lets one receive hide a message, renewals included.
	MaxHidden = 12 * time.Hour
	// MaxDelay is the longest that SQS delays a new message.
	MaxDelay = 15 * time.Minute
	// LongWait is the longest poll that SQS allows: three requests a minute on an idle queue.
	LongWait = 20 * time.Second
	// CallTimeout bounds a call, beyond any time that it asks SQS to wait. The SDK
	// has no bound of its own. It outlasts a link that takes 15 s a call: SQS counts
	// a receive even if nobody waits for the reply, so a short bound dead-letters messages.
	CallTimeout = 20 * time.Second
	// MaxCalls bounds the calls of each kind in flight. At 50 ms a call it allows 25,000 messages a second.
	MaxCalls = 128
	// MaxPollBackoff is the longest wait before a failed poll is made again.
	MaxPollBackoff = 30 * time.Second
	// MaxSettleBackoff is shorter, since a lease or a finished job cannot wait.
	MaxSettleBackoff = 10 * time.Second
	// MinRoundTrip is the least that a round trip counts as, which keeps batches full on a fast network.
	MinRoundTrip = 10 * time.Millisecond
	// MaxRoundTrip is the most, which keeps a slow one from causing hoarding.
	MaxRoundTrip = 250 * time.Millisecond
	// Smoothing is how many samples a running mean remembers: enough to ride out a heavy tail.
	Smoothing = 64
)

// Client is worker.Client.
type Client interface {
	ReceiveMessage(context.Context, *sqs.ReceiveMessageInput, ...func(*sqs.Options)) (*sqs.ReceiveMessageOutput, error)
	DeleteMessageBatch(context.Context, *sqs.DeleteMessageBatchInput, ...func(*sqs.Options)) (*sqs.DeleteMessageBatchOutput, error)
	ChangeMessageVisibilityBatch(context.Context, *sqs.ChangeMessageVisibilityBatchInput, ...func(*sqs.Options)) (*sqs.ChangeMessageVisibilityBatchOutput, error)
	GetQueueAttributes(context.Context, *sqs.GetQueueAttributesInput, ...func(*sqs.Options)) (*sqs.GetQueueAttributesOutput, error)
	queueref.Finder
}

// Queue is one queue, for one run of a worker. Call Find before any other call to SQS.
type Queue struct {
	Ref queueref.Ref
	URL string

	ctx    context.Context // of the reads of attributes
	client Client
	sender Sender // nil if no message may be sent
	log    *slog.Logger
	opts   []func(*sqs.Options)
	pool   connpool.Pool

	roundTrip, lastCall atomic.Int64 // each a time.Duration
	attributes          atomic.Pointer[Attributes]
	deadLetterURLs      sync.Map // by queueref.Ref

	mu           sync.Mutex
	reading      chan struct{} // closed when the read under way ends; nil if there is none
	readFailures int
	nextRead     time.Time // after a failure
}

// New calls nothing. sender may be nil.
func New(ctx context.Context, client Client, sender Sender, ref queueref.Ref, log *slog.Logger) *Queue {
	q := &Queue{Ref: ref, ctx: ctx, client: client, sender: sender, log: log}
	q.opts = []func(*sqs.Options){ref.InRegion, withoutRetries, q.usePool, growStack}
	q.roundTrip.Store(int64(MaxRoundTrip))
	q.attributes.Store(&Attributes{})
	return q
}

// withoutRetries turns off the SDK's retries. They share one quota, which failing
// polls would spend, and they multiply the requests made in an outage.
func withoutRetries(o *sqs.Options) { o.Retryer = aws.NopRetryer{} }

func (q *Queue) usePool(o *sqs.Options) { o.HTTPClient = q.pool.For(o.HTTPClient) }

// options returns the client's, if it is the SDK's.
func (q *Queue) options() (_ sqs.Options, ok bool) {
	if sdk, ok := q.client.(interface{ Options() sqs.Options }); ok {
		return sdk.Options(), true
	}
	return sqs.Options{}, false
}

// HostMismatch names the setting to change, if the client will not call the host in the queue's URL.
func (q *Queue) HostMismatch(ctx context.Context) string {
	if options, ok := q.options(); ok {
		return q.Ref.HostMismatch(ctx, options)
	}
	return ""
}

// Find sets URL.
func (q *Queue) Find(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	q.URL, err = q.Ref.Resolve(ctx, q.client, q.opts...)
	return err
}

// Receive makes one poll, whose messages are hidden for lease.
func (q *Queue) Receive(ctx context.Context, count int, wait, lease time.Duration) ([]types.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, wait+CallTimeout)
	defer cancel()
	began := time.Now()
	out, err := q.client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
		QueueUrl:                    &q.URL,
		MaxNumberOfMessages:         int32(count),
		WaitTimeSeconds:             Seconds(wait),
		VisibilityTimeout:           Seconds(lease),
		MessageSystemAttributeNames: []types.MessageSystemAttributeName{types.MessageSystemAttributeNameAll},
		MessageAttributeNames:       []string{"All"},
	}, q.opts...)
	if awserr.KeyDenied(err) {
		err = fmt.Errorf("access denied: allow kms:Decrypt on the queue's key: %w", err)
	}
	if err != nil {
		return nil, q.Ref.Explain("sqs:ReceiveMessage", err)
	}
	messages := orEmpty(out).Messages
	if len(messages) > 0 {
		q.noteRoundTrip(min(time.Since(began), max(q.RoundTrip(), MaxRoundTrip))) // most of a long poll is waiting
	}
	return messages, nil
}

// RoundTrip is how long a call takes when nothing holds it up.
func (q *Queue) RoundTrip() time.Duration { return time.Duration(q.roundTrip.Load()) }

// LastCall is how long the latest call took, polls aside.
func (q *Queue) LastCall() time.Duration { return time.Duration(q.lastCall.Load()) }

// noteRoundTrip lets the estimate fall at once and rise slowly, since much of a slow call is waiting for the CPU or for a new connection.
func (q *Queue) noteRoundTrip(took time.Duration) {
	estimate := q.RoundTrip()
	q.roundTrip.Store(int64(min(took, estimate+(took-estimate)/Smoothing)))
}

// call makes a call other than a poll, and times it.
func call[In, Out any](ctx context.Context, q *Queue, method func(context.Context, In, ...func(*sqs.Options)) (*Out, error), in In, opts []func(*sqs.Options)) (*Out, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	began := time.Now()
	out, err := method(ctx, in, opts...)
	if took := time.Since(began); err == nil {
		q.lastCall.Store(int64(took))
		q.noteRoundTrip(took)
	}
	return orEmpty(out), err
}

// growStack makes room for the SDK while the stack is still cheap to copy. Each
// call has a new goroutine, which would otherwise grow several times from deep within it.
// The size of the frame does that, so the branch that would clear it is never taken.
//
//go:noinline
func growStack(o *sqs.Options) {
	if o == nil {
		var room [20 << 10]byte
		runtime.KeepAlive(&room)
	}
}

// orEmpty takes a nil reply from a user's own Client as an empty one.
func orEmpty[Output any](out *Output) *Output {
	if out == nil {
		return new(Output)
	}
	return out
}

// Close waits for any read of the attributes, and closes idle connections. The context given to New must have ended.
func (q *Queue) Close() {
	<-q.Refresh(0)
	q.pool.Close()
}

// Misconfigured reports whether err, at start-up, needs a person and not a retry.
func Misconfigured(err error) bool {
	return awserr.Code(err) == "InvalidAddress" || awserr.KeyDenied(err) || awserr.BadCredentials(err) || awserr.Denied(err) || awserr.NoQueue(err)
}

// Seconds rounds d up to SQS's unit.
func Seconds(d time.Duration) int32 { return int32((d + time.Second - 1) / time.Second) }
