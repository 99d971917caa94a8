package faulttest_test

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/testground/emulator"
	"github.com/holdfast/holdfast/internal/testground/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// These are the referee's records. Its mutex guards all that changes in them.

// job is one piece of work. Its name is its message's body.
type job struct {
	name   string
	queue  *queue
	length time.Duration

	messages []*message
	events   []event
}

// event is what a worker said.
type event struct {
	worker.Event
	by *consumer
}

// message is one SQS message.
type message struct {
	sqsemu.Fate
	job       *job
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
	earned   bool // the worker's last job had succeeded, so that it may prefetch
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
	hoarded                  bool // it has been counted as held for too long
}

// run is a handler's work on one message.
type run struct {
	ctx    context.Context
	began  time.Time
	result cause // empty until it ends

	deaf    bool // it had been cancelled when it ended, so it may have been abandoned
	cut     bool // a stop or a kill ended it
	exposed bool // it was seen without protection
	redone  bool // it succeeded, and the message ran again while its worker was still at work
}

func (r *receive) by() *consumer { return r.poll.by }

// running reports whether a handler is at work on r.
func (r *receive) running() bool { return r.run != nil && r.run.result == "" }

// live reports whether a handler is at work on r, and has no reason to think that it should not be.
func (r *receive) live() bool { return r.running() && r.run.ctx.Err() == nil && !r.by().machine.dead() }

// last reports whether the message is dead-lettered if it goes back after r.
func (r *receive) last() bool { return r.count == r.job.queue.MaxReceives }

// said reports whether r's worker has reported an event of the given kind about it.
func (r *receive) said(kind worker.EventKind) bool {
	return !r.heard.IsZero() && slices.ContainsFunc(r.job.events, func(e event) bool {
		return e.Kind == kind && e.by == r.by() && e.ReceiveCount == r.count && !e.Time.Before(r.heard)
	})
}

func (r *receive) String() string {
	return fmt.Sprint(r.job.name, ", receive ", r.count, " on ", r.Caller)
}

// history tells all that is known of the job, for whoever has to find out why a promise broke.
func (j *job) history() string {
	const clock = "15:04:05.000"
	text := fmt.Sprint(j.name, " of ", j.queue.Name, " takes ", j.length)
	for _, m := range j.messages {
		text += fmt.Sprintf("\n  message sent at %s is %v", m.SentAt.UTC().Format(clock), m.State)
		for _, r := range m.receives {
			text += fmt.Sprintf("\n    %s to %s on %s: %s", r.At.UTC().Format(clock), r.over.UTC().Format(clock), r.Caller, r.spentOn())
			if r.poll != nil {
				text += fmt.Sprintf(" (poll of %v at %s, %v there, %v back)", r.poll.wait, r.poll.began.UTC().Format(clock), r.poll.fault.Delay, r.poll.fault.ReplyDelay)
			}
		}
		for _, c := range m.Changes[max(0, len(m.Changes)-6):] {
			text += fmt.Sprintf("\n    %s hidden for %v", c.At.UTC().Format(clock), c.Timeout)
		}
	}
	for _, e := range j.events[max(0, len(j.events)-20):] {
		text += fmt.Sprintf("\n  %s %s says %s of receive %d, %v: %.200v", e.Time.UTC().Format(clock), e.by.machine.ID, e.Kind, e.ReceiveCount, e.Duration, e.Err)
	}
	return text
}
