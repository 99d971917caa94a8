package track

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/jobhook"
	"github.com/holdfast/holdfast/worker"
)

const (
	// saveEvery is about how much checkpointed work a crash repeats.
	saveEvery = 10 * time.Second
	// retryEvery is the wait after a save that failed.
	retryEvery = 2 * time.Second
	// claimMargin is how long before its claim ends a handler is cancelled: 5 s to return, and 15 s for clocks that differ.
	claimMargin = 20 * time.Second
	// writeGrace is a little less than the 5 s after which the worker abandons a cancelled handler.
	writeGrace = 4 * time.Second
	// maxRun is how long SQS can hide a message.
	maxRun = 12 * time.Hour
)

var (
	errClaimLost  = fmt.Errorf("track: the job's claim is lost: %w", worker.ErrLeaseLost)
	errClaimTaken = fmt.Errorf("%w: another run has taken it", errClaimLost)
	errClaimEnds  = fmt.Errorf("%w: the store has not confirmed it in time", errClaimLost)
	errGoexit     = errors.New("the handler called runtime.Goexit")
)

// run is one message's attempt to claim its job and run it. One goroutine uses its entry at a time.
type run struct {
	*entry
	hook    jobhook.Job
	message *worker.Message
	body    string // its SHA-256
	owner   string // a token that no other run has
	taken   bool   // the record is no longer this run's to write
}

// call calls h, keeps the claim until h has returned, and records the result.
func (r *run) call(ctx context.Context, h worker.Handler) (err error) {
	m := *r.message
	m.Checkpoint = slices.Clone(r.job.Checkpoint)
	r.hook.Adopt(r.job.Checkpoint)
	if r.job.Note != "" {
		worker.Note(ctx, r.job.Note)
	}

	writes, endWrites := writeContext(ctx)
	defer endWrites()
	handlerCtx, cancelHandler := context.WithCancelCause(ctx)
	defer cancelHandler(nil)
	keeping, stopKeeping := context.WithCancel(writes)
	var keeper sync.WaitGroup
	keeper.Go(func() { r.keepClaim(keeping, cancelHandler) })

	err = errGoexit
	defer func() {
		stopKeeping()
		keeper.Wait()
		if p := recover(); p != nil {
			_ = r.finish(writes, fmt.Errorf("panic: %v", p), nil) // the worker makes its own error of the panic
			panic(p)
		}
		err = r.finish(writes, err, context.Cause(handlerCtx))
	}()
	return h(handlerCtx, &m)
}

// keepClaim saves the job until ctx ends. It goes on after it has cancelled the
// handler, so that one which ignores its cancellation is not run beside another.
func (r *run) keepClaim(ctx context.Context, cancelHandler context.CancelCauseFunc) {
	timeLeft := func() time.Duration { return time.Until(timeOf(r.job.Until)) - claimMargin }
	expiry := time.AfterFunc(timeLeft(), func() { cancelHandler(errClaimEnds) }) // on time even while a save hangs
	defer expiry.Stop()

	for wait := saveEvery; backoff.Sleep(ctx, wait); {
		err := r.write(ctx, func(job *jobData, now time.Time) { job.Until = now.Add(r.tracker.cfg.Claim).UnixMilli() })
		if r.job.Cancel {
			cancelHandler(ErrCancelled)
		}
		switch {
		case r.taken:
			cancelHandler(errClaimTaken)
			return
		case err != nil:
			wait = retryEvery
		default:
			wait = saveEvery
			expiry.Reset(timeLeft())
		}
	}
}

// write saves the job's progress and a change, unless it finds that the record is taken.
func (r *run) write(ctx context.Context, change func(job *jobData, now time.Time)) error {
	if r.taken {
		return nil
	}
	err := r.update(ctx, func(job *jobData, now time.Time) bool {
		if r.taken = job.Owner != r.owner; r.taken {
			return false
		}
		checkpoint, note := r.hook.Progress()
		if job.Note = note; checkpoint != nil {
			job.Checkpoint = checkpoint
		}
		change(job, now)
		return true
	})
	if errors.Is(err, errUnreadable) {
		r.taken, err = true, nil
	}
	if !errors.Is(ctx.Err(), context.Canceled) { // a call that we cut short says nothing of the store
		r.hook.Fault(err)
	}
	return err
}

// writeContext returns the context for a run's writes. It outlives the worker's ctx, so that a cancelled handler
// keeps its claim and saves its last checkpoint. But a hung store must not hold up a stop, nor a hung handler
// keep a job for ever: so it ends writeGrace after ctx has ended and either a stop has begun or maxRun is over.
func writeContext(ctx context.Context) (context.Context, context.CancelFunc) {
	writes, end := context.WithCancel(context.WithoutCancel(ctx))
	began := time.Now()
	forget := context.AfterFunc(ctx, func() {
		select {
		case <-worker.Stopping(ctx):
		case <-time.After(maxRun - time.Since(began)):
		case <-writes.Done():
		}
		backoff.Sleep(writes, writeGrace)
		end()
	})
	return writes, func() {
		forget()
		end()
	}
}
