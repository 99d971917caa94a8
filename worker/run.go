package worker

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/holdfast/holdfast/worker/internal/fate"
	"github.com/holdfast/holdfast/worker/internal/intake"
	"github.com/holdfast/holdfast/worker/internal/queue"
	"github.com/holdfast/holdfast/worker/internal/settle"
	"github.com/holdfast/holdfast/worker/internal/stop"
	"github.com/holdfast/holdfast/worker/internal/streak"
)

// maxInFlight is how many messages SQS lets a queue have in flight.
const maxInFlight = 120_000

// run is one call of [Worker.Run]. It joins the parts, and owns every goroutine but an abandoned handler's.
type run struct {
	*Worker
	stop    *stop.Stop
	queue   *queue.Queue
	settler *settle.Settler
	intake  *intake.Intake

	faults        streak.Streak  // that the tracker reports of its store
	jobs, busy    sync.WaitGroup // every goroutine, and the jobs that have not been abandoned
	onlyAbandoned chan struct{}  // closed when the stop has no other job to wait for
	checkpointed  chan struct{}  // has a value after a checkpoint
	done          chan struct{}
}

func newRun(ctx context.Context, w *Worker) *run {
	cfg := w.cfg
	r := &run{
		Worker: w, stop: stop.New(ctx, cfg.ShutdownGrace, ErrShutdown), faults: streak.Streak{Calls: "calls that jobs need", StaleAfter: time.Minute},
		onlyAbandoned: make(chan struct{}), checkpointed: make(chan struct{}, 1), done: make(chan struct{}),
	}
	r.queue = queue.New(r.stop.Settling, w.client, cfg.Sender, w.ref, w.report.log)
	r.settler = settle.New(settle.Config{
		Queue: r.queue, Stop: r.stop, MinLease: cfg.MinLease, MaxLease: cfg.MaxLease,
		OnRenewError: func(err error) { w.report.event(EventRenewFailed, 0, err) },
		OnLeaseLost: func(m *settle.Message, err error) {
			r.about(m).event(EventLeaseLost, 0, fmt.Errorf("%w: %w", ErrLeaseLost, err))
		},
		OnSettleError: func(m *settle.Message, err error) { r.about(m).event(EventSettleFailed, 0, err) },
		OnOverdue:     func(kept []*settle.Message) { go r.newJob(nil, kept).giveBack(because(fate.Overdue, errWouldExpire)) },
	})
	in := intake.Config{
		Queue: r.queue, Settler: r.settler, Slots: w.slots, Stop: r.stop, Pause: &w.pause,
		BatchSize: w.batch.Size, BatchWait: w.batch.Wait, FailureThreshold: cfg.FailureThreshold,
		Start:           r.startJob,
		OnPollError:     func(err error) { w.report.event(EventPollFailed, 0, err) },
		OnBreakerOpened: func(err error) { w.report.event(EventBreakerOpened, 0, err) },
		OnBreakerClosed: func(openFor time.Duration, err error) { w.report.event(EventBreakerClosed, openFor, err) },
	}
	if cfg.Protector != nil {
		in.Ready = cfg.Protector.Ready
	}
	r.intake = intake.New(in)
	return r
}

// serve works until the stop, and returns when every message is settled.
func (r *run) serve() error {
	mismatch := r.queue.HostMismatch(r.stop.Receiving)
	if mismatch != "" {
		r.report.log.Warn("the client will not call the host in the queue's URL", slog.String("cure", mismatch))
	}
	if most := r.slots.Counts().Size * r.batch.Size; most > maxInFlight {
		r.report.log.Warn("batches will not fill, since SQS allows 120,000 messages in flight; lower the concurrency or the batch size", slog.Int("messages", most))
	}
	if _, ok := r.cfg.Protector.(YieldReporter); ok {
		r.jobs.Go(r.watchBacklog)
	}
	go r.newJob(nil, nil).evictKept()
	err := r.intake.Run()
	if err != nil {
		defer r.stop.Begin(r.stop.Settling)()
	}
	r.busy.Wait()
	close(r.onlyAbandoned)
	r.jobs.Wait()
	if err != nil && mismatch != "" {
		return fmt.Errorf("%w; %s", err, mismatch)
	}
	return err
}

// evictKept gives the kept messages back when the stop begins.
func (j *job) evictKept() {
	<-j.stop.Receiving.Done()
	j.messages = j.settler.Evict()
	j.giveBack(because(fate.Evicted, ErrShutdown))
}

// giveBack is the whole path of a job that has no slot.
func (j *job) giveBack(v verdict) {
	j.handBack(v)
	j.endPart()
}

func (r *run) rules() fate.Rules {
	return fate.Rules{Queue: r.queue.Attributes(), RetryFor: r.cfg.RetryFor}
}

func (r *run) close() {
	r.stop.Close()
	r.settler.Close()
	r.queue.Close()
	r.report.flush()
}
