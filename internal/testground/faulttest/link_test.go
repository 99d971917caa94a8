package faulttest_test

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/testground/emulator"
	"github.com/holdfast/holdfast/worker"
)

// link is the network between one worker and SQS. It delays and loses calls itself,
// and so can tell the referee both what SQS did and what the worker heard of it.
type link struct {
	client   worker.Client
	trial    *trial
	consumer *consumer
}

type option = func(*sqs.Options)

// carry makes a call across a network with the given fault.
func carry[Out any](ctx context.Context, l link, fault emulator.Fault, call func() (*Out, error)) (*Out, error) {
	if fault.Delay > 0 && !backoff.Sleep(ctx, fault.Delay) {
		return nil, ctx.Err()
	}
	out, err := call()
	switch {
	case fault.ReplyDelay > 0 && !backoff.Sleep(ctx, fault.ReplyDelay):
		return nil, ctx.Err()
	case fault.LoseReply, l.consumer.machine.dead():
		return nil, emulator.ErrConnectionLost
	}
	return out, err
}

func (l link) ReceiveMessage(ctx context.Context, in *sqs.ReceiveMessageInput, opts ...option) (*sqs.ReceiveMessageOutput, error) {
	fault := l.trial.linkFault()
	p := l.trial.referee.polling(l.consumer, fault, time.Duration(in.WaitTimeSeconds)*time.Second)
	out, err := carry(ctx, l, fault, func() (*sqs.ReceiveMessageOutput, error) {
		out, err := l.client.ReceiveMessage(ctx, in, opts...)
		l.trial.referee.answered(p, out, ctx.Err() != nil)
		return out, err
	})
	l.trial.referee.polled(p, err, ctx.Err())
	return out, err
}

func (l link) DeleteMessageBatch(ctx context.Context, in *sqs.DeleteMessageBatchInput, opts ...option) (*sqs.DeleteMessageBatchOutput, error) {
	return carry(ctx, l, l.trial.linkFault(), func() (*sqs.DeleteMessageBatchOutput, error) {
		return l.client.DeleteMessageBatch(ctx, in, opts...)
	})
}

func (l link) ChangeMessageVisibilityBatch(ctx context.Context, in *sqs.ChangeMessageVisibilityBatchInput, opts ...option) (*sqs.ChangeMessageVisibilityBatchOutput, error) {
	return carry(ctx, l, l.trial.linkFault(), func() (*sqs.ChangeMessageVisibilityBatchOutput, error) {
		return l.client.ChangeMessageVisibilityBatch(ctx, in, opts...)
	})
}

func (l link) GetQueueAttributes(ctx context.Context, in *sqs.GetQueueAttributesInput, opts ...option) (*sqs.GetQueueAttributesOutput, error) {
	return carry(ctx, l, l.trial.linkFault(), func() (*sqs.GetQueueAttributesOutput, error) {
		return l.client.GetQueueAttributes(ctx, in, opts...)
	})
}

func (l link) GetQueueUrl(ctx context.Context, in *sqs.GetQueueUrlInput, opts ...option) (*sqs.GetQueueUrlOutput, error) { //nolint:revive // the SDK's name
	return carry(ctx, l, l.trial.linkFault(), func() (*sqs.GetQueueUrlOutput, error) {
		return l.client.GetQueueUrl(ctx, in, opts...)
	})
}
