package worker

import (
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/backoff"
)

const (
	// longWait is the longest poll that SQS allows: three requests a minute on an idle queue.
	longWait = 20 * time.Second
	// busyWait is for polls beside long jobs. A poll that a stop drops stays open at
	// SQS, and the messages that are handed back have to stay hidden until it has ended.
	busyWait = 5 * time.Second
	// shortWait is for polls that are only worth making now: extra ones, ones that prefetch, take
	// a scarce slot or fill a batch, and the one that tests whether an outage is over. It is not
	// zero, since the SDK would leave that out and the queue's own wait would apply.
	shortWait = time.Second
)

// poller decides when one queue is polled and for how many messages, and receives them.
type poller struct {
	lease     time.Duration
	batchSize int // 0 unless the handler takes batches
	protector Protector
	stop      *shutdown
	queue     *queue
	settings  *settingsReader
	share     *share
	pause     *pause
	breaker   *breaker
	report    *reporter
	listener  pollListener

	health failureStreak
	open   sync.WaitGroup // polls, and batches that are filling
	done   chan struct{}  // closed when the last of them has ended

	mu         sync.Mutex
	pace       pace
	prefetch   prefetch
	polls      int       // that are open
	lastPoll   time.Time // or the start of the run
	readySince time.Time // when the call of Ready that is under way began, or zero
	unstarted  int       // jobs that wait for a slot or for protection
	filling    int       // batches
	alone      int       // jobs beside which no other should start

	singleUntil time.Time // until then there is one poll at a time, for one message: see poison.go
}

// pollListener takes what polls bring.
type pollListener interface {
	received(from poll, messages []types.Message) // must not block
	queueEmpty()
}

// poll is one call of ReceiveMessage.
type poll struct {
	room     reservation
	messages int
	wait     time.Duration
	began    time.Time
	backlog  bool // set with the reply: it was full, and its messages had been waiting
}

