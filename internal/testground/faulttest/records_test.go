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
	name                     string
	queue                    *queue
	length                   time.Duration
	attributes               map[string]types.MessageAttributeValue
	tenant                   float64 // from 0 to 1: a breakdown fails the jobs below its share
	checkpoints, bad, poison bool
	alone                    bool // in its FIFO group

	messages     []*message // the first, its duplicates and their copies
	receives     []*receive // of them all
	events       []event
	deadLettered bool

	stored       int  // the steps that a tracker's store should have
	recordedDone bool // and whether it should have its success
}

// conduct is what one worker has done.
type conduct struct {
	lastRun       *run // to end
	firstFailures int  // of first attempts, since its last success
	breakerOpen   bool
	lostLeases    []time.Time
	pausedAt      time.Time // zero unless it is paused
	lastReason    time.Time // when its Status last had one
	foundNone     time.Time // when it last heard an empty reply to a poll
	idleSince     time.Time // since when it has left messages waiting beside a free slot
}

// past is what a job should carry from one run to the next, in a copy or in a worker that keeps its message.
type past struct {
	first          *message  // that a producer sent
	done, failures int       // steps, as of the last checkpoint; and runs
	since          time.Time // the earliest that its retries can have begun, or zero
	parked         time.Time // the latest, or zero
	due            time.Time // as Defer or RetryAfter asked
	mayWait        time.Time // that, or what its worker may remember from an earlier receive
	deferred       bool
}

// message is one SQS message.
type message struct {
	sqsemu.Fate
	job       *job
	inherited past
	receives  []*receive
	succeeded *receive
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
	informed bool // the worker knew the redrive policy
	shared   bool // another worker was using the same slots
	receives []*receive
	unheard  cause // why its reply did not reach the worker
}

// receive is one of a message's receives, whether or not a worker heard of it.
type receive struct {
	sqsemu.Receive
	*message
	past
	count   int // SQS's own
	earlier int // the receives before it was copied, as its attribute has them

	poll  *poll     // nil if its caller had left
	heard time.Time // when the worker got it
	runs  []*run    // several if it was kept
	run   *run      // the last of them, or nil
	over  time.Time // when the message was visible again, or gone

	// What had happened to its worker when it was over.
	killed, stopped, refused bool

	hidden            time.Time // when its visibility last changed, by a renewal or a release
	overdue           bool      // the job was past its deadline then
	carried           past      // by its copy
	copiedEarly       bool      // its copy was sent while the handler ran
	duplicated        bool      // SQS let another receiver have the message meanwhile
	hoarded           time.Time // when its worker had kept it too long without starting it, or zero
	copied, confirmed bool      // a send of it has landed, and its worker has heard so
}

// run is a handler's work on one message.
type run struct {
	batch                []*receive // that the handler was given, this one included
	ctx                  context.Context
	began, ended         time.Time
	result               cause // empty until it ends
	lastAttempt, overdue bool  // it was told so; it ended past the job's deadline

	working     context.Context // of the handler inside any tracker, while that is at work
	deaf        bool
	from        int         // the steps that were done when it began
	checkpoints []time.Time // that the worker accepted

	lostAtStart bool  // its context had already ended, for a lost lease
	cancelled   error // why its context had ended when it did, in which case it may have been abandoned
	givenUp     bool  // it was abandoned and ended in a stop, so its worker may not have waited for its result
	cut         bool  // a stop or a kill ended it
	exposed     bool  // it was seen without protection
	redone      bool  // it succeeded, and the message ran again while its worker was still at work
}

func (j *job) expired() bool {
	return slices.ContainsFunc(j.messages, func(m *message) bool { return m.State == sqsemu.Expired })
}

func (r *run) progressed() bool { return len(r.checkpoints) > 0 }

func (r *receive) fifo() bool    { return r.job.queue.FIFO }
func (r *receive) by() *consumer { return r.poll.by }

// running reports whether a handler is at work on r.
func (r *receive) running() bool { return r.run != nil && r.run.result == "" }

// live reports whether a handler is at work on r, and has no reason to think that it should not be.
func (r *receive) live() bool { return r.running() && r.run.ctx.Err() == nil && !r.by().machine.dead() }

// last reports whether the message is dead-lettered if it goes back after r.
func (r *receive) last() bool { return r.count == r.job.queue.MaxReceives }

// scarce reports whether r is one of the message's last two receives.
func (r *receive) scarce() bool {
	return r.job.queue.MaxReceives > 0 && r.count+1 >= r.job.queue.MaxReceives
}

// nearTwelveHours reports whether SQS will soon refuse to hide the message any longer.
func (r *receive) nearTwelveHours() bool {
	return cmp.Or(r.over, time.Now()).Sub(r.At) > 12*time.Hour-10*time.Minute
}

// remembered returns the message's earlier receives that reached r's worker, which may go on from what it knew then.
func (r *receive) remembered() (own []*receive) {
	for _, earlier := range r.receives[:r.count-1] {
		if !earlier.heard.IsZero() && earlier.by() == r.by() {
			own = append(own, earlier)
		}
	}
	return own
}

// deleteFailed reports whether a fault can have kept r's worker from deleting or releasing it.
func (r *receive) deleteFailed() bool {
	return r.killed || r.late || r.duplicated || r.disowned || r.said(worker.EventSettleFailed) || r.said(worker.EventLeaseLost)
}

func (r *receive) String() string {
	return fmt.Sprint(r.job.name, ", receive ", r.count, " on ", r.Caller)
}

// history tells all that is known of the job, for whoever has to find out why a promise broke.
func (j *job) history() string {
	var text strings.Builder
	fmt.Fprint(&text, j.name, " of ", j.queue.Name, " takes ", j.length)
	for _, m := range j.messages {
		fmt.Fprintf(&text, "\n  message sent at %s with a delay of %v is %v at %s", clock(m.SentAt), m.Delay, m.State, clock(m.SettledAt))
		for _, r := range m.receives {
			fmt.Fprintf(&text, "\n    %s to %s on %s: %s", clock(r.At), clock(r.over), r.Caller, r.spentOn())
			if p := r.poll; p != nil {
				fmt.Fprintf(&text, " (poll of %v at %s, %v there, %v back)", p.wait, clock(p.began), p.fault.Delay, p.fault.ReplyDelay)
				if died := p.by.machine.died.get(); r.killed || r.silenced() {
					fmt.Fprint(&text, ", killed at ", clock(died))
				}
			}
			for _, run := range r.runs[max(0, len(r.runs)-4):] {
				fmt.Fprintf(&text, "\n      ran from %s to %s, steps %d+%d: %s", clock(run.began), clock(run.ended), run.from, len(run.checkpoints), run.result)
			}
		}
		for _, c := range m.Changes[max(0, len(m.Changes)-6):] {
			fmt.Fprintf(&text, "\n    %s hidden for %v", clock(c.At), c.Timeout)
		}
	}
	for _, e := range j.events[max(0, len(j.events)-20):] {
		fmt.Fprintf(&text, "\n  %s %s says %s of receive %d, %v: %.200v", clock(e.Time), e.by.machine.ID, e.Kind, e.ReceiveCount, e.Duration, e.Err)
		if !e.NextRun.IsZero() {
			fmt.Fprint(&text, ", next run at ", clock(e.NextRun))
		}
	}
	return text.String()
}

// clock shows a time of the trial, which begins at midnight.
func clock(t time.Time) string { return t.UTC().Format("15:04:05.000") }
