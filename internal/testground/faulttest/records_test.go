package faulttest_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// These are the referee's records. Its mutex guards all that changes in them.

// job is one piece of work. Its name is its message's body.
type job struct {
	name                string
	queue               *queue
	length              time.Duration
	attributes          map[string]types.MessageAttributeValue
	checkpoints, poison bool
	backlogOf           *breakdown // with which it came, among a safeBacklog for each worker
	alone               bool       // in its FIFO group

	messages     []*message // the first, and its copies
	events       []event
	deadLettered bool
}

// conduct is what one worker has done.
type conduct struct {
	runs       []*run // in the order in which they ended
	breaker    []worker.Event
	lostLeases []time.Time
	pausedAt   time.Time // zero unless it is paused
	lastReason time.Time // when its Status last had one
	idleSince  time.Time // since when it has left messages waiting beside a free slot
}

// event is what a worker said.
type event struct {
	worker.Event
	by *consumer
}

// message is one SQS message.
type message struct {
	sqsemu.Fate
	job        *job
	receives   []*receive
	succeeded  *receive
	doneBefore int // the steps that its checkpoint should tell of
	// late means that a reply brought it so long after the receive that a lease
	// below the default cannot allow for it, which is a documented limit.
	late     bool
	disowned bool // SQS was made to refuse its handle
}

// poll is one call of ReceiveMessage.
type poll struct {
	by       *consumer
	fault    emulator.Fault
	began    time.Time
	wait     time.Duration
	earned   bool // the worker's last job had succeeded, so that it may prefetch
	informed bool // the worker knew the redrive policy
	shared   bool // another worker was using the same slots
	receives []*receive
	unheard  cause // why its reply did not reach the worker
}

// receive is one of a message's receives, whether or not a worker heard of it.
type receive struct {
	sqsemu.Receive
	*message
	count int

	poll  *poll     // nil if its caller had left
	heard time.Time // when the worker got it
	run   *run      // nil if no handler started
	over  time.Time // when the message was visible again, or gone

	// What had happened to its worker when it was over.
	killed, stopped, refused bool

	duplicated        bool      // SQS let another receiver have the message meanwhile
	hoarded           time.Time // when its worker had kept it too long without starting it, or zero
	done              int       // steps, as of the last checkpoint
	uncarried         bool      // Checkpoint refused that state, so the job counts as one with no checkpoints
	copied, confirmed bool      // a send of it has landed, and its worker has heard so
	killedInSend      bool      // its worker was killed while it waited for a send, which can outlast the lease
}

// run is a handler's work on one message.
type run struct {
	job          *job
	batch        []*receive // that the handler was given, this one included
	ctx          context.Context
	began, ended time.Time
	result       cause      // empty until it ends
	breakdown    *breakdown // that failed it

	lostAtStart bool  // its context had already ended, for a lost lease
	cancelled   error // why its context had ended when it did, in which case it may have been abandoned
	cut         bool  // a stop or a kill ended it
	exposed     bool  // it was seen without protection
	redone      bool  // it succeeded, and the message ran again while its worker was still at work
}

func (r *receive) by() *consumer { return r.poll.by }

// running reports whether a handler is at work on r.
func (r *receive) running() bool { return r.run != nil && r.run.result == "" }

// live reports whether a handler is at work on r, and has no reason to think that it should not be.
func (r *receive) live() bool { return r.running() && r.run.ctx.Err() == nil && !r.by().machine.dead() }

// last reports whether the message is dead-lettered if it goes back after r.
func (r *receive) last() bool { return r.count == r.job.queue.MaxReceives }

// nearTwelveHours reports whether SQS will soon refuse to hide the message any longer.
func (r *receive) nearTwelveHours() bool {
	return cmp.Or(r.over, time.Now()).Sub(r.At) > 12*time.Hour-10*time.Minute
}

// said reports whether r's worker has reported an event of the given kind about it.
func (r *receive) said(kind worker.EventKind) bool { return r.saidBefore(kind, time.Now()) }

func (r *receive) saidBefore(kind worker.EventKind, t time.Time) bool {
	return !r.heard.IsZero() && slices.ContainsFunc(r.job.events, func(e event) bool {
		return e.Kind == kind && e.by == r.by() && e.ReceiveCount == r.count && !e.Time.Before(r.heard) && e.Time.Before(t)
	})
}

func (r *receive) String() string {
	return fmt.Sprint(r.job.name, ", receive ", r.count, " on ", r.Caller)
}

// history tells all that is known of the job, for whoever has to find out why a promise broke.
func (j *job) history() string {
	var text strings.Builder
	fmt.Fprint(&text, j.name, " of ", j.queue.Name, " takes ", j.length)
	for _, m := range j.messages {
		fmt.Fprintf(&text, "\n  message sent at %s is %v", clock(m.SentAt), m.State)
		for _, r := range m.receives {
			fmt.Fprintf(&text, "\n    %s to %s on %s: %s", clock(r.At), clock(r.over), r.Caller, r.spentOn())
			if p := r.poll; p != nil {
				fmt.Fprintf(&text, " (poll of %v at %s, %v there, %v back)", p.wait, clock(p.began), p.fault.Delay, p.fault.ReplyDelay)
			}
		}
		for _, c := range m.Changes[max(0, len(m.Changes)-6):] {
			fmt.Fprintf(&text, "\n    %s hidden for %v", clock(c.At), c.Timeout)
		}
	}
	for _, e := range j.events[max(0, len(j.events)-20):] {
		fmt.Fprintf(&text, "\n  %s %s says %s of receive %d, %v: %.200v", clock(e.Time), e.by.machine.ID, e.Kind, e.ReceiveCount, e.Duration, e.Err)
	}
	return text.String()
}

// clock shows a time of the trial, which begins at midnight.
func clock(t time.Time) string { return t.UTC().Format("15:04:05.000") }
