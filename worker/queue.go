package worker

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/queueref"
)

const (
	// maxBatch is the most messages that SQS takes or gives in one call.
	maxBatch = 10
	// callTimeout bounds a call, beyond any time that it asks SQS to wait. The SDK
	// has no bound of its own. It outlasts a link that takes 15 s a call: SQS counts
	// a receive even if nobody waits for the reply, so a short bound dead-letters messages.
	callTimeout = 20 * time.Second
	// maxCalls bounds the calls of each kind in flight. At 50 ms a call it allows 25,000 messages a second.
	maxCalls = 128
	// Retries back off to these. A poll can wait; a lease or a finished job cannot.
	maxPollBackoff, maxSettleBackoff = 30 * time.Second, 10 * time.Second
)

// queue makes the calls to SQS, each once. Retrying is its callers' business.
type queue struct {
	client Client
	ref    queueref.Ref
	url    string
	opts   []func(*sqs.Options)
	pool   connectionPool
}

func newQueue(client Client, ref queueref.Ref) *queue {
	q := &queue{client: client, ref: ref}
	q.opts = []func(*sqs.Options){ref.InRegion, withoutRetries, q.pool.use, growStack}
	return q
}

// withoutRetries turns off the SDK's retries. They share one quota, which failing
// polls would spend, and they multiply the requests made in an outage.
func withoutRetries(o *sqs.Options) { o.Retryer = aws.NopRetryer{} }

// hostMismatch names the setting to change, if the client will not call the host in the queue's URL.
func (q *queue) hostMismatch(ctx context.Context) string {
	if sdk, ok := q.client.(interface{ Options() sqs.Options }); ok {
		return q.ref.HostMismatch(ctx, sdk.Options())
	}
	return ""
}

func (q *queue) resolve(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	q.url, err = q.ref.Resolve(ctx, q.client, q.opts...)
	return err
}

func (q *queue) receive(ctx context.Context, count int, wait, lease time.Duration) ([]types.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, wait+callTimeout)
	defer cancel()
	out, err := q.client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
		QueueUrl:                    &q.url,
		MaxNumberOfMessages:         int32(count),
		WaitTimeSeconds:             seconds(wait),
		VisibilityTimeout:           seconds(lease),
		MessageSystemAttributeNames: []types.MessageSystemAttributeName{types.MessageSystemAttributeNameAll},
		MessageAttributeNames:       []string{"All"},
	}, q.opts...)
	if awserr.Code(err) == codeKMSDenied {
		err = fmt.Errorf("access denied: allow kms:Decrypt on the queue's key: %w", err)
	}
	if err != nil {
		return nil, q.ref.Explain("sqs:ReceiveMessage", err)
	}
	return orEmpty(out).Messages, nil
}

// orEmpty takes a nil reply from a user's own Client as an empty one.
func orEmpty[Output any](out *Output) *Output {
	if out == nil {
		return new(Output)
	}
	return out
}

const codeKMSDenied = "KMS.AccessDeniedException"

// misconfigured reports whether err, at start-up, needs a person and not a retry.
func misconfigured(err error) bool {
	code := awserr.Code(err)
	return code == codeKMSDenied || code == "InvalidAddress" || awserr.BadCredentials(err) || awserr.Denied(err) || awserr.NoQueue(err)
}

// send leaves out the connection pool, since sender may not be the client that the pool was made for.
func (q *queue) send(ctx context.Context, sender Sender, in *sqs.SendMessageInput) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := sender.SendMessage(ctx, in, q.ref.InRegion, withoutRetries)
	if awserr.Code(err) == codeKMSDenied {
		return fmt.Errorf("access denied: allow kms:GenerateDataKey on the queue's key: %w", err)
	}
	return awserr.Explain("sqs:SendMessage", err)
}

// siblingURL is the URL of the queue with that ARN. A dead-letter queue is always in its
// source's account and Region, so this needs no call, and no permission for one.
func (q *queue) siblingURL(arn string) string {
	return q.url[:strings.LastIndex(q.url, "/")+1] + arn[strings.LastIndex(arn, ":")+1:]
}

