package worker

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/awserr"
)

// run is one call of [Worker.Run]. It joins the parts, and owns every goroutine but a handler's.
type run struct {
	stop     *shutdown
	queue    *queue
	settings *settingsReader
	poller   *poller
	settler  *settler
	jobs     *jobRunner
	report   *reporter

	background sync.WaitGroup
	done       chan struct{}
}

func newRun(ctx context.Context, w *Worker) *run {
	cfg := w.cfg
	r := &run{stop: newShutdown(ctx, cfg.ShutdownGrace), queue: newQueue(w.client, w.ref), report: w.report, done: make(chan struct{})}
	r.settings = &settingsReader{queue: r.queue, report: w.report, inUse: make(chan struct{}, 1)}
	r.poller = &poller{
		lease: cfg.MinLease, batchSize: w.batch.Size, protector: cfg.Protector,
		stop: r.stop, queue: r.queue, settings: r.settings, share: w.share, pause: &w.pause, breaker: &w.breaker, report: w.report,
		health: failureStreak{staleAfter: pollStaleAfter}, done: make(chan struct{}),
		pace: pace{maxPolls: 1, roundTrip: maxRoundTrip}, lastPoll: time.Now(),
	}
	r.settler = &settler{
		sender: cfg.Sender, stop: r.stop, queue: r.queue, settings: r.settings, breaker: &w.breaker, returns: &w.returns, report: w.report,
		pollsDone: r.poller.done, callTook: r.poller.callTook,
	}
	r.settler.start(cfg.MinLease, cfg.MaxLease)
	r.jobs = &jobRunner{
		handle: w.handle, batch: w.batch, jobTimeout: cfg.JobTimeout, stallTimeout: cfg.StallTimeout, backoff: cfg.Backoff,
		stop: r.stop, share: w.share, protection: &w.protection, breaker: &w.breaker, running: &w.jobs,
		poller: r.poller, settler: r.settler, report: w.report,
	}
	r.poller.listener = r.jobs
	w.share.join()
	return r
}

// serve works until the stop, and returns when every message is settled.
func (r *run) serve() error {
	mismatch := r.queue.hostMismatch(r.stop.receiveCtx)
	if mismatch != "" {
		r.report.log.Warn("the client will not call the host in the queue's URL", slog.String("cure", mismatch))
	}
	err := r.poll()
	r.poller.close()
	r.jobs.unsettled.Wait()
	r.settler.recall(r.settler.breaker.idle(true))
	r.settler.recalls.Wait()
	if err != nil && mismatch != "" {
		return fmt.Errorf("%w; %s", err, mismatch)
	}
	return err
}

// poll finds the queue, reads its settings, and polls until the stop.
func (r *run) poll() error {
	if err := r.poller.findQueue(); err != nil || r.stop.stopping() {
		return err
	}
	began := time.Now()
	err := r.settings.read(r.stop.receiveCtx)
	if awserr.NoQueue(err) {
		return err
	}
	if err == nil {
		r.poller.firstCallTook(time.Since(began))
	}
	r.background.Go(func() { r.settings.refresh(r.stop.flushCtx, r.settler.holdsMessages) })
	return r.poller.run()
}

func (r *run) close() {
	r.stop.close()
	r.background.Wait()
	r.settler.close()
	r.queue.pool.close()
	r.report.flush()
}
