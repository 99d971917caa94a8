package worker

import (
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/jobhook"
)

// choice is what a handler itself asked for its message. Of two, the later one throws less away.
type choice int

const (
	noChoice choice = iota
	discard
	deadLetter
	later
	retryAfter
)

// choiceError is the error of [Discard], [DeadLetter], [Defer] and [RetryAfter].
type choiceError struct {
	cause  error
	choice choice
	delay  time.Duration
}

func (e *choiceError) Unwrap() error { return e.cause }

func (e *choiceError) Is(target error) bool { return target == ErrDeferred && e.choice == later }

func (e *choiceError) Error() string {
	text := [...]string{discard: "discard", deadLetter: "dead-letter", later: "deferred for " + e.delay.String(), retryAfter: "retry after " + e.delay.String()}[e.choice]
	if e.cause == nil {
		return text
	}
	return text + ": " + e.cause.Error()
}

// result is what the handler returned for one message. It is read at once, since an error's methods can panic.
type result struct {
	err    error
	choice choice
	delay  time.Duration

	isShutdown, isAgain bool // err wraps ErrShutdown, or jobhook.ErrAgain
}

// newResult reads err, which a handler returned when its context had ended with ctxErr for cause, or had not.
func newResult(err, ctxErr, cause error) result {
	if err == nil {
		return result{}
	}
	r := result{err: err, isShutdown: errors.Is(err, ErrShutdown), isAgain: errors.Is(err, jobhook.ErrAgain)}
	// A handler that passes on the worker's own cancellation has not judged its message.
	cancelled := r.isShutdown || errors.Is(err, ErrLeaseLost) || ctxErr != nil && (errors.Is(err, ctxErr) || errors.Is(err, cause))
	if e := choiceIn(err); e.choice >= later || !cancelled {
		r.choice, r.delay = e.choice, e.delay
	}
	return r
}

// choiceIn returns the outermost choice in err. Among joined errors the one that throws
// least away holds, with the longest delay, and a part that is a plain failure wants a retry.
func choiceIn(err error) (found choiceError) {
	switch err := err.(type) { //nolint:errorlint // this is the walk of the tree
	case *choiceError:
		return *err
	case interface{ Unwrap() error }:
		return choiceIn(err.Unwrap())
	case interface{ Unwrap() []error }:
		var has [retryAfter + 1]bool
		for _, part := range err.Unwrap() {
			e := choiceIn(part)
			has[e.choice] = true
			if e.choice > found.choice || e.choice == found.choice && e.delay > found.delay {
				found = e
			}
		}
		if !has[retryAfter] && (has[noChoice] || has[later] && has[deadLetter]) {
			return choiceError{}
		}
	}
	return found
}

// reasonText is what a message carries of err: all of its text, or only the cause if it is a bare choice.
func reasonText(err error) string {
	if e, bare := err.(*choiceError); bare { //nolint:errorlint // a wrapped one has more to say
		err = e.cause
	}
	if err == nil {
		return "no reason was given"
	}
	return fmt.Sprint(err) // which survives an Error method that panics
}