// findQueue looks up the queue's URL. It waits out faults, and fails only on a wrong set-up.
func (p *poller) findQueue() error {
	ctx := p.stop.receiveCtx
	for failures := 1; ; failures++ {
		err := p.queue.resolve(ctx)
		if err == nil {
			p.health.note(nil)
		}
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

// run polls until the stop. It fails only if the set-up proves wrong before any poll has succeeded.
func (p *poller) run() error {
	succeeded := false
	for p.awaitRoom() {
		next, ok := p.reserve(p.awaitReady())
		if !ok {
			continue
		}
		if succeeded {
			p.open.Go(func() { _ = p.poll(next) }) // which reports its own failure
			continue
		}
		err := p.poll(next)
		if misconfigured(err) {
			return err
		}
		succeeded = err == nil
	}
	return nil
}

// close leaves the slots to other workers, and waits for the open polls.
func (p *poller) close() {
	p.share.leave()
	p.open.Wait()
	close(p.done)
}

// awaitRoom blocks until a poll is due, and reports whether that came before the stop.
func (p *poller) awaitRoom() bool {
	for !p.stop.stopping() {
		p.mu.Lock()
		ok, retryAt := p.ask()
		p.mu.Unlock()
		if ok {
			return true
		}
		var retry <-chan time.Time
		if !retryAt.IsZero() {
			retry = time.After(time.Until(retryAt))
		}
		select {
		case <-p.share.wake:
		case <-retry:
		case <-p.stop.receiveCtx.Done():
		}
	}
	return false
}

// awaitReady blocks until the machine may take work, and reports whether that came before a stop or a pause.
func (p *poller) awaitReady() bool {
	if p.protector == nil {
		return true
	}
	p.mu.Lock()
	p.readySince = time.Now()
	p.share.expect(p.pace.promptReply())
	p.ask() // for nothing, so that a long wait leaves the slots to other workers
	p.mu.Unlock()

	ctx, cancel := p.pause.untilPaused(p.stop.receiveCtx)
	defer cancel()
	for failures := 1; ctx.Err() == nil; failures++ {
		err := p.protector.Ready(ctx)
		if err == nil || ctx.Err() != nil {
			break
		}
		p.reportFailure(fmt.Errorf("the protector is not ready: %w", err))
		backoff.Sleep(ctx, backoff.Delay(failures, maxPollBackoff))
	}
	return ctx.Err() == nil
}

// reserve makes room for the next poll's messages, if the machine is ready and a poll is still due.
func (p *poller) reserve(ready bool) (poll, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.readySince = time.Time{}
	if !ready {
		return poll{}, false
	}
	d, _ := p.demand()
	room, ok := p.share.reserve(d, p.pace.promptReply())
	if !ok {
		return poll{}, false
	}
	next := poll{room: room, messages: room.jobs, wait: longWait, began: time.Now()}
	if p.batchSize > 0 {
		paced, _ := p.breaker.pacing(p.settings.get())
		next.messages = min(p.batchSize, p.mostMessages(paced))
	}
	switch {
	case p.polls > 0 || room.brief || p.pace.failures > 0:
		next.wait = shortWait
	case !p.prefetch.jobsAreShort() && p.share.capacity().own.held() > 0:
		next.wait = busyWait
	}
	p.polls++
	p.lastPoll = next.began
	p.ask() // the first poll is made on this goroutine, which asks no more until it ends
	return next, true
}

// poll receives, and passes the messages on as jobs.
func (p *poller) poll(this poll) error {
	messages, err := p.receive(&this)
	result := pollResult{jobs: len(messages), backlog: this.backlog, took: time.Since(this.began)}
	if err == nil {
		result.took = min(result.took, shortWait) // a long poll is made only with slots to spare
	}
	p.mu.Lock()
	if p.batchSize > 0 && len(messages) > 0 {
		result.jobs = 1
		p.filling++
		p.open.Add(1)
	}
	p.unstarted += result.jobs
	p.share.polled(this.room, result)
	p.mu.Unlock()

	if len(messages) > 0 {
		p.listener.received(this, messages)
	} else if err == nil {
		p.listener.queueEmpty()
	}
	p.update(func() { p.polls-- }) // only now, since a new job may forbid the next poll
	return err
}

// receive makes the call, and learns from how it went.
func (p *poller) receive(this *poll) ([]types.Message, error) {
	messages, err := p.queue.receive(p.stop.pollCtx, this.messages, this.wait, p.lease)
	switch {
	case err == nil:
		p.health.note(nil)
	case p.stop.pollCtx.Err() == nil:
		p.reportFailure(err)
	default:
		p.stop.pollDropped(this.began.Add(this.wait + pollGrace))
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.pace.failed(this.began, time.Now())
		return nil, err
	}
	this.backlog = p.pace.replied(this.messages, len(messages), this.began, time.Now())
	if this.room.shared && !this.backlog {
		p.pace.narrow() // polls that wait for messages keep slots from the other queues
	}
	p.prefetch.received(messages, p.pace.maxPolls > 1)
	if len(messages) > 0 {
		p.settings.markInUse()
		p.breaker.received(receiveCount(messages[0]))
	}
	return messages, nil
}

func (p *poller) reportFailure(err error) {
	p.health.note(err)
	p.report.event(Event{Kind: EventPollFailed, Err: err})
}

// ask tells the slots what the next poll would like. It reports whether that poll is
// due, or else any time at which it may be. It and the next three need p.mu held.
func (p *poller) ask() (ok bool, retryAt time.Time) {
	d, notBefore := p.demand()
	if ok, retryAt = p.share.ask(d); d.most == 0 {
		retryAt = notBefore
	}
	return ok, retryAt
}

// demand is what the next poll would ask for. If only time stands in its way, notBefore says until when.
func (p *poller) demand() (d demand, notBefore time.Time) {
	maxPolls := p.pace.maxPolls
	paced, nextProbe := p.breaker.pacing(p.settings.get())
	most := p.mostMessages(paced)
	if paced || p.pollsSingly() || p.batchSize > most { // such a batch fills before the next begins
		maxPolls = 1
	}
	if p.polls >= maxPolls || p.filling+p.alone > 0 || !p.readySince.IsZero() || p.pause.isOn() || p.stop.stopping() {
		return demand{}, time.Time{}
	}
	if notBefore = p.pace.notBefore; nextProbe.After(notBefore) {
		notBefore = nextProbe
	}
	if !notBefore.IsZero() && time.Now().Before(notBefore) {
		return demand{}, notBefore
	}

	d = demand{least: 1, most: 1}
	if p.batchSize == 0 {
		d.most = most
	}
	held := 0
	if p.batchSize == 0 && maxPolls > 1 && p.settings.get().canSpareReceive(1) {
		c := p.share.capacity()
		d.prefetch, held = p.prefetch.size(c.size, p.pace.roundTrip), c.own.held()
		// Waiting a round trip makes for a fuller reply, and the prefetched messages cover that wait.
		d.least = max(1, min(d.prefetch/prefetchRoundTrips, d.most))
	}
	// While a job waits for protection, no more should join it. Among short jobs some always
	// do for an instant, so there it counts only once all the others have finished.
	if p.protector != nil && p.unstarted > 0 && (d.prefetch == 0 || p.unstarted >= held) {
		return demand{}, time.Time{}
	}
	return d, time.Time{}
}

// mostMessages is the most that one poll may ask for, given whether the breaker paces polls.
func (p *poller) mostMessages(paced bool) int {
	// With one message a reply, SQS keeps each FIFO group in order itself, and a
	// poison message cannot spend the receives of those behind it.
	if paced || p.queue.ref.FIFO() || p.pollsSingly() {
		return 1
	}
	return maxBatch
}

func (p *poller) pollsSingly() bool {
	return !p.singleUntil.IsZero() && time.Now().Before(p.singleUntil)
}

// update changes what the poller knows, and wakes it if that allows a poll.
func (p *poller) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	if ok, retryAt := p.ask(); ok || !retryAt.IsZero() {
		signal(p.share.wake)
	}
}

func (p *poller) jobAdmitted()                     { p.update(func() { p.unstarted-- }) }
func (p *poller) jobFailed()                       { p.update(p.prefetch.end) }
func (p *poller) foundNoSlot()                     { p.update(p.prefetch.foundNoSlot) }
func (p *poller) callTook(took time.Duration)      { p.update(func() { p.pace.callTook(took) }) }
func (p *poller) firstCallTook(took time.Duration) { p.update(func() { p.pace.roundTrip = took }) }

func (p *poller) jobSucceeded(took time.Duration, redelivered bool) {
	p.update(func() { p.prefetch.succeeded(took, redelivered) })
}

// holdOff starts no poll until resume is called, or for limit at most.
func (p *poller) holdOff(limit time.Duration) (resume func()) {
	p.update(func() { p.alone++ })
	end := func() { p.update(func() { p.alone, p.singleUntil = p.alone-1, time.Now().Add(singlePollsAfterAlone) }) }
	timer := time.AfterFunc(limit, end)
	return func() {
		if timer.Stop() {
			end()
		}
	}
}

// pollerState is what a poller is doing at one moment.
type pollerState struct {
	polls                int
	lastPoll, readySince time.Time
	heldOff              bool
}

func (p *poller) state() pollerState {
	p.mu.Lock()
	defer p.mu.Unlock()
	return pollerState{polls: p.polls, lastPoll: p.lastPoll, readySince: p.readySince, heldOff: p.alone > 0}
}
