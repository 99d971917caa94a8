package workertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/jobhook"
	"github.com/holdfast/holdfast/worker"
)

// run is one call of [Queue.Run], and its worker's client and sender.
type run struct {
	*sqsemu.Client
	q       *Queue
	worker  *worker.Worker
	onEvent func(worker.Event)
	parks   bool // the test set RetryFor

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

// maxSkips is how many of a job's deferrals are not waited for. A handler that waits for a time would otherwise spin.
const maxSkips = 64

// SendMessage adds each copy to its job.
func (r *run) SendMessage(ctx context.Context, in *sqs.SendMessageInput, _ ...func(*sqs.Options)) (*sqs.SendMessageOutput, error) {
	if *in.QueueUrl != r.q.queue.URL {
		return r.Client.SendMessage(ctx, in) // a dead letter
	}
	record := attribute.ReadRecord(in.MessageAttributes)
	skip := r.skips(record)
	if skip {
		record.NotBefore = 0
	}
	record.Checkpoint = r.q.carried(record)
	in.MessageAttributes[attribute.Copy] = record.Value()
	out, err := r.Client.SendMessage(ctx, in)
	if err != nil {
		return nil, err
	}
	r.q.mu.Lock()
	defer r.q.mu.Unlock()
	j := r.q.job(record.FirstID)
	j.message, j.earlier, j.skipDelay = *out.MessageId, record.Receives, skip
	if n := len(j.checkpoints); record.Checkpoint != nil && (n == 0 || !bytes.Equal(j.checkpoints[n-1], record.Checkpoint)) {
		j.checkpoints = append(j.checkpoints, record.Checkpoint)
	}
	return out, nil
}

// carried is the checkpoint that a copy may have. After a lost lease that is the one which its message came with.
func (q *Queue) carried(record attribute.Record) []byte {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch j := q.job(record.FirstID); {
	case len(j.attempts) == 0 || !j.attempts[len(j.attempts)-1].leaseLost:
		return record.Checkpoint
	case len(j.checkpoints) > 0:
		return j.checkpoints[len(j.checkpoints)-1]
	}
	return nil
}

// skips reports whether a copy's delay is only recorded.
func (r *run) skips(record attribute.Record) bool {
	switch now := time.Now(); {
	case record.FailingSince != 0:
		return !r.parks
	case record.LastError != "" || r.taking.Err() != nil:
		return true
	case now == now.Round(0): //nolint:staticcheck // only a synctest bubble's time has no monotonic reading
		return false
	}
	r.q.mu.Lock()
	defer r.q.mu.Unlock()
	j := r.q.job(record.FirstID)
	j.skips++
	return j.skips <= maxSkips
}

// watch gives each message an attempt, and calls the handler.
func (r *run) watch(ctx context.Context, handle func(context.Context) error, messages ...*worker.Message) error {
	q := r.q
	ctx, cancel := context.WithCancelCause(ctx)
	attempts := make([]*attempt, len(messages))
	q.mu.Lock()
	r.stopping = worker.Stopping(ctx)
	for i, m := range messages {
		attempts[i] = q.job(m.ID).attemptFor(cancel)
	}
	q.mu.Unlock()
	defer func() {
		cancel(nil)
		q.mu.Lock()
		defer q.mu.Unlock()
		for _, a := range attempts {
			a.cancel = nil
		}
	}()

	err := handle(ctx)
	if errors.Is(err, jobhook.ErrAgain) {
		q.mu.Lock()
		defer q.mu.Unlock()
		attempts[0].again = true
	}
	if errors.Is(context.Cause(ctx), worker.ErrLeaseLost) {
		return withLostLease(err)
	}
	return err
}

// withLostLease names the cause in an error that wraps ctx.Err(). The worker knows nothing
// of LoseLease, and would take Discard(ctx.Err()) for the handler's own choice.
//
//nolint:errorlint // only these two, bare, are special
func withLostLease(err error) error {
	if each, ok := err.(worker.BatchErrors); ok {
		each = slices.Clone(each)
		for i := range each {
			each[i] = withLostLease(each[i])
		}
		return each
	}
	if err != context.Canceled && errors.Is(err, context.Canceled) {
		return fmt.Errorf("%w: %w", worker.ErrLeaseLost, err)
	}
	return err
}

// event records e, and ends any wait that it tells of.
func (r *run) event(e worker.Event) {
	j, leaseLost := r.q.record(e)
	switch {
	case e.Kind == worker.EventAbandoned:
		r.q.stop(r, 0) // its slot may never come back
		fallthrough
	case e.Kind == worker.EventReleased:
		r.q.queue.Lapse(j.message, e.ReceiveCount-j.earlier)
	case e.Kind == worker.EventCopied && j.skipDelay:
		r.q.queue.Lapse(j.message, 0)
	}
	if r.onEvent == nil {
		return
	}
	if leaseLost {
		r.onEvent(worker.Event{Kind: worker.EventLeaseLost, Time: e.Time, Queue: e.Queue, MessageID: e.MessageID, ReceiveCount: e.ReceiveCount, Err: worker.ErrLeaseLost})
	}
	r.onEvent(e)
}
