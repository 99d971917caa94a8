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
	r := &run{stop: newShutdown(ctx, w.cfg.ShutdownGrace), queue: newQueue(w.client, w.ref), report: w.report, done: make(chan struct{})}
	r.settings = &settingsReader{queue: r.queue, report: w.report, inUse: make(chan struct{}, 1)}
	r.poller = newPoller(w.cfg, r.stop, r.queue, r.settings, w.slots, w.report, &w.polling)
	r.settler = newSettler(w.cfg, r.stop, r.queue, r.settings, r.poller, w.report, &w.deleting)
	r.jobs = &jobRunner{handler: w.handler, cfg: w.cfg, stop: r.stop, slots: w.slots, poller: r.poller, settler: r.settler, report: w.report}
	return r
}

// serve works until the stop, and returns when every message is settled.
func (r *run) serve() error {
	mismatch := r.queue.hostMismatch(r.stop.receiveCtx)
	if mismatch != "" {
		r.report.log.Warn("the client will not call the host in the queue's URL", slog.String("cure", mismatch))
	}
	err := r.work()
	if err != nil && mismatch != "" {
		return fmt.Errorf("%w; %s", err, mismatch)
	}
	return err
}

func (r *run) work() error {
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

	defer r.jobs.unsettled.Wait()
	return r.poller.run(r.jobs.start)
}

func (r *run) close() {
	r.stop.close()
	r.background.Wait()
	r.settler.close()
	r.queue.pool.close()
	r.report.flush()
}
