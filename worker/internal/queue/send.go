package queue

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/awserr"
)

// Sender is worker.Sender.
type Sender interface {
	SendMessage(context.Context, *sqs.SendMessageInput, ...func(*sqs.Options)) (*sqs.SendMessageOutput, error)
}

// CanSend reports whether there is a sender.
func (q *Queue) CanSend() bool { return q.sender != nil }

// Send sends one message, to this queue or its dead-letter queue.
func (q *Queue) Send(ctx context.Context, in *sqs.SendMessageInput) error {
	opts := []func(*sqs.Options){q.Ref.InRegion, withoutRetries}
	if sdk, ok := q.sender.(*sqs.Client); ok && q.client == Client(sdk) { // for which the connection pool was made
		opts = q.opts
	}
	_, err := call(ctx, q, q.sender.SendMessage, in, opts)
	if awserr.KeyDenied(err) {
		return fmt.Errorf("access denied: allow kms:GenerateDataKey on the queue's key: %w", err)
	}
	return awserr.Explain("sqs:SendMessage", err)
}

// SendDenied reports whether a send failed for want of a permission.
func SendDenied(err error) bool { return awserr.Denied(err) || awserr.KeyDenied(err) }

// DeadLetterURL finds the redrive policy's dead-letter queue.
func (q *Queue) DeadLetterURL(ctx context.Context) (string, error) {
	dead := q.Attributes().DeadLetters
	if dead.Name == "" {
		return "", errors.New("the queue has no redrive policy, or sqs:GetQueueAttributes is not allowed")
	}
	if url, ok := q.deadLetterURLs.Load(dead); ok {
		return url.(string), nil
	}
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	url, err := dead.Resolve(ctx, q.client, q.opts...)
	if beside := dead.URLBeside(q.URL); (err != nil || url == q.URL) && beside != "" {
		url, err = beside, nil
	}
	if err == nil {
		q.deadLetterURLs.Store(dead, url)
	}
	return url, err
}
