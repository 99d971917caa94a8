// Package jobhook is how Holdfast's own middleware, such as the tracker, reaches the
// job that a worker is running. Users' handlers have no such access.
package jobhook

import (
	"context"
	"errors"
)

// Job is the worker's side of one call of a handler. Its methods are safe for concurrent use.
type Job interface {
	// Progress returns the newest checkpoint that this call has recorded, or nil, and the job's note.
	Progress() (checkpoint []byte, note string)

	// Outcome says what the worker would make of err, if the handler returned it now.
	Outcome(err error) Outcome

	// Fault logs err as a fault of something that jobs need, and has the worker's Health
	// wrap it once faults have lasted 10 s. A nil error says that the fault is over.
	Fault(err error)

	// Adopt says that the caller stores this job's checkpoints, and that the call starts from
	// checkpoint, which may be nil. worker.Checkpoint then accepts state even where no copy can
	// carry it. Such a job moves by a release, and only while it has two receives left.
	Adopt(checkpoint []byte)

	// AfterDelete has cleanUp called once the job is over for good: the handler returned
	// nil, and SQS confirmed the delete. The worker bounds its context, and logs its error.
	AfterDelete(cleanUp func(context.Context) error)
}

// Outcome is what a handler's error means for its job.
type Outcome int

// The outcomes.
const (
	Succeeded Outcome = iota // the error is nil
	NoFailure                // the job was deferred or interrupted, and will run again
	Retried                  // it failed, and will run again
	Exhausted                // it failed on its last attempt
	GivenUp                  // the handler chose Discard or DeadLetter
)

// ErrAgain is a result that keeps the message and its slot, and has the handler called again
// in 5 s, with a new JobTimeout and no event. The message goes back at a stop, for a
// deployment where that costs it nothing, and before it risks expiring.
var ErrAgain = errors.New("the job cannot start yet")

// Key is the context key under which a handler's context has its [Job].
type Key struct{}

// From returns the job whose handler got ctx. There is none in a batch, or where a test calls a handler directly.
func From(ctx context.Context) (Job, bool) {
	job, ok := ctx.Value(Key{}).(Job)
	return job, ok
}