// receipt is the right to hide or delete one delivery of a message.
type receipt struct {
	handle string
	limit  time.Time // SQS refuses to hide the message beyond this
}

// batchEntry is one message's part of a batch call.
type batchEntry struct {
	receipt
	hideFor time.Duration // for a visibility change
	err     error         // the outcome
}

// batchCall sends up to maxBatch entries. Unless the whole call fails, it sets each one's err.
type batchCall func(ctx context.Context, batch []*batchEntry) error

func (q *queue) delete(ctx context.Context, batch []*batchEntry) error {
	const action = "sqs:DeleteMessage"
	in := &sqs.DeleteMessageBatchInput{QueueUrl: &q.url, Entries: make([]types.DeleteMessageBatchRequestEntry, len(batch))}
	for i, e := range batch {
		in.Entries[i] = types.DeleteMessageBatchRequestEntry{Id: aws.String(strconv.Itoa(i)), ReceiptHandle: &e.handle}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	out, err := q.client.DeleteMessageBatch(ctx, in, q.opts...)
	if err != nil {
		return q.ref.Explain(action, err)
	}
	out = orEmpty(out)
	applyBatchResults(action, batch, out.ResultMetadata, out.Failed, out.Successful, func(e types.DeleteMessageBatchResultEntry) *string { return e.Id })
	return nil
}

func (q *queue) changeVisibility(ctx context.Context, batch []*batchEntry) error {
	const action = "sqs:ChangeMessageVisibility"
	in := &sqs.ChangeMessageVisibilityBatchInput{QueueUrl: &q.url, Entries: make([]types.ChangeMessageVisibilityBatchRequestEntry, len(batch))}
	for i, e := range batch {
		timeout := seconds(max(0, min(e.hideFor, time.Until(e.limit)))) // SQS refuses what it could trim
		in.Entries[i] = types.ChangeMessageVisibilityBatchRequestEntry{Id: aws.String(strconv.Itoa(i)), ReceiptHandle: &e.handle, VisibilityTimeout: timeout}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	out, err := q.client.ChangeMessageVisibilityBatch(ctx, in, q.opts...)
	if err != nil {
		return q.ref.Explain(action, err)
	}
	out = orEmpty(out)
	applyBatchResults(action, batch, out.ResultMetadata, out.Failed, out.Successful, func(e types.ChangeMessageVisibilityBatchResultEntry) *string { return e.Id })
	return nil
}

var (
	// errRefused marks an entry that SQS blames on the caller, so that no retry can help.
	errRefused    = errors.New("refused")
	errUnanswered = errors.New("SQS's reply to a batch left the message out")
)

// applyBatchResults gives each entry its outcome. A batch call succeeds even when all its entries fail.
func applyBatchResults[Done any](action string, batch []*batchEntry, reply middleware.Metadata, failed []types.BatchResultErrorEntry, done []Done, id func(Done) *string) {
	if len(failed)+len(done) == 0 && awsmiddleware.GetRawResponse(reply) == nil {
		return // not SQS's reply, but that of a user's own Client, for which an empty output means success
	}
	find := func(id *string) *batchEntry {
		if i, err := strconv.Atoi(aws.ToString(id)); err == nil && i >= 0 && i < len(batch) {
			return batch[i]
		}
		return &batchEntry{}
	}
	for _, e := range batch {
		e.err = errUnanswered
	}
	for _, d := range done {
		find(id(d)).err = nil
	}
	for _, f := range failed {
		e := find(f.Id)
		// SQS quotes the handle, with which whoever reads the log could delete the message.
		reason := aws.ToString(f.Code) + ": " + strings.ReplaceAll(aws.ToString(f.Message), e.handle, "(handle)")
		// SQS may blame the sender for throttling, and a denial can be mended while the message is held.
		if code := aws.ToString(f.Code); f.SenderFault && !awserr.Transient(code) && !strings.HasPrefix(code, "AccessDenied") {
			e.err = fmt.Errorf("%s %w: %s", action, errRefused, reason)
		} else {
			e.err = fmt.Errorf("%s: %s", action, reason)
		}
	}
}

// seconds rounds d up to SQS's unit.
func seconds(d time.Duration) int32 { return int32((d + time.Second - 1) / time.Second) }
