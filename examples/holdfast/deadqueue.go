package main

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/awscall"
	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/queueinfo"
	"github.com/holdfast/holdfast/internal/queueref"
)

const (
	// maxBatch is SQS's limit for one call.
	maxBatch = 10
	// pollSeconds makes a receive a long poll, which asks all of SQS's servers. It is also how long Ctrl-C may wait for one.
	pollSeconds = 2
	// callTimeout allows for a reply of ten large messages on a slow line.
	callTimeout = time.Minute
	// entryRetryDelay doubles at each attempt, to about 3 s in all.
	entryRetryDelay = 100 * time.Millisecond
)

// deadQueue makes the calls to a dead-letter queue, and to the queue that it serves.
type deadQueue struct {
	*queueinfo.Queue
	client    *sqs.Client
	source    *queueinfo.Queue
	sourceARN string
}

// findDeadQueue finds the dead-letter queue of source, and refuses one that it is not safe to look in.
func findDeadQueue(ctx context.Context, awsCfg aws.Config, source queueref.Ref) (*deadQueue, error) {
	q := &deadQueue{client: sqs.NewFromConfig(awsCfg, source.InRegion)}
	q.source = queueinfo.New(q.client, source)
	attributes, err := q.source.Attributes(ctx)
	if err != nil {
		return nil, err
	}
	if q.Queue, q.sourceARN = attributes.DeadLetters, attributes.ARN; q.Queue == nil {
		return nil, fmt.Errorf("queue %q has no redrive policy, and so no dead-letter queue: -queue takes the queue that the workers read", source.Name)
	}
	if attributes, err = q.Attributes(ctx); err != nil {
		return nil, err
	}
	if attributes.DeadLetters != nil {
		return nil, fmt.Errorf("the dead-letter queue %q has a redrive policy of its own, so looking would spend its messages' receives and move them to %q: remove that policy first",
			q.Name, attributes.DeadLetters.Name)
	}
	return q, nil
}

// call makes a call that Ctrl-C does not cut short: SQS would carry it out all the same, and its result would be unknown.
func call[In, Out any](ctx context.Context, op func(context.Context, *In, ...func(*sqs.Options)) (*Out, error), in *In) (*Out, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	return op(ctx, in)
}

func (q *deadQueue) receive(ctx context.Context, hideFor time.Duration) (*sqs.ReceiveMessageOutput, error) {
	out, err := call(ctx, q.client.ReceiveMessage, &sqs.ReceiveMessageInput{
		QueueUrl: &q.URL, MaxNumberOfMessages: maxBatch, WaitTimeSeconds: pollSeconds, VisibilityTimeout: int32(hideFor.Seconds()),
		MessageAttributeNames: []string{"All"}, MessageSystemAttributeNames: []types.MessageSystemAttributeName{types.MessageSystemAttributeNameAll},
	})
	if err != nil {
		return nil, q.Explain("sqs:ReceiveMessage", err)
	}
	return out, nil
}

// hide sets the visibility timeout of up to ten messages. One that SQS refuses is gone, or is visible already.
func (q *deadQueue) hide(ctx context.Context, handles []string, d time.Duration) error {
	_, err := untilAnswered(handles, func(handles []string) ([]types.BatchResultErrorEntry, error) {
		in := &sqs.ChangeMessageVisibilityBatchInput{QueueUrl: &q.URL}
		for i, handle := range handles {
			in.Entries = append(in.Entries, types.ChangeMessageVisibilityBatchRequestEntry{
				Id: new(strconv.Itoa(i)), ReceiptHandle: &handle, VisibilityTimeout: int32(d.Seconds()),
			})
		}
		out, err := call(ctx, q.client.ChangeMessageVisibilityBatch, in)
		if err != nil {
			return nil, err
		}
		return out.Failed, nil
	})
	if err != nil {
		return q.Explain("sqs:ChangeMessageVisibility", err)
	}
	return nil
}

// delete deletes up to ten messages.
func (q *deadQueue) delete(ctx context.Context, handles []string) error {
	refusal, err := untilAnswered(handles, func(handles []string) ([]types.BatchResultErrorEntry, error) {
		in := &sqs.DeleteMessageBatchInput{QueueUrl: &q.URL}
		for i, handle := range handles {
			in.Entries = append(in.Entries, types.DeleteMessageBatchRequestEntry{Id: new(strconv.Itoa(i)), ReceiptHandle: &handle})
		}
		out, err := call(ctx, q.client.DeleteMessageBatch, in)
		if err != nil {
			return nil, err
		}
		return out.Failed, nil
	})
	if err == nil && refusal != "" {
		err = fmt.Errorf("SQS answered %s", refusal)
	}
	if err != nil {
		return q.Explain("sqs:DeleteMessage", err)
	}
	return nil
}

// untilAnswered repeats a batch call for the entries that met a throttle or a passing fault, which the SDK
// takes for a success. It returns the code with which SQS refused any other. An entry's id is its index.
func untilAnswered(handles []string, batch func([]string) ([]types.BatchResultErrorEntry, error)) (refusal string, _ error) {
	for attempt := 1; ; attempt++ {
		failed, err := batch(handles)
		var again []string
		for _, entry := range failed {
			code := aws.ToString(entry.Code)
			if i, _ := strconv.Atoi(aws.ToString(entry.Id)); entry.SenderFault && !awserr.Transient(code) {
				refusal = code
			} else if again = append(again, handles[i]); attempt == maxAttempts {
				err = fmt.Errorf("SQS answered %s %d times", code, attempt)
			}
		}
		if handles = again; err != nil || len(handles) == 0 {
			return refusal, err
		}
		time.Sleep(backoff.Grow(entryRetryDelay, attempt, callTimeout))
	}
}

// checkUnshared returns an error unless it is certain that no other queue's redrive policy names q.
func (q *deadQueue) checkUnshared(ctx context.Context) error {
	out, err := awscall.Do(ctx, "sqs:ListDeadLetterSourceQueues", q.client.ListDeadLetterSourceQueues, &sqs.ListDeadLetterSourceQueuesInput{QueueUrl: &q.URL})
	if err != nil {
		return fmt.Errorf("other queues may share %s (%w)", q.Name, err)
	}
	if at := slices.IndexFunc(out.QueueUrls, func(url string) bool { return path.Base(url) != q.source.Name }); at >= 0 {
		return fmt.Errorf("the queue %s also uses %s", path.Base(out.QueueUrls[at]), q.Name)
	}
	return nil
}
