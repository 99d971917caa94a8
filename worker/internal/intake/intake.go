// Package intake owns when one queue is polled, and for how many messages. The pace of polls,
// prefetching, a pause and the breaker are all facts for one plain function, in plan.go.
// It starts a job for what each poll brings, and for each kept message that is due.
package intake

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/moment"
	"github.com/holdfast/holdfast/worker/internal/fate"
	"github.com/holdfast/holdfast/worker/internal/lease"
	"github.com/holdfast/holdfast/worker/internal/queue"
	"github.com/holdfast/holdfast/worker/internal/settle"
	"github.com/holdfast/holdfast/worker/internal/slots"
	"github.com/holdfast/holdfast/worker/internal/stop"
	"github.com/holdfast/holdfast/worker/internal/streak"
)

const (
	// pollGrace lets a reply that is on its way arrive. SQS does not notice a
	// dropped poll, and would hide its messages for a whole lease.
	pollGrace = time.Second
	// pollStaleAfter is longer than failed polls can be apart while polls are being made.
	// A worker that is full or yielding makes none, and its last one soon says nothing.
	pollStaleAfter = time.Minute
	// calmAfter is how long after a failure a redelivery is rare enough to run alone.
	calmAfter = time.Hour
)

// Config is what an [Intake] needs.
type Config struct {
	Queue   *queue.Queue
	Settler *settle.Settler
	Slots   *slots.Queue
	Stop    *stop.Stop
	Pause   *Pause

	BatchSize        int // 0 unless the handler takes batches
	BatchWait        time.Duration
	FailureThreshold int // 0 for no breaker

	Ready func(context.Context) error // the protector's, or nil

	// None of these may block.
	Start                        func(*slots.Slot, []*settle.Message) // starts a job
	OnPollError, OnBreakerOpened func(error)
	OnBreakerClosed              func(openFor time.Duration, lastErr error)
}

// Intake takes in one queue's messages, for one run of a worker.
type Intake struct {
	Config
	// Polls is how those calls have been going.
	Polls streak.Streak

	pollCtx   context.Context
	dropPolls context.CancelFunc
	calls     sync.WaitGroup
	over      chan struct{} // closed when Run has returned

	mu sync.Mutex
	learned
	open       map[*poll]struct{}
	droppedEnd time.Time // when the polls that the stop dropped will have ended at SQS
	readySince time.Time // when the call of Ready that is under way began, or zero
	succeeded  bool      // a poll has
	fatal      error     // why the first polls show that none can
}

// poll is one call of ReceiveMessage.
type poll struct {
	room     slots.Reservation
	messages int
	wait     time.Duration
	began    time.Time
	answered bool // the intake's mutex guards this
}

func (p *poll) end() time.Time { return p.began.Add(p.wait + pollGrace) }

// New enters the queue in the contest for slots. Run must follow.
func New(cfg Config) *Intake {
	in := &Intake{Config: cfg, Polls: streak.Streak{Calls: "polls", StaleAfter: pollStaleAfter}, over: make(chan struct{}), open: map[*poll]struct{}{}}
	in.learned = learned{pace: pace{maxPolls: 1}, breaker: breaker{threshold: cfg.FailureThreshold}, lastPoll: time.Now()}
	in.pollCtx, in.dropPolls = context.WithCancel(cfg.Stop.Settling)
	in.Slots.Join()
	return in
}

// Run polls until the stop, and waits for its last polls. It fails only if the set-up proves wrong before any has succeeded.
func (in *Intake) Run() error {
	defer close(in.over)
	defer in.calls.Wait()
	defer in.Stop.After(in.Stop.Receiving, 0, in.endPolls)
	defer in.Slots.Leave()
	if err := in.findQueue(); err != nil {
		return err
	}
	for !in.Stop.Begun() {
		f, err := in.facts()
		if err != nil {
			return err
		}
		p := f.plan()
		if ok, retryAt := in.Slots.Ask(p.demand); !ok {
			in.sleep(moment.Next(f.now, retryAt, p.recheck))
			continue
		}
		if in.Ready != nil {
			in.awaitReady()
			f, _ = in.facts()
			p = f.plan()
		}
		if room, ok := in.Slots.Reserve(p.demand, promptReply(f.roundTrip)); ok {
			in.take(f, p, room)
		}
	}
	return nil
}

