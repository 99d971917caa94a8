package track

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/jobhook"
	"github.com/holdfast/holdfast/worker"
)

const (
	// donePatience is how long a finished job holds its slot while the store fails. After that its
	// message is deleted anyway, since to keep it would be sure to run the job again.
	donePatience = 15 * time.Minute
	// resumeAfter is the wait of a job that lost its claim. It meets the same store on its return, and waits there if need be.
	resumeAfter = 5 * time.Second
)

// finish frees the claim, and returns the message's result. cancelled is why the handler's context had ended, or nil.
func (r *run) finish(ctx context.Context, result, cancelled error) error {
	if result != nil && errors.Is(cancelled, errClaimLost) && !r.gaveUpByItself(result) {
		result = fmt.Errorf("%s: %w", cancelled.Error(), worker.Defer(resumeAfter)) // with a second error wrapped, it would be a failure
	}
	outcome := r.hook.Outcome(result)
	patience := writeGrace
	if result == nil {
		patience = donePatience
	}
	r.insist(ctx, patience, func(job *jobData, _ time.Time) {
		job.State, job.Owner, job.Until = Waiting, "", 0
		switch {
		case result == nil:
			job.State = Done
		case job.Cancel:
			job.State = Cancelled
		case outcome == jobhook.GivenUp || outcome == jobhook.Exhausted:
			job.State = Failed
			fallthrough
		case outcome == jobhook.Retried:
			job.LastError = describeFailure(result, cancelled)
		}
	})
	if result != nil && r.job.Cancel {
		return worker.Discard(ErrCancelled)
	}
	return result
}

// describeFailure adds why the handler was cancelled, which its own error often leaves out.
func describeFailure(result, cancelled error) string {
	text := fmt.Sprint(result) // which survives an Error method that panics
	if cancelled != nil && !errors.Is(result, cancelled) {
		text = cancelled.Error() + ": " + text
	}
	return attribute.Clean(text, maxLastError)
}

// gaveUpByItself reports whether result is a Discard or a DeadLetter for a reason other than its cancellation.
func (r *run) gaveUpByItself(result error) bool {
	ownReason := !errors.Is(result, context.Canceled) && !errors.Is(result, errClaimLost)
	return ownReason && r.hook.Outcome(result) == jobhook.GivenUp
}

// insist retries a write for as long as patience, with signs of life for the worker's StallTimeout.
func (r *run) insist(ctx context.Context, patience time.Duration, change func(job *jobData, now time.Time)) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	var signs sync.WaitGroup
	defer signs.Wait()
	defer cancel()
	signs.Go(func() {
		for backoff.Sleep(ctx, time.Second) {
			_ = worker.Checkpoint(ctx, nil) // it fails only once ctx has ended
		}
	})
	for r.write(ctx, change) != nil {
		if !backoff.Sleep(ctx, retryEvery) {
			return
		}
	}
}
