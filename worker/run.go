package worker

import (
	"context"
	"sync"
	"sync/atomic"
)

// run is one call of [Worker.Run]. It owns every goroutine but a handler's.
type run struct {
	*Worker
	stop  *stop
	queue *queue

	// Renewals, deletes and hand-backs each go their own way, so that none queues behind another.
	leases            *keeper
	deletes, releases *outbox

	polls, jobs, chores sync.WaitGroup
	pollsDone           chan struct{}
	done                chan struct{}
	interrupted         atomic.Bool // the stop had to cancel a handler, or give up a delete
}

func newRun(ctx context.Context, w *Worker) *run {
	r := &run{
		Worker: w, stop: newStop(ctx, w.cfg.ShutdownGrace), queue: newQueue(w.client, w.ref),
		pollsDone: make(chan struct{}), done: make(chan struct{}),
	}
	r.leases = newKeeper(r.stop.settling, w.cfg.MinLease, w.cfg.MaxLease, r.queue.changeVisibility, w.report)
	r.deletes = newOutbox(r.stop, w.intake, r.sendDeletes)
	r.releases = newOutbox(r.stop, w.intake, r.queue.changeVisibility)
	w.intake.restart()
	return r
}

// serve works until the stop, and returns when every job is settled.
func (r *run) serve() error {
	if err := r.open(); err != nil {
		return err
	}
	err := r.poll()
	r.polls.Wait()
	close(r.pollsDone)
	r.jobs.Wait()
	return err
}

func (r *run) close() {
	r.stop.close()
	r.chores.Wait()
	r.leases.close()
	r.deletes.close()
	r.releases.close()
	r.queue.pool.close()
	r.report.flush()
}
