package intake

import (
	"time"

	"github.com/holdfast/holdfast/internal/moment"
	"github.com/holdfast/holdfast/worker/internal/queue"
	"github.com/holdfast/holdfast/worker/internal/slots"
)

const (
	// busyWait is for polls beside long jobs. What a stop hands back has to stay hidden until the worker's own polls have ended.
	busyWait = 5 * time.Second
	// shortWait is for polls that are only worth making now. It is not zero, since
	// the SDK would leave that out and the queue's own wait would apply.
	shortWait = time.Second
	// troubleLasts is how long after a failure polls stay short, so that the polls
	// of a process that is crashing take no messages. It is two of the longest backoffs.
	troubleLasts = 8 * time.Minute
	// singlePollsAfterAlone is how long polls ask for one message after a job has run alone.
	// Other suspects became visible meanwhile, and one reply would bring them together again.
	singlePollsAfterAlone = 10 * time.Second
	// keptTurn is the longest that kept messages go ahead of a poll.
	keptTurn = 5 * time.Second
)

// learned is what polls and jobs have shown so far.
type learned struct {
	pace        pace
	prefetch    prefetch
	breaker     breaker
	budget      budget
	lastPoll    time.Time // or the start of the run
	keptSince   time.Time // when kept messages first went ahead of the next poll, or zero
	lastFailure time.Time
}

// facts are everything on which the next poll depends.
type facts struct {
	learned
	now       time.Time
	halted    bool // by a pause or a stop
	polls     int  // that are open
	slots     slots.Counts
	roundTrip time.Duration
	nextKept  time.Time // when the first kept message is due, or zero

	batchSize                      int // 0 unless the handler takes batches
	fifo, protected                bool
	hasDeadLetters, receiveToSpare bool
}

// plan is where the next jobs come from.
type plan struct {
	demand   slots.Demand
	fromKept bool      // and not from a poll
	messages int       // the most to take
	recheck  time.Time // when time alone may change the plan, or zero
}

// plan decides when the queue is polled, and for how many.
func (f facts) plan() plan {
	if f.halted {
		return plan{}
	}
	// While a job waits for protection or a batch fills, no more should join it.
	p := plan{demand: slots.Demand{Least: 1, Most: 1, AfterStarts: f.protected || f.batchSize > 0}, messages: f.mostMessages()}
	maxPolls, notBefore := f.pace.maxPolls, f.pace.notBefore
	if f.paced() {
		notBefore = moment.Later(notBefore, f.breaker.nextProbe)
	}
	if f.paced() || f.pollsSingly() || f.batchSize > p.messages { // such a batch fills before the next begins
		maxPolls = 1
	}
	mayPoll := f.polls < maxPolls && !f.now.Before(notBefore)

	keptDue := !f.nextKept.IsZero() && !f.now.Before(f.nextKept)
	if keptDue && (!mayPoll || f.keptSince.IsZero() || f.now.Sub(f.keptSince) < keptTurn) {
		return plan{demand: p.demand, fromKept: true, messages: max(1, f.batchSize)}
	}
	p.recheck = moment.Next(f.now, f.nextKept, notBefore)
	if !mayPoll {
		return plan{recheck: p.recheck}
	}
	if f.batchSize > 0 {
		p.messages = min(p.messages, f.batchSize)
		return p
	}
	p.demand.Most = p.messages
	if maxPolls > 1 && f.receiveToSpare {
		p.demand.Prefetch = f.prefetch.size(f.slots.Size, f.roundTrip)
		// Waiting a round trip makes for a fuller reply, and the prefetched messages cover that wait.
		p.demand.Least = max(1, min(p.demand.Prefetch/prefetchRoundTrips, p.messages))
	}
	return p
}

// wait is how long a poll with that room may wait for a message.
func (f facts) wait(room slots.Reservation) time.Duration {
	wait := queue.LongWait
	switch {
	case f.polls > 0 || room.ShortPoll || f.pace.failures > 0 || f.inTrouble(f.now):
		return shortWait
	case f.slots.Own.Held() > 0 && !f.prefetch.jobsAreShort():
		wait = busyWait
	}
	if !f.nextKept.IsZero() { // which may need this poll's slot
		wait = max(shortWait, min(wait, f.nextKept.Sub(f.now)))
	}
	return wait
}

// mostMessages is the most that one poll may ask for. With one message a reply, SQS keeps each
// FIFO group in order itself, and a bad message cannot spend the receives of those behind it.
func (f facts) mostMessages() int {
	if f.paced() || f.fifo || f.pollsSingly() {
		return 1
	}
	return queue.MaxBatch
}

// paced is never true with no dead-letter queue, where bad messages come round for ever and would starve the good.
func (f facts) paced() bool { return f.hasDeadLetters && f.breaker.paces(f.now) }

func (f facts) pollsSingly() bool { return f.now.Sub(f.slots.AloneEnded) < singlePollsAfterAlone }

func (l *learned) inTrouble(now time.Time) bool { return now.Sub(l.lastFailure) < troubleLasts }

// promptReply is how soon a poll is answered if a message is already waiting.
func promptReply(roundTrip time.Duration) time.Duration {
	return 4 * max(roundTrip, queue.MinRoundTrip)
}
