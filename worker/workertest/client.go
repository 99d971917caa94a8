package workertest

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// run is one call of [Queue.Run], and its worker's client and sender.
type run struct {
	*sqsemu.Client
	q         *Queue
	worker    *worker.Worker
	onEvent   func(worker.Event)
	hasSender bool // in the test's own Config

	taking    context.Context // ends with the first stop
	endTaking context.CancelFunc
	stopping  <-chan struct{} // guarded by q.mu
	chores    sync.WaitGroup
}

// ReceiveMessage does its own waiting. The emulator's long poll, like SQS's,
// would hold up a stop, and then take a message from the next run.
func (r *run) ReceiveMessage(ctx context.Context, in *sqs.ReceiveMessageInput, _ ...func(*sqs.Options)) (*sqs.ReceiveMessageOutput, error) {
	over, look := time.After(time.Duration(in.WaitTimeSeconds)*time.Second), *in
	look.WaitTimeSeconds = 0
	for r.taking.Err() == nil {
		change := r.q.nextChange()
		if out, err := r.Client.ReceiveMessage(ctx, &look); err != nil || len(out.Messages) > 0 {
			return out, err
		}
		select {
		case <-change:
		case <-r.taking.Done():
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-over:
			return &sqs.ReceiveMessageOutput{}, nil
		}
	}
	return &sqs.ReceiveMessageOutput{}, nil
}

var errNoSender = &smithy.GenericAPIError{Code: "NoSender", Message: "Config.Sender is not set, so only a checkpoint is copied", Fault: smithy.FaultClient}

// SendMessage adds each copy to its job.
func (r *run) SendMessage(ctx context.Context, in *sqs.SendMessageInput, _ ...func(*sqs.Options)) (*sqs.SendMessageOutput, error) {
	if *in.QueueUrl != r.q.queue.URL {
		return r.Client.SendMessage(ctx, in) // a dead letter
	}
	var record struct {
		FirstID    string
		Copies     int // 0 if the checkpoint is new
		Checkpoint []byte
	}
	if err := json.Unmarshal([]byte(*in.MessageAttributes["holdfast"].StringValue), &record); err != nil {
		return nil, err
	}
	if record.Checkpoint == nil && !r.hasSender {
		return nil, errNoSender
	}
	out, err := r.Client.SendMessage(ctx, in)
	if err != nil {
		return nil, err
	}
	r.q.mu.Lock()
	defer r.q.mu.Unlock()
	j := r.q.job(record.FirstID)
	j.messages = append(j.messages, *out.MessageId)
	if record.Copies == 0 {
		j.checkpoints = append(j.checkpoints, record.Checkpoint)
	}
	return out, nil
}

// watch gives each message an attempt, and returns the handler's context.
func (r *run) watch(ctx context.Context, messages ...*worker.Message) (_ context.Context, returned func()) {
	q := r.q
	ctx, cancel := context.WithCancelCause(ctx)
	attempts := make([]*attempt, len(messages))
	q.mu.Lock()
	defer q.mu.Unlock()
	r.stopping = worker.Stopping(ctx)
	for i, m := range messages {
		attempts[i] = &attempt{message: *m.Raw.MessageId, receive: m.ReceiveCount, cancel: cancel}
		j := q.job(m.ID)
		j.attempts = append(j.attempts, attempts[i])
	}
	return ctx, func() {
		cancel(nil)
		q.mu.Lock()
		defer q.mu.Unlock()
		for _, a := range attempts {
			a.cancel = nil
		}
	}
}

// event records e, and ends any wait that it tells of.
func (r *run) event(e worker.Event) {
	message, leaseLost := r.q.record(e)
	switch e.Kind {
	case worker.EventAbandoned:
		r.q.stop(r, 0) // its slot may never come back
		r.q.queue.Lapse(message, e.ReceiveCount)
	case worker.EventReleased:
		r.q.queue.Lapse(message, e.ReceiveCount)
	case worker.EventCopied:
		r.q.queue.Lapse(message, 0)
	}
	if r.onEvent == nil || e.Kind == worker.EventCopyFailed && !r.hasSender {
		return
	}
	if leaseLost {
		lost := e
		lost.Kind, lost.Duration, lost.Err = worker.EventLeaseLost, 0, worker.ErrLeaseLost
		r.onEvent(lost)
	}
	r.onEvent(e)
}
