package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/unit"
)

// BatchHandler does one job for several messages. Returning nil, or any error that a
// [Handler] may return, gives them all that fate. [BatchErrors] gives each its own.
//
// ctx is as for a Handler, and ends if any one of the messages loses its lease.
// On a FIFO queue a batch has at most one message of each group.
type BatchHandler func(ctx context.Context, batch []*Message) error

// BatchConfig says when a batch starts. Zero means the default.
type BatchConfig struct {
	// Size is the most messages in a batch, up to 100,000. The default is 10.
	// A batch also starts once its bodies come to 16 MiB.
	Size int
	// Wait is how long a batch fills, from its first message. It starts within a
	// second after that. It starts sooner at a pause or a stop, while the breaker is
	// open, and when a deployment or a scale-in waits for the machine. The default is 1 s.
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
	batch.Size, batch.Wait = cmp.Or(batch.Size, maxBatch), cmp.Or(batch.Wait, time.Second)
	return newWorker(client, cfg, batch, func(ctx context.Context, messages []*Message) []result {
		given := slices.Clone(messages)
		err := h(ctx, given)
		return splitError(err, len(messages), !slices.Equal(given, messages))
	})
}

// maxBatchWait leaves a batch that waited so long a few minutes of SQS's 12 hours to run in.
const maxBatchWait = maxHidden - 5*time.Minute

var errBatchState = errors.New("a batch has no checkpoint state: pass nil")

// BatchErrors has one error for each message of a batch, in the batch's order, and nil for
// each that succeeded. A [BatchHandler] may return it wrapped or joined. One that is all nil is a success.
//
// A nil deletes its message whatever is joined to the BatchErrors, so when a step for the whole
// batch fails, such as a commit, return that error alone. Every message is retried if the length
// is wrong, if the handler has reordered the batch, or if it is all nil and joined to an error.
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

// splitError gives each of n messages its result.
func splitError(err error, n int, reordered bool) []result {
	if _, ok := errors.AsType[BatchErrors](err); !ok {
		return slices.Repeat([]result{newResult(err)}, n)
	}
	s := errorSplitter{size: n}
	results := make([]result, n)
	for i := range results {
		results[i] = newResult(s.errorOf(i, err))
	}
	anyFailed := slices.ContainsFunc(results, func(r result) bool { return r.err != nil })
	switch {
	case s.wrongLength != nil:
		err = s.wrongLength
	case anyFailed && reordered:
		err = errors.New("worker: the handler reordered its batch, so its BatchErrors cannot be matched: sort a copy")
	case !anyFailed && s.joined != nil:
		return slices.Repeat([]result{newResult(s.joined)}, n)
	default:
		return results
	}
	return slices.Repeat([]result{{err: err}}, n)
}

// errorSplitter walks an error that has BatchErrors in it.
type errorSplitter struct {
	size        int
	wrongLength error
	joined      error // one that stands beside the BatchErrors
}

// errorOf returns what err says of the ith message.
func (s *errorSplitter) errorOf(i int, err error) error {
	switch err := err.(type) { //nolint:errorlint // this is the walk of the tree
	case BatchErrors:
		if len(err) == s.size {
			return err[i]
		}
		s.wrongLength = fmt.Errorf("worker: the handler returned BatchErrors of length %d for %d messages", len(err), s.size)
	case *decision:
		if own := s.errorOf(i, err.cause); own != nil {
			return &decision{cause: own, fate: err.fate, delay: err.delay}
		}
	case interface{ Unwrap() error }:
		return s.errorOf(i, err.Unwrap())
	case interface{ Unwrap() []error }:
		var own []error
		for _, part := range err.Unwrap() {
			if _, ok := errors.AsType[BatchErrors](part); ok {
				own = append(own, s.errorOf(i, part))
			} else if part != nil {
				s.joined = part
			}
		}
		return errors.Join(own...)
	default: // it passes for BatchErrors through an As method of its own
		return err
	}
	return nil
}
