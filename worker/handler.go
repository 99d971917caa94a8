package worker

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/holdfast/holdfast/worker/internal/lease"
)

// Handler does one job. Returning nil deletes the message. An error or a panic is a failure, and
// the job is retried for [Config.RetryFor]. [Defer], [RetryAfter], [Discard] and [DeadLetter] choose otherwise.
//
// ctx carries the values of the context given to [Worker.Run], but outlives it.
// When ctx ends, [context.Cause] is [ErrShutdown], [ErrLeaseLost], [ErrStalled] or
// [context.DeadlineExceeded], and the handler has 5 s to return. One that takes longer
// keeps its slot, and its message stays hidden, but its machine is no longer protected.
type Handler func(ctx context.Context, m *Message) error

var (
	// ErrLeaseLost is why a handler is cancelled when its message can no longer be
	// kept hidden. Another worker may run the job. Returning nil still deletes it.
	ErrLeaseLost = lease.ErrLost

	// ErrShutdown is why a handler is cancelled when a stop or drain runs out of
	// time. [Checkpoint] returns it when a job should move, and a handler may return it
	// after [Stopping]. In each case the message goes back without [Config.Backoff].
	// At any other time, returning it is an ordinary failure.
	ErrShutdown = errors.New("worker: shutting down")

	// ErrDeferred lets middleware tell the error of [Defer] from a failure, with [errors.Is]. Returning it defers nothing.
	ErrDeferred = errors.New("worker: the job is deferred")

	// ErrStalled is why a handler is cancelled after [Config.StallTimeout] with no [Checkpoint].
	ErrStalled = errors.New("worker: the job made no progress within its stall timeout")

	// ErrAbandoned is returned by [Worker.Run] when it stops while a handler is still running,
	// 5 s or more after its cancellation. End the process, since that job will soon run again.
	ErrAbandoned = errors.New("worker: a handler outlived its cancellation")

	// ErrRunning is returned by [Worker.Run] when it is already running.
	ErrRunning = errors.New("worker: Run is already running")
)

// Defer says "not yet": a handler that returns it has its job run again after d, with its checkpoint.
// It is no failure, and spends no receive. The result is never nil, and may be wrapped. Joined to a
// failure, it is a failure. A job that is due after the queue's retention has passed may be dead-lettered.
//
// Where no copy can be sent, as on a FIFO queue, the worker keeps the message hidden.
// That spends a receive at each restart and about every 12 hours, and holds up its FIFO group.
func Defer(d time.Duration) error { return &choiceError{choice: later, delay: d} }

// RetryAfter wraps err as a failure that is retried after d, in place of [Config.Backoff]. d is rounded up
// to whole seconds, and trimmed to fit the queue's retention, and SQS's 12 hours where no copy is sent. The result is never nil.
func RetryAfter(d time.Duration, err error) error {
	return &choiceError{cause: err, choice: retryAfter, delay: d}
}

// Discard wraps err so that a handler that returns it has its message deleted,
// not retried or dead-lettered. The result is never nil, and may be wrapped.
// It does not count if err wraps the handler's own cancellation, such as ctx.Err() after a stop or a timeout.
//
// Of errors that are joined, by [errors.Join] or by several %w in one [fmt.Errorf], all must be
// discards. A [DeadLetter] or a [Defer] among them holds instead, and any other error is a failure.
func Discard(err error) error { return &choiceError{cause: err, choice: discard} }

// DeadLetter wraps err so that a handler that returns it has its message sent to the dead-letter queue
// now, with err's text in the attribute holdfast-reason. Where it cannot be sent, the message spends
// its receives, and SQS moves it there. As with [Discard], the handler's own cancellation does not count.
//
// The result is never nil, and may be wrapped; the reason is then the whole error's text.
// Of errors that are joined, each must be a DeadLetter or a [Discard], or the message is retried.
func DeadLetter(err error) error { return &choiceError{cause: err, choice: deadLetter} }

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
