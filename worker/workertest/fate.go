package workertest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// State is where a message stands. Later releases may add states.
type State string

// The states of a message.
const (
	Queued       State = "queued"        // it has yet to run, is running, or was handed back
	Deleted      State = "deleted"       // its handler returned nil or [worker.Discard]
	DeadLettered State = "dead-lettered" // it used up [Queue.MaxReceives], or its handler returned [worker.DeadLetter]
)

// Fate is what has become of one message, and of the copies that took its place.
// Later releases may add fields, here and to [Attempt].
type Fate struct {
	State State
	// Attempts has an entry for each call of the handler, in order.
	Attempts []Attempt
	// Checkpoints has the checkpoint of each copy that carried a new one, in order. The job resumes from the last.
	Checkpoints [][]byte
}

// Attempt is one call of the handler.
type Attempt struct {
	// Outcome is [worker.EventSucceeded], EventFailed, EventDiscarded, EventDeferred,
	// EventInterrupted or EventAbandoned. It is empty while the handler runs.
	Outcome worker.EventKind
	// Err is what the handler returned, or its panic.
	Err error
	// Delay is how long the job would then have waited for its next run.
	Delay time.Duration
}

// job is the record of a message and its copies. Its queue's mutex guards it.
type job struct {
	message      string // SQS's id of the one that carries it now
	earlier      int    // what that one's ReceiveCount adds to SQS's count
	skipDelay    bool   // of that one, if it is a copy
	skips        int    // deferrals
	attempts     []*attempt
	ended        *attempt // the one whose message has yet to be released, or nil
	checkpoints  [][]byte
	deadLettered bool
}

// attempt is an Attempt and the means to disturb it.
type attempt struct {
	Attempt
	again     bool                    // the job could not start yet, and the next call is the same attempt
	cancel    context.CancelCauseFunc // nil once the handler has returned
	leaseLost bool
}

// job needs q.mu held.
func (q *Queue) job(id string) *job {
	if q.jobs[id] == nil {
		q.jobs[id] = &job{message: id}
	}
	return q.jobs[id]
}

// Fate returns the fate of a message, which is complete once [Queue.Run] has
// returned. It panics if id did not come from this queue.
func (q *Queue) Fate(id string) Fate {
	q.once.Do(q.create)
	if q.queue.Fate(id).ID == "" {
		panic(fmt.Sprintf("workertest: no message was sent with the id %.100q", id))
	}
	q.mu.Lock()
	j := q.job(id)
	fate := Fate{State: Queued, Checkpoints: slices.Clone(j.checkpoints)}
	for _, a := range j.attempts {
		fate.Attempts = append(fate.Attempts, a.Attempt)
	}
	latest, deadLettered := j.message, j.deadLettered
	q.mu.Unlock()

	switch state := q.queue.Fate(latest).State; {
	case state == sqsemu.DeadLettered, state == sqsemu.Deleted && deadLettered:
		fate.State = DeadLettered
	case state == sqsemu.Deleted:
		fate.State = Deleted
	}
	return fate
}

// attemptFor needs the queue's mutex held.
func (j *job) attemptFor(cancel context.CancelCauseFunc) *attempt {
	if n := len(j.attempts); n == 0 || !j.attempts[n-1].again || j.attempts[n-1].Outcome != "" {
		j.attempts = append(j.attempts, &attempt{})
	}
	a := j.attempts[len(j.attempts)-1]
	a.cancel, a.again = cancel, false
	return a
}

// record adds e to its job. It returns the job as it then stands, and whether e ends an attempt that lost its lease.
func (q *Queue) record(e worker.Event) (_ job, leaseLost bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	j := q.job(e.MessageID)
	open := slices.IndexFunc(j.attempts, func(a *attempt) bool { return a.Outcome == "" })
	switch e.Kind {
	case worker.EventSucceeded, worker.EventFailed, worker.EventDiscarded, worker.EventDeferred, worker.EventInterrupted, worker.EventAbandoned:
		if open >= 0 {
			j.ended = j.attempts[open]
			j.ended.Outcome, j.ended.Err = e.Kind, e.Err
			if !e.NextRun.IsZero() && e.Kind != worker.EventInterrupted && !j.ended.leaseLost { // a worker that has lost a lease has no say in the delay
				j.ended.Delay = max(0, e.NextRun.Sub(e.Time).Round(time.Second))
			}
			return *j, j.ended.leaseLost
		}
	case worker.EventDeadLettered, worker.EventReleased:
		j.deadLettered = j.deadLettered || e.Kind == worker.EventDeadLettered
		if j.ended != nil && !j.ended.leaseLost {
			j.ended.Delay = max(j.ended.Delay, e.Duration)
		}
		j.ended = nil
	}
	return *j, false
}
