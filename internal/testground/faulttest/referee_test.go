package faulttest_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/testground/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// referee checks the promises: those about messages here, and those about machines in machines_test.go.
// The queue calls it under its own lock, so it never calls the queue under mu.
type referee struct {
	t     *testing.T
	trial *trial
	began time.Time

	mu       sync.Mutex
	messages map[string]*record
	groups   map[string][]*record // in the order sent
	lost     map[delivery]bool    // leases reported as lost
	seen     map[string]int

	exposed   map[delivery]bool // runs seen without protection
	excused   map[delivery]bool // runs reported as such
	disturbed map[string]bool   // machines hit by something that overrides protection
}

// record is what is known of one message.
type record struct {
	sqsemu.Fate
	runs      []*run
	succeeded *run
	// late means that a reply brought it so long after the receive that a lease
	// below the default cannot allow for it, which is a documented limit.
	late     bool
	disowned bool // SQS was made to refuse its handle
}

type run struct {
	delivery
	ctx    context.Context
	ended  bool
	deaf   bool // it had been cancelled when it succeeded, so it may have been abandoned
	cut    bool // a stop or a kill ended it
	redone bool // it succeeded, and the message ran again while its worker was still at work
}

type delivery struct {
	member *member
	id     string
	count  int
}

// live reports whether the handler is at work and has no reason to think that it should not be.
func (r *run) live() bool { return !r.ended && r.ctx.Err() == nil && !r.member.dead() }

func newReferee(t *testing.T, tr *trial) *referee {
	return &referee{
		t: t, trial: tr, began: time.Now(), messages: map[string]*record{}, groups: map[string][]*record{},
		lost: map[delivery]bool{}, seen: map[string]int{},
		exposed: map[delivery]bool{}, excused: map[delivery]bool{}, disturbed: map[string]bool{},
	}
}

func (r *referee) check(ok bool, promise string, detail ...any) {
	if !ok {
		r.t.Helper()
		r.t.Errorf("%s: broken at %v: %s", promise, time.Since(r.began), fmt.Sprintln(detail...))
	}
}

// changed sees each change of a message's state.
func (r *referee) changed(f sqsemu.Fate) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.messages[f.ID]
	if m == nil {
		m = &record{}
		r.messages[f.ID], r.groups[f.GroupID] = m, append(r.groups[f.GroupID], m)
	}
	if n := len(f.Changes); n > len(m.Changes) && f.Changes[n-1].Timeout < r.trial.MinLease && f.Duplicates == 0 { // too short for a renewal
		held := slices.ContainsFunc(m.runs, func(run *run) bool { return !run.ended && run.count == len(f.Receives) })
		r.check(!held, "no message is released while its handler runs", f.ID)
	}
	m.Fate = f
	r.check(f.State != sqsemu.Deleted || m.succeeded != nil, "nothing is deleted without success or Discard", f.ID)
}

func (r *referee) started(ctx context.Context, by *member, msg *worker.Message) *run {
	this := &run{delivery: delivery{by, msg.ID, msg.ReceiveCount}, ctx: ctx}
	r.check(int(by.running.Add(1)) <= r.trial.Concurrency, "handlers never exceed Concurrency", by.process.ID)
	r.checkProtection(this)

	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.messages[msg.ID]
	if this.live() && m.Duplicates == 0 {
		overlap := slices.ContainsFunc(m.runs, (*run).live)
		if overlap && m.late {
			r.seen["overlaps after a late reply"]++
		}
		r.check(!overlap || m.late, "no message has two uncancelled handlers", msg.ID)
		if r.trial.FIFO && !m.late {
			r.checkOrder(m)
		}
		if done := m.succeeded; done != nil && !done.member.dead() && !done.deaf {
			r.check(!r.trial.calm(), "without faults, a finished job does not run again", msg.ID)
			done.redone = done.redone || !isClosed(worker.Stopping(done.ctx))
		}
	}
	m.runs = append(m.runs, this)
	return this
}

func (r *referee) checkOrder(m *record) {
	group := r.groups[m.GroupID]
	at := slices.Index(group, m)
	for _, earlier := range group[:at] {
		r.check(earlier.State >= sqsemu.Deleted, "FIFO order holds", m.ID, "started before", earlier.ID, "was settled")
	}
	for _, later := range group[at+1:] {
		r.check(len(later.runs) == 0, "FIFO order holds", m.ID, "started after", later.ID)
	}
}

func (r *referee) succeeded(this *run) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.messages[this.id].succeeded, this.deaf = this, this.ctx.Err() != nil
}

func (r *referee) ended(this *run) {
	r.checkProtection(this)
	this.member.running.Add(-1)
	r.mu.Lock()
	defer r.mu.Unlock()
	this.ended = true
	this.cut = errors.Is(context.Cause(this.ctx), worker.ErrShutdown) || this.ctx.Err() == nil && this.member.dead()
}

func (r *referee) disowned(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.messages[id].disowned = true
}

func (r *referee) reported(by *member, e worker.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen[string(e.Kind)]++
	switch d := (delivery{by, e.MessageID, e.ReceiveCount}); e.Kind {
	case worker.EventUnprotected:
		r.excused[d] = true
		r.check(r.trial.BestEffort || e.ReceiveCount == r.trial.MaxReceives, "a job starts unprotected only in the two exceptions", e)
	case worker.EventLeaseLost:
		r.lost[d] = true
		r.check(!r.trial.calm() || by.dead(), "without faults, no lease is lost", e)
	}
}

// atRest is called when the faults are long over.
func (r *referee) atRest() {
	depth := r.trial.queue.Depth()
	r.check(depth.Unsettled() == 0, "once faults end, the queue empties", depth)
	r.check(!r.trial.platform.deploying(), "once faults end, every deployment ends")
	r.check(!r.trial.platform.flagged(), "once idle, no flag stays set")
	for _, m := range r.trial.living() {
		r.check(m.Health() == nil, "once faults end, every worker is healthy", m.Health())
	}
}

// finish makes the checks that wait for events, which workers report in their own time.
func (r *referee) finish() map[string]int {
	r.checkHooks()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.messages {
		for _, run := range m.runs {
			r.checkSafety(run)
			r.check(!run.redone || r.lost[run.delivery] || m.disowned || m.late, "a delete is retried while the lease lasts", m.ID)
		}
	}
	return maps.Clone(r.seen)
}

// watchedClient tells the referee of replies that come late.
type watchedClient struct {
	worker.Client
	referee *referee
}

func (c watchedClient) ReceiveMessage(ctx context.Context, in *sqs.ReceiveMessageInput, opts ...func(*sqs.Options)) (*sqs.ReceiveMessageOutput, error) {
	out, err := c.Client.ReceiveMessage(ctx, in, opts...)
	r := c.referee
	if err != nil || r.trial.MinLease >= time.Minute {
		return out, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, raw := range out.Messages {
		m := r.messages[*raw.MessageId]
		count, _ := strconv.Atoi(raw.Attributes["ApproximateReceiveCount"])
		m.late = m.late || time.Since(m.Receives[count-1].At) >= r.trial.MinLease/10
	}
	return out, nil
}
