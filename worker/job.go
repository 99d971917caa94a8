package worker

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

// job is one received message on its way through the worker.
type job struct {
	*run
	message *Message
	id      string // this and count are copies, since the handler may change message
	count   int
	lease   *lease

	ctx         context.Context // ends with the lease or the stop's budget
	cancel      context.CancelCauseFunc
	deleteBegun atomic.Bool

	unprotect func()
	returned  chan struct{} // closed when the handler has, after setting the rest
	err       error
	ruling    *verdict
	gaveWay   bool // err is ErrShutdown
	took      time.Duration
}

// newJob takes on a message from a poll made at requested. Its lease is renewed from
// here on, and the run waits for it until its end.
func (r *run) newJob(raw types.Message, requested time.Time) *job {
	r.jobs.Add(1)
	m := newMessage(raw)
	j := &job{run: r, message: m, id: m.ID, count: m.ReceiveCount, unprotect: func() {}, returned: make(chan struct{})}
	j.ctx, j.cancel = context.WithCancelCause(r.stop.working)
	j.lease = r.leases.keep(aws.ToString(raw.ReceiptHandle), requested, j.loseLease)
	return j
}

// work is a job's path: get a slot and protection, handle, settle. Each way leads to
// [job.end], though after work has returned if SQS has yet to answer.
func (j *job) work() {
	switch {
	case !j.admit():
		j.intake.skipped()
		j.handBack(unstartedDelay)
	case j.handle():
		j.settle()
	default:
		j.abandon()
	}
}

// settled ends a job whose message is out of the worker's hands.
func (j *job) settled() {
	j.intake.settled()
	j.end()
}

func (j *job) end() {
	j.unprotect()
	j.cancel(nil)
	j.jobs.Done()
}

// handle runs the handler, and reports whether it returned in time.
func (j *job) handle() bool {
	ctx, cancel := context.WithTimeout(j.ctx, j.cfg.JobTimeout)
	defer cancel()
	j.intake.started()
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

// call is the handler's goroutine. It frees the slot however the handler ends.
func (j *job) call(ctx context.Context) {
	began := time.Now()
	var waited time.Duration
	if sent := j.message.SentAt; !sent.IsZero() {
		waited = max(0, began.Sub(sent))
	}
	j.event(EventStarted, waited, nil)

	defer func() {
		if p := recover(); p != nil {
			j.err = panicError(p)
		}
		j.took = time.Since(began)
		j.noteCutShort(ctx)
		j.intake.finished(j.took)
		<-j.slots
		close(j.returned)
	}()
	j.err = errGoexit
	j.err = j.handler(ctx, j.message)
	j.ruling, j.gaveWay = rulingIn(j.err), errors.Is(j.err, ErrShutdown) // here, since an error's methods can panic too
}

// noteCutShort lets Drain know if ctx ended because the stop ran out of time.
func (r *run) noteCutShort(ctx context.Context) {
	if errors.Is(context.Cause(ctx), ErrShutdown) {
		r.interrupted.Store(true)
	}
}

// panicError keeps only the text of p, so that a panic can never pass for a verdict.
func panicError(p any) error { return fmt.Errorf("panic: %v\n\n%s", p, debug.Stack()) }

// abandon leaves a handler that ignores its cancellation. The lease lapses, since
// a message is never released while its handler runs, and the slot stays taken.
func (j *job) abandon() {
	j.leases.drop(j.lease)
	j.noteCutShort(j.ctx)
	j.event(EventAbandoned, 0, ErrAbandoned)
	j.abandoned.Add(1)
	go func() { // ends with the handler, for which nobody can wait
		<-j.returned
		j.abandoned.Add(-1)
		j.intake.settled()
	}()
	j.end()
}

func (j *job) loseLease(cause error) {
	j.cancel(ErrLeaseLost)
	// A renewal that crosses its own message's delete is refused too, and means nothing.
	if !j.deleteBegun.Load() || !errors.Is(cause, errRefused) {
		j.event(EventLeaseLost, 0, fmt.Errorf("%w: %w", ErrLeaseLost, cause))
	}
}

func (j *job) event(kind EventKind, d time.Duration, err error) {
	j.report.event(Event{Kind: kind, MessageID: j.id, ReceiveCount: j.count, Duration: d, Err: err})
}
