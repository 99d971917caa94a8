package worker

import (
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/backoff"
)

const (
	// longWait is the longest poll that SQS allows: three requests a minute on an idle queue.
	longWait = 20 * time.Second
	// busyWait is for polls beside long jobs. A poll that a stop drops stays open at
	// SQS, and the messages that are handed back have to stay hidden until it has ended.
	busyWait = 5 * time.Second
	// shortWait is for polls that are only worth making now: extra ones, ones that
	// prefetch, and the one that tests whether an outage is over.
	shortWait = time.Second
	// emptyPause keeps an endpoint that answers empty polls at once from spinning the worker.
	emptyPause = 200 * time.Millisecond
)

// poller decides when one queue is polled and for how many messages, and receives them.
type poller struct {
	protector Protector
	lease     time.Duration
	stop      *shutdown
	queue     *queue
	settings  *settingsReader
	slots     *slots
	report    *reporter
	health    *failureStreak

	open sync.WaitGroup
	done chan struct{} // closed when the last poll has ended

	mu        sync.Mutex
	polls     int // that are open
	maxPolls  int // above 1 only while there is a backlog
	unstarted int // jobs that wait for a slot or for protection
	prefetch  prefetch
	roundTrip time.Duration // to SQS
	failures  int           // of polls, in a row
	failedAt  time.Time     // polls that began before this tell nothing new by failing
	notBefore time.Time
}

// poll is one call of ReceiveMessage.
type poll struct {
	room  reservation
	wait  time.Duration
	began time.Time
}

func newPoller(cfg Config, stop *shutdown, q *queue, settings *settingsReader, s *slots, report *reporter, health *failureStreak) *poller {
	return &poller{
		protector: cfg.Protector, lease: cfg.MinLease, stop: stop, queue: q, settings: settings, slots: s, report: report, health: health,
		done: make(chan struct{}), maxPolls: 1, roundTrip: maxRoundTrip,
	}
}

// findQueue looks up the queue's URL. It waits out faults, and fails only on a wrong set-up.
func (p *poller) findQueue() error {
	ctx := p.stop.receiveCtx
	for failures := 1; ; failures++ {
		err := p.queue.resolve(ctx)
		if err == nil || misconfigured(err) {
			return err
		}
		if ctx.Err() != nil {
			return nil
		}
		p.reportFailure(err)
		backoff.Sleep(ctx, backoff.Delay(failures, maxPollBackoff))
	}
}

// run polls until the stop, and passes each reply to start. It fails only if the
// set-up proves wrong before any poll has succeeded.
func (p *poller) run(start func(poll, []types.Message)) error {
	defer close(p.done)
	defer p.open.Wait()
	succeeded := false
	for p.awaitRoom() && p.awaitReady() {
		next, ok := p.reserve()
		if !ok {
			continue
		}
		if succeeded {
			p.open.Go(func() { _ = p.receive(next, start) }) // which reports its own failure
			continue
		}
		err := p.receive(next, start)
		if misconfigured(err) {
			return err
		}
		succeeded = err == nil
	}
	return nil
}

// awaitRoom blocks until a poll is due, and reports whether that came before the stop.
func (p *poller) awaitRoom() bool {
	for !p.stop.stopping() {
		p.mu.Lock()
		ok, pause := p.slots.ask(p.demand()), time.Until(p.notBefore)
		p.mu.Unlock()

		var paused <-chan time.Time
		if ok && pause <= 0 {
			return true
		} else if ok {
			paused = time.After(pause)
		}
		select {
		case <-p.slots.wake:
		case <-paused:
		case <-p.stop.receiveCtx.Done():
		}
	}
	return false
}

// awaitReady blocks until the machine may take work, and reports whether that came before the stop.
func (p *poller) awaitReady() bool {
	ctx := p.stop.receiveCtx
	for failures := 1; p.protector != nil; failures++ {
		err := p.protector.Ready(ctx)
		if err == nil || ctx.Err() != nil {
			break
		}
		p.reportFailure(fmt.Errorf("the protector is not ready: %w", err))
		backoff.Sleep(ctx, backoff.Delay(failures, maxPollBackoff))
	}
	return ctx.Err() == nil
}

// demand is what the next poll would ask for. It needs p.mu held.
func (p *poller) demand() demand {
	d := demand{most: maxBatch}
	if p.queue.ref.FIFO() {
		// With one message a reply, SQS keeps each group in order itself, and a
		// poison message cannot spend the receives of those behind it.
		d.most = 1
	}
	if p.maxPolls > 1 && p.settings.get().canSpareReceive(1) {
		d.prefetch = p.prefetch.size(p.slots.limit, p.roundTrip)
	}
	// While a job waits for protection, no more should join it. Among short jobs some always
	// do for an instant, so there it counts only once all the others have finished.
	awaitsProtection := p.protector != nil && p.unstarted > 0 && (d.prefetch == 0 || p.unstarted == p.slots.count().held())
	if p.polls >= p.maxPolls || awaitsProtection {
		return demand{}
	}
	// Waiting a round trip makes for a fuller reply, and the prefetched messages cover that wait.
	d.least = max(1, min(d.prefetch/prefetchRoundTrips, d.most))
	return d
}

