package sqsemu

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/emulator"
)

// Client serves a worker's calls without the SDK or HTTP, at a small part of
// their cost. Calls are counted and meet faults as usual. Options are ignored.
type Client struct {
	service *Service
	process *emulator.Process
}

// Client returns a client for p, which may be nil.
func (s *Service) Client(p *emulator.Process) *Client { return &Client{s, p} }

// ReceiveMessage is the SQS operation.
func (c *Client) ReceiveMessage(ctx context.Context, in *sqs.ReceiveMessageInput, _ ...func(*sqs.Options)) (*sqs.ReceiveMessageOutput, error) {
	return call(ctx, c, "sqs:ReceiveMessage", c.service.receiveMessage, in)
}

// SendMessage is the SQS operation.
func (c *Client) SendMessage(ctx context.Context, in *sqs.SendMessageInput, _ ...func(*sqs.Options)) (*sqs.SendMessageOutput, error) {
	return call(ctx, c, "sqs:SendMessage", c.service.sendMessage, in)
}

// SendMessageBatch is the SQS operation.
func (c *Client) SendMessageBatch(ctx context.Context, in *sqs.SendMessageBatchInput, _ ...func(*sqs.Options)) (*sqs.SendMessageBatchOutput, error) {
	return call(ctx, c, "sqs:SendMessageBatch", c.service.sendMessageBatch, in)
}

// DeleteMessageBatch is the SQS operation.
func (c *Client) DeleteMessageBatch(ctx context.Context, in *sqs.DeleteMessageBatchInput, _ ...func(*sqs.Options)) (*sqs.DeleteMessageBatchOutput, error) {
	return call(ctx, c, "sqs:DeleteMessageBatch", c.service.deleteMessageBatch, in)
}

// ChangeMessageVisibilityBatch is the SQS operation.
func (c *Client) ChangeMessageVisibilityBatch(ctx context.Context, in *sqs.ChangeMessageVisibilityBatchInput, _ ...func(*sqs.Options)) (*sqs.ChangeMessageVisibilityBatchOutput, error) {
	return call(ctx, c, "sqs:ChangeMessageVisibilityBatch", c.service.changeVisibilityBatch, in)
}

// GetQueueAttributes is the SQS operation.
func (c *Client) GetQueueAttributes(ctx context.Context, in *sqs.GetQueueAttributesInput, _ ...func(*sqs.Options)) (*sqs.GetQueueAttributesOutput, error) {
	return call(ctx, c, "sqs:GetQueueAttributes", c.service.getQueueAttributes, in)
}

// GetQueueUrl is the SQS operation.
func (c *Client) GetQueueUrl(ctx context.Context, in *sqs.GetQueueUrlInput, _ ...func(*sqs.Options)) (*sqs.GetQueueUrlOutput, error) { //nolint:revive // the SDK's name
	return call(ctx, c, "sqs:GetQueueUrl", c.service.getQueueURL, in)
}

func call[In, Out any](ctx context.Context, c *Client, action string, op func(context.Context, *In) (*Out, error), in *In) (*Out, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var out *Out
	err := c.process.Call(ctx, func(ctx context.Context) error {
		return c.service.cloud.Do(ctx, action, func() (err error) {
			out, err = op(ctx, in)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return out, nil
}
