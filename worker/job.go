package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

// jobRunner has what jobs need, and starts them.
type jobRunner struct {
	handler Handler
	cfg     Config
	stop    *shutdown
	slots   *slots
	poller  *poller
	settler *settler
	report  *reporter

	unsettled sync.WaitGroup // jobs
}

// start makes a job of each message that a poll brought.
func (r *jobRunner) start(from poll, messages []types.Message) {
	// Those with the fewest receives to spare get the free slots.
	slices.SortStableFunc(messages, func(a, b types.Message) int { return receiveCount(b) - receiveCount(a) })
	for _, raw := range messages {
		r.unsettled.Add(1)
		j := &job{runner: r, unprotect: func() {}, returned: make(chan struct{})}
		j.ctx, j.cancel = context.WithCancelCause(r.stop.handlerCtx)
		j.delivery = r.settler.newDelivery(raw, from.began, j)
		j.slot = r.slots.claim(j.delivery.onLastReceive())
		go j.run()
	}
}

// job is one call of the handler: its slot, its protection and its cancellation.
type job struct {
	runner    *jobRunner
	delivery  *delivery
	slot      *slot
	unprotect func()

	ctx    context.Context // ends with the lease, or at the stop's deadline
	cancel context.CancelCauseFunc

	returned  chan struct{} // closed when the handler has, after setting the rest
	err       error
	decision  *decision
	gaveWay   bool  // err is ErrShutdown
	cancelled error // the cause, if the handler's context had ended
	took      time.Duration
}

// run is a job's path: get a slot and protection, call the handler, settle the message.
func (j *job) run() {
	switch refusal := j.admit(); {
	case refusal != nil:
		j.slot.free()
		j.delivery.handBack(unstartedDelay, refusal)
	case j.handle():
		if j.err == nil {
			j.runner.poller.jobSucceeded(j.took, j.delivery.count > 1)
		} else if j.decision == nil || !j.decision.discard {
			j.runner.poller.jobFailed()
		}
		j.slot.free()
		j.settle()
	default:
		j.abandon()
	}
}

// handle runs the handler, and reports whether it returned in time.
func (j *job) handle() bool {
	ctx, cancel := context.WithTimeout(j.ctx, j.runner.cfg.JobTimeout)
	defer cancel()
	go j.call(ctx)

	select {
	case <-j.returned:
		return true
	case <-ctx.Done():
	}
	select {
	case <-j.returned:
		return true
	case <-time.After(handlerGrace):
		return false
	}
}

var errGoexit = errors.New("the handler called runtime.Goexit")

// call is the handler's goroutine.
func (j *job) call(ctx context.Context) {
	began := time.Now()
	var waited time.Duration
	if sent := j.delivery.message.SentAt; !sent.IsZero() {
		waited = max(0, began.Sub(sent))
	}
	j.delivery.event(EventStarted, waited, nil)

	defer func() {
		if p := recover(); p != nil {
			j.err = panicError(p)
		}
		j.took = time.Since(began)
		j.runner.stop.noteCutShort(ctx)
		j.cancelled = context.Cause(ctx)
		close(j.returned)
	}()
	j.err = errGoexit
	j.err = j.runner.handler(ctx, j.delivery.message)
	j.decision, j.gaveWay = decisionIn(j.err), errors.Is(j.err, ErrShutdown) // here, since an error's methods can panic too
}

// panicError keeps only the text of p, so that a panic can never pass for a handler's decision.
func panicError(p any) error { return fmt.Errorf("panic: %v\n\n%s", p, debug.Stack()) }

// settle acts on the handler's result.
func (j *job) settle() {
	d := j.delivery
	stopped := errors.Is(context.Cause(j.ctx), ErrShutdown) || j.gaveWay && j.runner.stop.stopping()
	switch {
	case j.err == nil:
		d.event(EventSucceeded, j.took, nil)
		d.delete()
	case j.decision != nil && j.decision.discard:
		d.event(EventDiscarded, j.took, j.err)
		d.delete()
	case j.decision != nil:
		d.event(EventFailed, j.took, j.err)
		d.release(j.decision.delay, j.explain(j.err))
	case stopped:
		d.event(EventInterrupted, j.took, j.err)
		d.handBack(0, j.explain(j.err))
	default:
		d.event(EventFailed, j.took, j.err)
		d.release(j.backoff(), j.explain(j.err))
	}
}

// explain adds why the handler was cancelled, which its own error often leaves out.
func (j *job) explain(err error) error {
	if j.cancelled == nil || errors.Is(err, j.cancelled) {
		return err
	}
	return fmt.Errorf("%w: %w", j.cancelled, err)
}

func (j *job) backoff() (delay time.Duration) {
	defer func() {
		if p := recover(); p != nil {
			j.runner.report.log.Error("Config.Backoff panicked", slog.Any("error", panicError(p)))
			delay = defaultBackoff(j.delivery.message, j.err)
		}
	}()
	return j.runner.cfg.Backoff(j.delivery.message, j.err)
}

// abandon leaves a handler that ignores its cancellation. Its slot stays taken.
func (j *job) abandon() {
	j.runner.stop.noteCutShort(j.ctx)
	j.slot.abandon()
	j.delivery.abandon()
	go func() { // ends with the handler, for which nobody can wait
		<-j.returned
		j.slot.free()
		j.slot.settled()
	}()
	j.end()
}

func (j *job) leaseLost() { j.cancel(ErrLeaseLost) }

// deleteStuck lets the machine go: a delete that cannot be made must not pin it.
func (j *job) deleteStuck() { j.unprotect() }

func (j *job) settled() {
	j.slot.settled()
	j.end()
}

func (j *job) end() {
	j.unprotect()
	j.cancel(nil)
	j.runner.unsettled.Done()
}