// reserve makes room for the next poll's messages, if one is still due.
func (p *poller) reserve() (poll, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if now.Before(p.notBefore) {
		return poll{}, false
	}
	room, ok := p.slots.reserve(p.demand())
	if !ok {
		return poll{}, false
	}
	next := poll{room: room, wait: longWait, began: now}
	switch {
	case p.polls > 0 || room.prefetch || p.failures > 0:
		next.wait = shortWait
	case p.slots.count().held() > 0 && !p.prefetch.jobsAreShort():
		next.wait = busyWait
	}
	p.polls++
	return next, true
}

// receive makes one poll.
func (p *poller) receive(this poll, start func(poll, []types.Message)) error {
	messages, err := p.queue.receive(p.stop.pollCtx, this.room.jobs, this.wait, p.lease)
	switch {
	case err == nil:
		p.health.note(nil)
	case p.stop.pollCtx.Err() == nil:
		p.reportFailure(err)
	default:
		p.stop.pollDropped(this.began.Add(this.wait + pollGrace))
	}
	p.mu.Lock()
	p.polls--
	p.unstarted += len(messages)
	p.slots.polled(this.room, len(messages))
	if err == nil {
		p.noteReply(this, messages)
	} else {
		p.noteFailure(this)
	}
	p.mu.Unlock()
	p.slots.wakePoller()
	if len(messages) > 0 {
		p.settings.markInUse()
		start(this, messages)
	}
	return err
}

// noteReply allows more polls at once while there is a backlog, and fewer after it. It needs p.mu held.
func (p *poller) noteReply(this poll, messages []types.Message) {
	n, took := len(messages), time.Since(this.began)
	p.failures, p.notBefore = 0, time.Time{}
	switch {
	case n == 0:
		p.maxPolls, p.notBefore = 1, this.began.Add(emptyPause)
	case 2*n < this.room.jobs:
		p.maxPolls = max(1, p.maxPolls/2)
	case n >= this.room.jobs && (n > 1 || took < p.promptReply()): // one message alone may be what the poll waited for
		p.maxPolls = min(p.maxPolls+1, maxCalls) // which doubles it each round trip
	}
	if p.maxPolls == 1 {
		p.prefetch.end() // the next backlog may be of another kind of job
	}
	if n > 0 {
		bytes := 0
		for _, m := range messages {
			bytes += len(aws.ToString(m.Body))
			if receiveCount(m) > 1 {
				p.prefetch.end()
			}
		}
		p.prefetch.bodySize = bytes / n
		p.noteRoundTrip(min(took, max(p.roundTrip, maxRoundTrip))) // most of a long poll is waiting
	}
}

// noteRoundTrip updates the estimate. Much of a slow call is waiting for the CPU or for a new
// connection, so the estimate falls at once and rises slowly. It needs p.mu held.
func (p *poller) noteRoundTrip(took time.Duration) {
	p.roundTrip = min(took, p.roundTrip+(took-p.roundTrip)/smoothing)
}

// promptReply is how soon a poll is answered if a message is already waiting. It needs p.mu held.
func (p *poller) promptReply() time.Duration { return 4 * max(p.roundTrip, minRoundTrip) }

// noteFailure narrows to one poll, after a wait that grows with each round of failures. It needs p.mu held.
func (p *poller) noteFailure(this poll) {
	p.maxPolls = 1
	if p.failures == 0 || this.began.After(p.failedAt) {
		p.failures++
		p.failedAt = time.Now()
		p.notBefore = p.failedAt.Add(backoff.Delay(p.failures, maxPollBackoff))
	}
}

func (p *poller) reportFailure(err error) {
	p.health.note(err)
	p.report.event(Event{Kind: EventPollFailed, Err: err})
}

// update changes what the poller knows, and wakes it if that allows a poll.
func (p *poller) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	if p.slots.ask(p.demand()) {
		p.slots.wakePoller()
	}
}

func (p *poller) jobAdmitted()                { p.update(func() { p.unstarted-- }) }
func (p *poller) jobFailed()                  { p.update(p.prefetch.end) }
func (p *poller) foundNoSlot()                { p.update(p.prefetch.foundNoSlot) }
func (p *poller) callTook(took time.Duration) { p.update(func() { p.noteRoundTrip(took) }) }

// firstCallTook starts the estimate of the round trip, which would otherwise rise only slowly.
func (p *poller) firstCallTook(took time.Duration) {
	p.update(func() { p.roundTrip = max(p.roundTrip, took) })
}

func (p *poller) jobSucceeded(took time.Duration, redelivered bool) {
	p.update(func() { p.prefetch.succeeded(took, redelivered) })
}
