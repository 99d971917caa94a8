package faulttest_test

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/worker"
)

// link is the network between one worker and SQS. It delays and loses calls itself,
// and so can tell the referee both what SQS did and what the worker heard of it.
type link struct {
	client   sqsClient
	trial    *trial
	consumer *consumer
}

type sqsClient interface {
	worker.Client
	worker.Sender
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
	fault := l.trial.linkFault(actionReceive)
	p := l.trial.referee.polling(l.consumer, fault, time.Duration(in.WaitTimeSeconds)*time.Second)
	out, err := carry(ctx, l, fault, func() (*sqs.ReceiveMessageOutput, error) {
		out, err := l.client.ReceiveMessage(ctx, in, opts...)
		l.trial.referee.answered(p, out, ctx.Err() != nil)
		return out, err
	})
	l.trial.referee.polled(p, err, ctx.Err())
	l.consumer.pollFailed.markIf(err != nil)
	l.consumer.pollAnswered.markIf(err == nil)
	return out, err
}

func (l link) SendMessage(ctx context.Context, in *sqs.SendMessageInput, opts ...option) (*sqs.SendMessageOutput, error) {
	l.consumer.settling.Add(1)
	defer l.consumer.settling.Add(-1)
	from := l.trial.referee.sending(in)
	out, err := carry(ctx, l, l.trial.linkFault(actionSend), func() (*sqs.SendMessageOutput, error) {
		return l.client.SendMessage(ctx, in, opts...)
	})
	l.trial.referee.sent(from, err)
	if err == nil && l.trial.roll(l.trial.CrashesAfterSend) {
		l.trial.crash(l.consumer.machine)
	}
	return out, err
}

func (l link) DeleteMessageBatch(ctx context.Context, in *sqs.DeleteMessageBatchInput, opts ...option) (*sqs.DeleteMessageBatchOutput, error) {
	l.consumer.settling.Add(1)
	defer l.consumer.settling.Add(-1)
	out, err := carry(ctx, l, l.trial.linkFault(actionDelete), func() (*sqs.DeleteMessageBatchOutput, error) {
		return l.client.DeleteMessageBatch(ctx, in, opts...)
	})
	l.consumer.settleFailed.markIf(err != nil || len(out.Failed) > 0)
	return out, err
}

func (l link) ChangeMessageVisibilityBatch(ctx context.Context, in *sqs.ChangeMessageVisibilityBatchInput, opts ...option) (*sqs.ChangeMessageVisibilityBatchOutput, error) {
	l.consumer.settling.Add(1)
	defer l.consumer.settling.Add(-1)
	out, err := carry(ctx, l, l.trial.linkFault(actionChange), func() (*sqs.ChangeMessageVisibilityBatchOutput, error) {
		return l.client.ChangeMessageVisibilityBatch(ctx, in, opts...)
	})
	l.consumer.settleFailed.markIf(err != nil || len(out.Failed) > 0)
	return out, err
}

func (l link) GetQueueAttributes(ctx context.Context, in *sqs.GetQueueAttributesInput, opts ...option) (*sqs.GetQueueAttributesOutput, error) {
	out, err := carry(ctx, l, l.trial.linkFault(actionAttributes), func() (*sqs.GetQueueAttributesOutput, error) {
		return l.client.GetQueueAttributes(ctx, in, opts...)
	})
	if err == nil {
		l.consumer.informed.Store(true)
	}
	return out, err
}

func (l link) GetQueueUrl(ctx context.Context, in *sqs.GetQueueUrlInput, opts ...option) (*sqs.GetQueueUrlOutput, error) { //nolint:revive // the SDK's name
	own := *in.QueueName == l.consumer.queue.Name
	if !own { // but its dead-letter queue, on the way to a send
		l.consumer.settling.Add(1)
		defer l.consumer.settling.Add(-1)
	}
	out, err := carry(ctx, l, l.trial.linkFault(actionURL), func() (*sqs.GetQueueUrlOutput, error) {
		return l.client.GetQueueUrl(ctx, in, opts...)
	})
	l.consumer.pollFailed.markIf(own && err != nil)
	l.consumer.pollAnswered.markIf(own && err == nil)
	return out, err
}
