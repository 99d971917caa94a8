package workertest

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/testground/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// Run works the queue with h until every message is deleted or dead-lettered, or
// until a [Queue.Stop] is over. It may be called again, as the next worker.
//
// cfg.Queue is ignored, and a nil cfg.Logger logs nothing. Run returns the error
// of [worker.New] or [worker.Worker.Run]. If ctx ends first, it cancels the
// handlers and returns ctx's error. An abandoned handler stops it in the same way.
func (q *Queue) Run(ctx context.Context, h worker.Handler, cfg worker.Config) error {
	q.once.Do(q.create)
	r := &run{Client: q.service.Client(nil), q: q, onEvent: cfg.OnEvent}
	r.taking, r.endTaking = context.WithCancel(context.Background())
	defer r.endTaking()
	cfg.Queue, cfg.OnEvent = q.queue.URL, r.event
	cfg.FailureThreshold = cmp.Or(cfg.FailureThreshold, -1)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	var err error
	if r.worker, err = worker.New(r, r.watch(h), cfg); err != nil {
		return err
	}
	if !q.swap(nil, r) {
		return worker.ErrRunning
	}

	running, returned := context.WithCancel(ctx)
	r.chores.Go(func() {
		q.awaitEmpty(running)
		q.stop(r, 0)
	})
	err = r.worker.Run(context.WithoutCancel(ctx))
	returned()
	q.swap(r, nil)
	r.chores.Wait()
	if err == nil && q.queue.Depth().Unsettled() > 0 {
		return ctx.Err()
	}
	return err
}

// Stop begins to stop the worker, as a SIGTERM or a lifecycle hook would: when it
// returns, [worker.Stopping] is closed. After grace, handlers that still run are
// cancelled with [worker.ErrShutdown]. Outside [Queue.Run] it does nothing.
func (q *Queue) Stop(grace time.Duration) {
	q.mu.Lock()
	r := q.current
	q.mu.Unlock()
	if r == nil {
		return
	}
	if stopping := q.stop(r, grace); stopping != nil {
		<-stopping
	}
}

// LoseLease cancels the handler that is running a message with
// [worker.ErrLeaseLost], and reports whether there was one. Unless the handler
// then returns nil or [worker.Discard], the message is delivered again.
func (q *Queue) LoseLease(id string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, a := range q.attempts[id] {
		if a.cancel != nil {
			// A worker would find out only at its next renewal, many seconds away.
			a.leaseLost = true
			a.cancel(worker.ErrLeaseLost)
			return true
		}
	}
	return false
}

// swap makes next the current run, if prev is.
func (q *Queue) swap(prev, next *run) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.current != prev {
		return false
	}
	q.current = next
	return true
}

// stop drains r's worker. It returns [worker.Stopping], or nil if no handler has been called.
func (q *Queue) stop(r *run, grace time.Duration) <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.current != r {
		return nil
	}
	r.endTaking()
	r.chores.Go(func() {
		budget, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		_ = r.worker.Drain(budget) // the fates tell whether it had to cancel anything
	})
	return r.stopping
}

func (q *Queue) awaitEmpty(ctx context.Context) {
	for ctx.Err() == nil {
		change := q.nextChange()
		if q.queue.Depth().Unsettled() == 0 {
			return
		}
		select {
		case <-change:
		case <-ctx.Done():
		}
	}
}

// run is one call of [Queue.Run], and its worker's client.
type run struct {
	*sqsemu.Client
	q       *Queue
	worker  *worker.Worker
	onEvent func(worker.Event)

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

// watch gives each call of h an attempt.
func (r *run) watch(h worker.Handler) worker.Handler {
	if h == nil {
		return nil // for worker.New to refuse
	}
	q := r.q
	return func(ctx context.Context, m *worker.Message) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		a := &attempt{receive: m.ReceiveCount, cancel: cancel}
		q.mu.Lock()
		q.attempts[m.ID], r.stopping = append(q.attempts[m.ID], a), worker.Stopping(ctx)
		q.mu.Unlock()
		defer func() {
			q.mu.Lock()
			defer q.mu.Unlock()
			a.cancel = nil
		}()
		return h(ctx, m)
	}
}

func (r *run) event(e worker.Event) {
	leaseLost := r.q.record(e)
	if e.Kind == worker.EventAbandoned {
		r.q.stop(r, 0) // its slot may never come back
	}
	if e.Kind == worker.EventReleased || e.Kind == worker.EventAbandoned {
		r.q.queue.Lapse(e.MessageID, e.ReceiveCount)
	}
	if r.onEvent == nil {
		return
	}
	if leaseLost {
		lost := e
		lost.Kind, lost.Duration, lost.Err = worker.EventLeaseLost, 0, worker.ErrLeaseLost
		r.onEvent(lost)
	}
	r.onEvent(e)
}