// findQueue looks up the queue's URL and reads its attributes. It waits out faults, and fails only on a wrong set-up.
func (in *Intake) findQueue() error {
	ctx := in.Stop.Receiving
	for failures := 1; ctx.Err() == nil; failures++ {
		switch err := in.Queue.Find(ctx); {
		case err == nil:
			in.Polls.Note(nil)
			if err := in.Queue.Read(ctx); awserr.NoQueue(err) { // after any other failure, the worker does without
				return err
			}
			return nil
		case queue.Misconfigured(err):
			return err
		case ctx.Err() == nil:
			in.reportFailure(err)
			backoff.Sleep(ctx, backoff.Delay(failures, queue.MaxPollBackoff))
		}
	}
	return nil
}

func (in *Intake) rules() fate.Rules { return fate.Rules{Queue: in.Queue.Attributes()} }

func (in *Intake) facts() (_ facts, fatal error) {
	rules := in.rules()
	f := facts{
		now: time.Now(), halted: in.Pause.IsOn() || in.Stop.Begun(), slots: in.Slots.Counts(), roundTrip: in.Queue.RoundTrip(), nextKept: in.Settler.NextKept(),
		batchSize: in.BatchSize, fifo: in.Queue.Ref.FIFO(), protected: in.Ready != nil, hasDeadLetters: rules.Queue.MaxReceives > 0, receiveToSpare: rules.MayPrefetch(),
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	f.learned, f.polls = in.learned, len(in.open)
	return f, in.fatal
}

// sleep returns when the facts may have changed, or at until if that is not zero.
func (in *Intake) sleep(until time.Time) {
	var timeout <-chan time.Time
	if !until.IsZero() {
		timeout = time.After(time.Until(until))
	}
	select {
	case <-in.Slots.Changed():
	case <-timeout:
	case <-in.Stop.Receiving.Done():
	}
}

// awaitReady blocks until the machine may take work, or until a stop or a pause.
func (in *Intake) awaitReady() {
	in.Slots.AwaitsProtector(promptReply(in.Queue.RoundTrip()))
	in.locked(func() { in.readySince = time.Now() })
	defer in.locked(func() { in.readySince = time.Time{} })
	for failures := 1; !in.Pause.IsOn() && !in.Stop.Begun(); failures++ {
		ctx, cancel := in.Pause.until(in.Stop.Receiving)
		err := in.Ready(ctx)
		if err != nil && ctx.Err() == nil {
			in.reportFailure(fmt.Errorf("the protector is not ready: %w", err))
			backoff.Sleep(ctx, backoff.Delay(failures, queue.MaxPollBackoff))
		}
		cancel()
		if err == nil {
			return
		}
	}
}

// take carries out a plan for which there is room.
func (in *Intake) take(f facts, p plan, room slots.Reservation) {
	if p.fromKept {
		in.locked(func() { in.keptSince = cmp.Or(in.keptSince, f.now) })
		in.startJobs(room, in.Settler.TakeKept(p.messages), slots.PollResult{})
		return
	}
	this := &poll{room: room, messages: room.Jobs, wait: f.wait(room)}
	if in.BatchSize > 0 {
		this.messages = p.messages
	}
	in.begin(this)
	in.calls.Go(func() {
		defer in.finish(this) // last, since a new job may forbid the next poll
		messages, result := in.receive(this)
		in.startJobs(room, messages, result)
	})
}

func (in *Intake) begin(this *poll) {
	this.began = time.Now()
	in.locked(func() { in.open[this], in.lastPoll, in.keptSince = struct{}{}, this.began, time.Time{} })
}

func (in *Intake) finish(this *poll) {
	in.locked(func() { delete(in.open, this) })
	in.Slots.Wake()
}

// receive makes the call, takes on its messages, and learns from how it went.
func (in *Intake) receive(this *poll) ([]*settle.Message, slots.PollResult) {
	raw, err := in.Queue.Receive(in.pollCtx, this.messages, this.wait, in.Settler.MinLease)
	now := time.Now()
	result := slots.PollResult{Took: now.Sub(this.began)}
	if err != nil {
		in.pollFailed(this, err)
		return nil, result
	}
	in.Polls.Note(nil)
	// One message alone may be what the poll waited for.
	result.Backlog = len(raw) >= this.messages && (len(raw) > 1 || result.Took < promptReply(in.Queue.RoundTrip()))
	result.Took = min(result.Took, shortWait) // a long poll is made only with slots to spare
	messages := make([]*settle.Message, len(raw))
	for i := range raw {
		messages[i] = in.Settler.Hold(raw[i], this.began)
	}
	in.randomizeLeases(messages)

	in.mu.Lock()
	defer in.mu.Unlock()
	in.succeeded, this.answered = true, true
	in.pace.replied(this, len(raw), result.Backlog)
	in.prefetch.received(messages, in.pace.maxPolls > 1)
	// Retries are not paced, or they would crowd out new messages.
	if in.breaker.isOpen() && len(messages) > 0 && messages[0].ReceiveCount() == 1 {
		in.breaker.nextProbe = now.Add(probeInterval)
	}
	soon, rules := now.Add(troubleLasts), in.rules()
	if slices.ContainsFunc(messages, func(m *settle.Message) bool { return rules.RisksExpiry(m.Message, soon) }) {
		in.breaker.urgentUntil = soon
	}
	return messages, result
}

func (in *Intake) pollFailed(this *poll, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.pace.failed(this.began, time.Now())
	switch {
	case in.pollCtx.Err() != nil:
		in.droppedEnd = moment.Later(in.droppedEnd, this.end())
		return
	case !in.succeeded && queue.Misconfigured(err):
		in.fatal = err
	}
	in.reportFailure(err)
}

func (in *Intake) reportFailure(err error) {
	in.Polls.Note(err)
	in.OnPollError(err)
}

// startJobs makes a job of each message, or one batch of them all.
func (in *Intake) startJobs(room slots.Reservation, messages []*settle.Message, result slots.PollResult) {
	slices.SortStableFunc(messages, func(a, b *settle.Message) int { return b.Receives - a.Receives }) // the fewest to spare get the free slots
	jobs := slices.AppendSeq(make([][]*settle.Message, 0, len(messages)), slices.Chunk(messages, max(1, in.BatchSize)))
	result.Jobs = len(jobs)
	for rules := in.rules(); result.Urgent < len(jobs) && rules.IsLastReceive(jobs[result.Urgent][0].Receives); {
		result.Urgent++
	}
	taken := in.Slots.Polled(room, result)
	for i, job := range jobs {
		in.isolate(&taken[i], job)
		in.Start(&taken[i], job)
	}
}

// randomizeLeases parts the messages that may have died together.
func (in *Intake) randomizeLeases(messages []*settle.Message) {
	var leases []*lease.Lease
	rules, longest := in.rules(), in.Settler.MaxLease
	for _, m := range messages {
		if random, _ := rules.AfterCrash(m.Receives); random && m.MayHaveKilled {
			leases, longest = append(leases, m.Lease), min(longest, rules.MaxWait(m.Message, m.Lease.Received))
		}
	}
	in.Settler.Leases.Randomize(leases, longest)
}

// isolate has a job run alone if it may be what has been killing processes. Where
// handlers fail, redeliveries are common, and running each alone would slow the good messages.
func (in *Intake) isolate(slot *slots.Slot, messages []*settle.Message) {
	for _, m := range messages {
		if _, alone := in.rules().AfterCrash(m.Receives); alone && m.MayHaveKilled && time.Since(in.State().LastFailure) > calmAfter {
			slot.RunAlone()
		}
	}
}

// endPolls ends the polls that are open when the stop begins. SQS goes on filling one that is dropped, and each message
// that it takes loses a receive. So they are dropped at once only if no other worker has a message that could come back.
func (in *Intake) endPolls() {
	defer in.dropPolls()
	soonest, own := time.Now().Add(pollGrace), in.Settler.Held()
	if in.State().Polls > 0 {
		asked := time.Now()
		select {
		case <-in.Queue.Refresh(0):
		case <-in.Stop.Handlers.Done():
		}
		if a := in.Queue.Attributes(); a.ReadAt.Before(asked) || a.InFlight > own {
			<-in.Stop.Handlers.Done()
			soonest = time.Now().Add(pollGrace)
		}
	} else if own > 0 { // whose fates may be decided with no time left to ask
		in.Queue.Refresh(queue.MaxAge)
	}
	backoff.Sleep(in.Stop.Settling, time.Until(soonest))
}

// PollsEnd is when the last poll will have ended at SQS, or zero before the stop. It gives replies a moment to arrive.
func (in *Intake) PollsEnd() time.Time {
	if !in.Stop.Begun() {
		return time.Time{}
	}
	// Timers that are already due crash the race detector when many are made at once under synctest.
	if wait := time.Until(in.Stop.Began().Add(pollGrace)); wait > 0 {
		select {
		case <-in.over:
		case <-time.After(wait):
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	end := in.droppedEnd
	for this := range in.open {
		if !this.answered {
			end = moment.Later(end, this.end())
		}
	}
	return end
}

func (in *Intake) locked(f func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	f()
}
