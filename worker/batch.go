package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/unit"
	"github.com/holdfast/holdfast/worker/internal/queue"
)

// BatchHandler does one job for several messages. Returning nil, or any error that a
// [Handler] may return, gives them all that fate. [BatchErrors] gives each its own.
//
// ctx is as for a Handler, and ends if any one of the messages loses its lease.
// A batch holds a quarter as many messages at each later receive, and one that is parked
// runs alone, so that a bad message takes no other to the dead-letter queue.
// On a FIFO queue a batch has at most one message of each group.
type BatchHandler func(ctx context.Context, batch []*Message) error

// BatchConfig says when a batch starts. Zero means the default.
type BatchConfig struct {
	// Size is the most messages in a batch, up to 100,000. The default is 10.
	// A batch also starts once its bodies come to 16 MiB.
	Size int
	// Wait is how long a batch fills, from its first message. It starts within a
	// second after that. It starts sooner at a pause or a stop, while the breaker slows
	// polls, when a deployment or a scale-in waits for the machine, and once a message
	// has waited for 6 hours, for half of what was left of its retention, or for 4 minutes
	// if that is unknown. The default is 1 s.
	Wait time.Duration
}

// NewBatch is like [New], for a handler that takes batches. A batch is one job: it holds one
// slot and one grant of protection, also while it fills, and [Config.JobTimeout] covers it whole.
func NewBatch(client Client, h BatchHandler, cfg Config, batch BatchConfig) (*Worker, error) {
	if h == nil {
		return nil, errNilHandler
	}
	err := errors.Join(
		checkRange("BatchConfig.Size", batch.Size, 1, maxConcurrency),
		checkRange("BatchConfig.Wait", batch.Wait, time.Nanosecond, maxBatchWait),
	)
	if err = cmp.Or(err, unit.Check("worker: BatchConfig.Wait", batch.Wait)); err != nil {
		return nil, err
	}
	batch.Size, batch.Wait = cmp.Or(batch.Size, queue.MaxBatch), cmp.Or(batch.Wait, time.Second)
	return newWorker(client, cfg, batch, func(ctx context.Context, messages []*Message) []error {
		given := slices.Clone(messages)
		err := h(ctx, given)
		return splitError(err, len(messages), !slices.Equal(given, messages))
	})
}

// maxBatchWait refuses a wait that SQS's 12 hours could never hold.
const maxBatchWait = queue.MaxHidden - 5*time.Minute

var errBatchState = errors.New("a batch has no checkpoint state: pass nil")

// BatchErrors has one error for each message of a batch, in the batch's order, and nil for
// each that succeeded. A [BatchHandler] may return it wrapped or joined. One that is all nil is a success.
//
// An error that is joined to it, such as that of a commit, is about every message. Every
// message is retried if the length is wrong, or if one failed and the handler has reordered the batch.
type BatchErrors []error

// Error gives the number of failures, and the first.
func (e BatchErrors) Error() string {
	failures := e.Unwrap()
	if len(failures) == 0 {
		return "no message of the batch failed"
	}
	return fmt.Sprintf("%d of %d messages failed, the first with: %v", len(failures), len(e), failures[0])
}

// Unwrap returns the errors that are not nil, for [errors.Is] and [errors.As].
func (e BatchErrors) Unwrap() []error {
	return slices.DeleteFunc(slices.Clone(e), func(err error) bool { return err == nil })
}

// splitError gives each of n messages its error.
func splitError(err error, n int, reordered bool) []error {
	errs := slices.Repeat([]error{err}, n)
	whole, ok := errors.AsType[BatchErrors](err)
	switch {
	case !ok:
	case reordered && len(whole.Unwrap()) > 0:
		return slices.Repeat([]error{errors.New("worker: the handler reordered its batch, so its BatchErrors cannot be matched: sort a copy")}, n)
	default:
		for i := range errs {
			errs[i] = errorOf(i, n, err)
		}
	}
	return errs
}

// errorOf returns what err says of the ith of n messages.
func errorOf(i, n int, err error) error {
	whole, ok := errors.AsType[BatchErrors](err)
	switch {
	case !ok:
		return err
	case len(whole) != n:
		return fmt.Errorf("worker: the handler returned BatchErrors of length %d for %d messages", len(whole), n)
	}
	switch err := err.(type) { //nolint:errorlint // this is the walk of the tree
	case BatchErrors:
		return err[i]
	case *choiceError: // which is about the failures, or about every message if there are none
		if own := errorOf(i, n, err.cause); own != nil || len(whole.Unwrap()) == 0 {
			return &choiceError{cause: own, choice: err.choice, delay: err.delay}
		}
		return nil
	case interface{ Unwrap() error }:
		return errorOf(i, n, err.Unwrap())
	case interface{ Unwrap() []error }:
		var own []error
		for _, part := range err.Unwrap() {
			own = append(own, errorOf(i, n, part))
		}
		return errors.Join(own...)
	}
	return err // it passes for BatchErrors through an As method of its own
}
