package sqsemu

import (
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

// State is where a message stands.
type State int

// The states of a message. The last three are final.
const (
	Delayed State = iota
	Visible
	InFlight
	Deleted
	DeadLettered
	Expired
	states
)

// String implements [fmt.Stringer].
func (s State) String() string {
	return [...]string{"delayed", "visible", "in flight", "deleted", "dead-lettered", "expired"}[s]
}

// Fate is what has happened to one message.
type Fate struct {
	ID, Body, GroupID string
	Attributes        map[string]types.MessageAttributeValue // not to be changed
	TraceHeader       string
	Delay             time.Duration // its own, or else the queue's
	SentBy, DeletedBy string        // the calling processes, if any
	State             State
	SentAt            time.Time
	VisibleAt         time.Time // when it last became visible, or next will
	SettledAt         time.Time // when it was deleted, dead-lettered or expired
	Receives          []Receive
	Changes           []Change // the visibility changes that took effect
	Duplicates        int      // see [Queue.Duplicate]
}

// Receive is one delivery.
type Receive struct {
	At     time.Time
	Caller string
}

// Change is one change of a visibility timeout.
type Change struct {
	At      time.Time
	Timeout time.Duration
	Caller  string
}

// Depth counts a queue's messages by state.
type Depth struct {
	Delayed, Visible, InFlight, Deleted, DeadLettered, Expired int
}

// Unsettled is the number of messages still in the queue.
func (d Depth) Unsettled() int { return d.Delayed + d.Visible + d.InFlight }

// Depth returns the exact counts at this moment.
func (q *Queue) Depth() Depth {
	q.mu.Lock()
	defer q.mu.Unlock()
	return Depth{q.count[Delayed], q.count[Visible], q.count[InFlight], q.count[Deleted], q.count[DeadLettered], q.count[Expired]}
}

// LastActive returns when the queue last held a message or was called. Its metrics sleep six hours later.
func (q *Queue) LastActive() time.Time {
	if q.Depth().Unsettled() > 0 {
		return time.Now()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.active
}

// Fate returns the fate of one message, or the zero Fate if it was never sent here.
func (q *Queue) Fate(id string) Fate {
	q.mu.Lock()
	defer q.mu.Unlock()
	if m, ok := q.byID[id]; ok {
		return m.fate
	}
	return Fate{}
}

// Fates returns the fate of every message, in the order sent.
func (q *Queue) Fates() []Fate {
	q.mu.Lock()
	defer q.mu.Unlock()
	fates := make([]Fate, len(q.all))
	for i, m := range q.all {
		fates[i] = m.fate
	}
	return fates
}
