package workertest

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/testground/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// State is where a message stands. Later releases may add states.
type State string

// The states of a message.
const (
	Queued       State = "queued"        // it has yet to run, is running, or was handed back
	Deleted      State = "deleted"       // its handler returned nil or [worker.Discard]
	DeadLettered State = "dead-lettered" // it used up [Queue.MaxReceives]
)

// Fate is what has become of one message. Later releases may add fields, here and to [Attempt].
type Fate struct {
	State State
	// Attempts has an entry for each call of the handler, in order.
	Attempts []Attempt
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

// attempt is an Attempt and the means to disturb it. Its queue's mutex guards it.
type attempt struct {
	Attempt
	receive   int
	cancel    context.CancelCauseFunc // nil once the handler has returned
	leaseLost bool
}

// Fate returns the fate of a message, which is complete once [Queue.Run] has
// returned. It panics if id did not come from this queue.
func (q *Queue) Fate(id string) Fate {
	q.once.Do(q.create)
	fate := Fate{State: Queued}
	switch known := q.queue.Fate(id); {
	case known.ID == "":
		panic(fmt.Sprintf("workertest: no message was sent with the id %.100q", id))
	case known.State == sqsemu.Deleted:
		fate.State = Deleted
	case known.State == sqsemu.DeadLettered:
		fate.State = DeadLettered
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, a := range q.attempts[id] {
		fate.Attempts = append(fate.Attempts, a.Attempt)
	}
	return fate
}

// record adds e to its attempt, and reports whether it ends one that lost its lease.
func (q *Queue) record(e worker.Event) (leaseLost bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, a := range q.attempts[e.MessageID] {
		if a.receive != e.ReceiveCount {
			continue
		}
		switch e.Kind {
		case worker.EventSucceeded, worker.EventFailed, worker.EventDiscarded, worker.EventInterrupted, worker.EventAbandoned:
			a.Outcome, a.Err = e.Kind, e.Err
			return a.leaseLost
		case worker.EventDeadLettered, worker.EventReleased:
			if !a.leaseLost { // a worker that has lost a lease has no say in the delay
				a.Delay = max(a.Delay, e.Duration)
			}
		}
	}
	return false
}
