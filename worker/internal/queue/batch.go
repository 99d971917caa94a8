package queue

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
)

var (
	// ErrRefused marks an entry that SQS blames on the caller, so that no retry can help.
	ErrRefused    = errors.New("refused")
	errUnanswered = errors.New("SQS's reply to a batch left the message out")
)

// Receipt is the right to hide or delete a message that was received.
type Receipt struct {
	Handle            string
	HiddenUntilAtMost time.Time // the end of SQS's 12 hours
}

// Entry is one message's part of a batch call.
type Entry struct {
	Receipt
	HideFor time.Duration // for a visibility change
	Err     error         // set by the call
}

// BatchCall sends up to MaxBatch entries. Unless the whole call fails, it sets each one's Err.
type BatchCall func(ctx context.Context, batch []*Entry) error

// Delete is a [BatchCall].
func (q *Queue) Delete(ctx context.Context, batch []*Entry) error {
	const action = "sqs:DeleteMessage"
	in := &sqs.DeleteMessageBatchInput{QueueUrl: &q.URL, Entries: make([]types.DeleteMessageBatchRequestEntry, len(batch))}
	for i, e := range batch {
		in.Entries[i] = types.DeleteMessageBatchRequestEntry{Id: aws.String(strconv.Itoa(i)), ReceiptHandle: &e.Handle}
	}
	out, err := call(ctx, q, q.client.DeleteMessageBatch, in, q.opts)
	if err != nil {
		return q.Ref.Explain(action, err)
	}
	setErrors(action, batch, out.ResultMetadata, out.Failed, out.Successful, func(e types.DeleteMessageBatchResultEntry) *string { return e.Id })
	return nil
}

// ChangeVisibility is a [BatchCall].
func (q *Queue) ChangeVisibility(ctx context.Context, batch []*Entry) error {
	const action = "sqs:ChangeMessageVisibility"
	in := &sqs.ChangeMessageVisibilityBatchInput{QueueUrl: &q.URL, Entries: make([]types.ChangeMessageVisibilityBatchRequestEntry, len(batch))}
	for i, e := range batch {
		timeout := Seconds(max(0, min(e.HideFor, time.Until(e.HiddenUntilAtMost)))) // SQS refuses what it could trim
		in.Entries[i] = types.ChangeMessageVisibilityBatchRequestEntry{Id: aws.String(strconv.Itoa(i)), ReceiptHandle: &e.Handle, VisibilityTimeout: timeout}
	}
	out, err := call(ctx, q, q.client.ChangeMessageVisibilityBatch, in, q.opts)
	if err != nil {
		return q.Ref.Explain(action, err)
	}
	setErrors(action, batch, out.ResultMetadata, out.Failed, out.Successful, func(e types.ChangeMessageVisibilityBatchResultEntry) *string { return e.Id })
	return nil
}

// setErrors gives each entry its part of the reply. A batch call succeeds even when all its entries fail.
func setErrors[Done any](action string, batch []*Entry, reply middleware.Metadata, failed []types.BatchResultErrorEntry, done []Done, id func(Done) *string) {
	if len(failed)+len(done) == 0 && awsmiddleware.GetRawResponse(reply) == nil {
		return // not SQS's reply, but that of a user's own Client, for which an empty output means success
	}
	find := func(id *string) *Entry {
		if i, err := strconv.Atoi(aws.ToString(id)); err == nil && i >= 0 && i < len(batch) {
			return batch[i]
		}
		return &Entry{}
	}
	for _, e := range batch {
		e.Err = errUnanswered
	}
	for _, d := range done {
		find(id(d)).Err = nil
	}
	for _, f := range failed {
		e := find(f.Id)
		// SQS quotes the handle, with which whoever reads the log could delete the message.
		reason := aws.ToString(f.Code) + ": " + strings.ReplaceAll(aws.ToString(f.Message), e.Handle, "(handle)")
		// SQS may blame the sender for throttling, and a denial can be mended while the message is held.
		if code := aws.ToString(f.Code); f.SenderFault && !awserr.Transient(code) && !strings.HasPrefix(code, "AccessDenied") {
			e.Err = fmt.Errorf("%s %w: %s", action, ErrRefused, reason)
		} else {
			e.Err = fmt.Errorf("%s: %s", action, reason)
		}
	}
}
