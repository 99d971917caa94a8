package worker

import (
	"context"
	"sync"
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
	r.settings = &settingsReader{queue: r.queue, report: w.report}
	r.poller = newPoller(w.cfg, r.stop, r.queue, r.settings, w.slots, w.report, &w.polling)
	r.settler = newSettler(w.cfg, r.stop, r.queue, r.settings, r.poller, w.report, &w.deleting)
	r.jobs = &jobRunner{handler: w.handler, cfg: w.cfg, stop: r.stop, slots: w.slots, poller: r.poller, settler: r.settler, report: w.report}
	return r
}

// serve works until the stop, and returns when every message is settled.
func (r *run) serve() error {
	if err := r.poller.findQueue(); err != nil || r.stop.stopping() {
		return err
	}
	if err := r.settings.start(r.stop.receiveCtx, &r.background); err != nil {
		return err
	}
	err := r.poller.run(r.jobs.start)
	r.jobs.unsettled.Wait()
	return err
}

func (r *run) close() {
	r.stop.close()
	r.background.Wait()
	r.settler.close()
	r.queue.pool.close()
	r.report.flush()
}
