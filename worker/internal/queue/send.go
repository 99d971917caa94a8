package queue

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/queueref"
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
	if awserr.Code(err) == codeKMSDenied {
		return fmt.Errorf("access denied: allow kms:GenerateDataKey on the queue's key: %w", err)
	}
	return awserr.Explain("sqs:SendMessage", err)
}

// SendDenied reports whether a send failed for want of a permission.
func SendDenied(err error) bool { return awserr.Denied(err) || awserr.Code(err) == codeKMSDenied }

// DeadLetterURL finds the redrive policy's dead-letter queue.
func (q *Queue) DeadLetterURL(ctx context.Context) (string, error) {
	arn := q.Attributes().DeadLetterARN
	if url, ok := q.deadLetterURLs.Load(arn); ok {
		return url.(string), nil
	}
	parts := strings.Split(arn, ":")
	if len(parts) != arnParts {
		return "", errors.New("the queue has no redrive policy, or sqs:GetQueueAttributes is not allowed")
	}
	ref := queueref.Ref{Account: parts[4], Name: parts[5], Region: q.Ref.Region}
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	url, err := ref.Resolve(ctx, q.client, q.opts...)
	// AWS's own URLs end in ACCOUNT/NAME, so there no permission to ask is needed.
	if folder, _ := path.Split(q.URL); (err != nil || url == q.URL) && path.Base(folder) == ref.Account {
		url, err = folder+ref.Name, nil
	}
	if err == nil {
		q.deadLetterURLs.Store(arn, url)
	}
	return url, err
}
