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
	// Checkpoints has the checkpoint of each move, in order. The job resumes from the last.
	Checkpoints [][]byte
}

// Attempt is one call of the handler.
type Attempt struct {
	// Outcome is [worker.EventSucceeded], EventFailed, EventDiscarded,
	// EventInterrupted or EventAbandoned. It is empty while the handler runs.
	Outcome worker.EventKind
	// Err is what the handler returned, or its panic.
	Err error
	// Delay is how long SQS would then have kept the message hidden before a retry.
	Delay time.Duration
}

// job is the record of a message and its copies. Its queue's mutex guards it.
type job struct {
	messages     []string // SQS's ids: the first, and then each copy's
	current      int      // which of them the worker's events are about
	attempts     []*attempt
	checkpoints  [][]byte
	deadLettered bool
}

// attempt is an Attempt and the means to disturb it.
type attempt struct {
	Attempt
	message   string // SQS's id
	receive   int
	cancel    context.CancelCauseFunc // nil once the handler has returned
	leaseLost bool
}

// job needs q.mu held.
func (q *Queue) job(id string) *job {
	if q.jobs[id] == nil {
		q.jobs[id] = &job{messages: []string{id}}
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
	latest, deadLettered := j.messages[len(j.messages)-1], j.deadLettered
	q.mu.Unlock()

	switch state := q.queue.Fate(latest).State; {
	case state == sqsemu.DeadLettered, state == sqsemu.Deleted && deadLettered:
		fate.State = DeadLettered
	case state == sqsemu.Deleted:
		fate.State = Deleted
	}
	return fate
}

// record adds e to its job. It returns SQS's id of the message that now carries
// the job, and whether e ends an attempt that lost its lease.
func (q *Queue) record(e worker.Event) (message string, leaseLost bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	j := q.job(e.MessageID)
	if e.Kind == worker.EventCopied {
		j.current++
	}
	message = j.messages[j.current]
	for _, a := range j.attempts {
		if a.message != message || a.receive != e.ReceiveCount {
			continue
		}
		switch e.Kind {
		case worker.EventSucceeded, worker.EventFailed, worker.EventDiscarded, worker.EventInterrupted, worker.EventAbandoned:
			if a.Outcome == "" { // a job that could not move has two attempts in one receive
				a.Outcome, a.Err = e.Kind, e.Err
				return message, a.leaseLost
			}
		case worker.EventDeadLettered, worker.EventReleased:
			j.deadLettered = j.deadLettered || e.Kind == worker.EventDeadLettered
			if !a.leaseLost { // a worker that has lost a lease has no say in the delay
				a.Delay = max(a.Delay, e.Duration)
			}
		}
	}
	return message, false
}
