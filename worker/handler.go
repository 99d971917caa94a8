package worker

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// Handler does one job. Returning nil deletes the message. An error or a panic
// retries it after [Config.Backoff], unless the error comes from [RetryAfter],
// [Discard] or [DeadLetter].
//
// ctx carries the values of the context given to [Worker.Run], but outlives it.
// When ctx ends, [context.Cause] is [ErrShutdown], [ErrLeaseLost], [ErrStalled] or
// [context.DeadlineExceeded], and the handler has 5 s to return.
type Handler func(ctx context.Context, m *Message) error

var (
	// ErrLeaseLost is why a handler is cancelled when its message can no longer be
	// kept hidden. Another worker may run the job. Returning nil still deletes it.
	ErrLeaseLost = errors.New("worker: the message's lease is lost")

	// ErrShutdown is why a handler is cancelled when a stop or drain runs out of
	// time. [Checkpoint] returns it when a job should move, and a handler may return it
	// after [Stopping]. In each case the message goes back without [Config.Backoff].
	// At any other time, returning it is an ordinary failure.
	ErrShutdown = errors.New("worker: shutting down")

	// ErrStalled is why a handler is cancelled after [Config.StallTimeout] with no [Checkpoint].
	ErrStalled = errors.New("worker: the job made no progress for StallTimeout")

	// ErrAbandoned is returned by [Worker.Run] when it stops while a handler is
	// still running, 5 s or more after its cancellation.
	ErrAbandoned = errors.New("worker: a handler outlived its cancellation")

	// ErrRunning is returned by [Worker.Run] when it is already running.
	ErrRunning = errors.New("worker: Run is already running")
)

// RetryAfter wraps err so that a handler that returns it has its message retried
// after d, in place of [Config.Backoff]. d is rounded up to whole seconds, and
// trimmed to what is left of SQS's 12 hours. The result is never nil.
func RetryAfter(d time.Duration, err error) error {
	return &decision{cause: err, fate: retry, delay: d}
}

// Discard wraps err so that a handler that returns it has its message deleted,
// not retried or dead-lettered. The result is never nil, and may be wrapped.
// Of errors that are joined, by [errors.Join] or by several %w in one [fmt.Errorf],
// all must be discards, or the message is retried.
func Discard(err error) error { return &decision{cause: err, fate: discard} }

// DeadLetter wraps err so that a handler that returns it has its message sent to the
// dead-letter queue now, with err's text in the attribute holdfast-reason. That needs
// [Config.Sender]. Where it cannot be sent, the message is retried as after any failure.
//
// The result is never nil, and may be wrapped; the reason is then the whole error's text.
// Of errors that are joined, each must be a DeadLetter or a [Discard], or the message is retried.
func DeadLetter(err error) error { return &decision{cause: err, fate: deadLetter} }

// Defer says "not yet": a handler that returns it has its job run again after d, with its checkpoint.
func Defer(d time.Duration) error { return &decision{fate: retry, delay: d} }

// Note sets a line of text, cut to 256 bytes, that says how far the job is. It makes no call.
func Note(ctx context.Context, text string) {}

// decision is what a handler itself chose for its message.
type decision struct {
	cause error
	fate  fate
	delay time.Duration // of a retry
}

// fate is ordered so that, of two, the later one throws less away.
type fate int

const (
	discard fate = iota
	deadLetter
	retry
)

// decisionIn returns the outermost decision in err, or nil. Among joined errors a retry
// beats the other fates, the longest delay holds, and a part with no decision wants a retry.
func decisionIn(err error) (found *decision) {
	switch err := err.(type) { //nolint:errorlint // this is the walk of the tree
	case *decision:
		return err
	case interface{ Unwrap() error }:
		return decisionIn(err.Unwrap())
	case interface{ Unwrap() []error }:
		undecided := false
		for _, part := range err.Unwrap() {
			switch d := decisionIn(part); {
			case d == nil:
				undecided = true
			case found == nil || d.fate > found.fate || d.fate == found.fate && d.delay > found.delay:
				found = d
			}
		}
		if undecided && found != nil && found.fate != retry {
			return nil
		}
	}
	return found
}

func (d *decision) Unwrap() error { return d.cause }

func (d *decision) Error() string {
	text := [...]string{discard: "discard", deadLetter: "dead-letter", retry: "retry after " + d.delay.String()}[d.fate]
	if d.cause == nil {
		return text
	}
	return text + ": " + d.cause.Error()
}

// PanicError is the error of a handler that panicked, as [Event.Err] and [Config.Backoff] get it.
// It does not unwrap to Value, so that a panic can never pass for a [Discard].
type PanicError struct {
	// Value is what was passed to panic.
	Value any
	// Stack is the panicking goroutine's, as [debug.Stack] gives it.
	Stack []byte
}

func newPanicError(value any) error { return &PanicError{Value: value, Stack: debug.Stack()} }

// Error gives the value and the stack.
func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v\n\n%s", e.Value, e.Stack) }
