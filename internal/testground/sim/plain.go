package sim

import (
	"context"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
)

const (
	// plainLease is the queue's visibility timeout, which a plain worker renews when half has passed.
	plainLease = 2 * time.Minute
	// plainRest is spent unprotected after an empty poll. Many hand-written loops
	// leave it out, and then an idle machine is hardly ever free to be stopped.
	plainRest = 15 * time.Second
	// The pause after a failed call or a refusal grows from the first of these to the second.
	plainRetry, plainRetryLimit = 5 * time.Second, time.Minute
)

// plainWorker is what Holdfast is compared with: a careful worker of the usual
// kind. It heartbeats, takes no more than it can run, and after SIGTERM works on until it is killed.
type plainWorker struct {
	*world
	process  *emulator.Process
	client   *sqsemu.Client
	failures int // polls in a row that failed or were refused protection

	setFlag func(ctx context.Context, on bool) error // nil without protection
	holders chan int                                 // polls and jobs; taking the count is the lock
}

func newPlainWorker(w *world, p *emulator.Process) *plainWorker {
	pw := &plainWorker{world: w, process: p, client: w.sqs.Client(p), holders: make(chan int, 1)}
	pw.holders <- 0
	if w.cfg.Setup == HandWritten || w.cfg.Setup == HandChecked {
		pw.setFlag = w.fleet.flag(p)
	}
	return pw
}

func (w *plainWorker) run(ctx context.Context) {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	slots := make(chan struct{}, w.cfg.Concurrency)
	for ctx.Err() == nil {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return
		}
		m, pause := w.poll(ctx)
		if m == nil {
			<-slots
			backoff.Sleep(ctx, pause)
			continue
		}
		jobs.Go(func() {
			w.handle(context.WithoutCancel(ctx), m)
			<-slots
		})
	}
}

// poll returns a message, for which protection is held, or else how long to pause.
func (w *plainWorker) poll(ctx context.Context) (*types.Message, time.Duration) {
	if w.hold(ctx) != nil {
		return nil, w.failed()
	}
	out, err := w.client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{QueueUrl: &w.queue.URL, WaitTimeSeconds: 20})
	if err == nil {
		w.failures = 0
	}
	if err == nil && len(out.Messages) > 0 {
		return &out.Messages[0], 0
	}
	w.letGo(ctx)
	switch {
	case err != nil:
		return nil, w.failed()
	case w.setFlag != nil:
		return nil, plainRest
	}
	return nil, 0
}

func (w *plainWorker) failed() (pause time.Duration) {
	w.failures++
	return backoff.Grow(plainRetry, w.failures, plainRetryLimit)
}

// handle ignores the errors of its calls, which fail only once the process is dead.
func (w *plainWorker) handle(ctx context.Context, m *types.Message) {
	defer w.letGo(ctx)
	beating, stop := context.WithCancel(ctx)
	var heart sync.WaitGroup
	heart.Go(func() {
		for backoff.Sleep(beating, plainLease/2) {
			_, _ = w.client.ChangeMessageVisibilityBatch(beating, &sqs.ChangeMessageVisibilityBatchInput{
				QueueUrl: &w.queue.URL,
				Entries: []types.ChangeMessageVisibilityBatchRequestEntry{
					{Id: new("0"), ReceiptHandle: m.ReceiptHandle, VisibilityTimeout: int32(plainLease / time.Second)},
				},
			})
		}
	})
	err := w.work(ctx, w.process, *m.Body)
	stop()
	heart.Wait()
	if err == nil {
		_, _ = w.client.DeleteMessageBatch(ctx, &sqs.DeleteMessageBatchInput{
			QueueUrl: &w.queue.URL, Entries: []types.DeleteMessageBatchRequestEntry{{Id: new("0"), ReceiptHandle: m.ReceiptHandle}},
		})
	}
}

// hold turns protection on before every poll.
func (w *plainWorker) hold(ctx context.Context) (err error) {
	if w.setFlag == nil {
		return nil
	}
	n := <-w.holders
	if err = w.setFlag(ctx, true); err == nil {
		n++
	}
	w.holders <- n
	return err
}

// letGo turns it off when no poll or job is left.
func (w *plainWorker) letGo(ctx context.Context) {
	if w.setFlag == nil {
		return
	}
	n := <-w.holders - 1
	if n == 0 {
		_ = w.setFlag(ctx, false) // the next poll sets it again in any case
	}
	w.holders <- n
}
