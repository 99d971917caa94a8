package workertest

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/holdfast/holdfast/worker"
)

// Run works the queue with h until every message is deleted or dead-lettered, or
// until a [Queue.Stop] is over. It may be called again, as the next worker.
//
// cfg.Queue and cfg.Sender are ignored, and a nil cfg.Logger logs nothing. The breaker is off unless
// cfg.FailureThreshold is set, and a job that fails with no new checkpoint is not parked unless cfg.RetryFor is.
//
// A parked job does wait, so set RetryFor only in a [testing/synctest] bubble. So does a deferred one
// there. On the real clock a job's first 64 deferrals are not waited for. With FIFO or
// NoCopies every one is, so use a bubble.
//
// Run returns the error of [worker.New] or [worker.Worker.Run]. If ctx ends first, it cancels
// the handlers and returns ctx's error. An abandoned handler stops it in the same way.
func (q *Queue) Run(ctx context.Context, h worker.Handler, cfg worker.Config) error {
	return q.run(ctx, cfg, func(r *run, cfg worker.Config) (*worker.Worker, error) {
		if h == nil {
			return worker.New(r, nil, cfg) // which refuses it
		}
		return worker.New(r, func(ctx context.Context, m *worker.Message) error {
			return r.watch(ctx, func(ctx context.Context) error { return h(ctx, m) }, m)
		}, cfg)
	})
}

// RunBatch is [Queue.Run] for a handler that takes batches. A batch that is not full
// does wait for batch.Wait, so keep that short, or use a [testing/synctest] bubble.
func (q *Queue) RunBatch(ctx context.Context, h worker.BatchHandler, cfg worker.Config, batch worker.BatchConfig) error {
	return q.run(ctx, cfg, func(r *run, cfg worker.Config) (*worker.Worker, error) {
		if h == nil {
			return worker.NewBatch(r, nil, cfg, batch) // which refuses it
		}
		return worker.NewBatch(r, func(ctx context.Context, messages []*worker.Message) error {
			return r.watch(ctx, func(ctx context.Context) error { return h(ctx, messages) }, messages...)
		}, cfg, batch)
	})
}

func (q *Queue) run(ctx context.Context, cfg worker.Config, newWorker func(*run, worker.Config) (*worker.Worker, error)) error {
	q.once.Do(q.create)
	r := &run{Client: q.service.Client(nil), q: q, onEvent: cfg.OnEvent}
	r.taking, r.endTaking = context.WithCancel(context.Background())
	defer r.endTaking()
	cfg.Queue, cfg.Sender, cfg.OnEvent = q.queue.URL, r, r.event
	cfg.FailureThreshold, cfg.RetryFor = cmp.Or(cfg.FailureThreshold, -1), cmp.Or(cfg.RetryFor, -1)
	r.parks = cfg.RetryFor > 0
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	var err error
	if r.worker, err = newWorker(r, cfg); err != nil {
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
// then returns nil, or [worker.Discard] for a reason of its own, the message is delivered again
// with the checkpoint that it came with.
// The others in its batch are cancelled too, and fare as the handler's error says.
func (q *Queue) LoseLease(id string) bool {
	q.once.Do(q.create)
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, a := range q.job(id).attempts {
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
