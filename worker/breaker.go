package worker

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	// defaultFailureThreshold is more bad messages in a row than chance brings, and few to lose.
	defaultFailureThreshold = 10
	// probeInterval is the time between new messages while the breaker is open.
	probeInterval = 5 * time.Second
	// outageDelay is how long a failed message hides before its last receive, and so the
	// longest outage that costs no message. Each earlier receive waits a quarter as long.
	outageDelay = time.Hour
	// firstFailuresKept bounds the bad messages that are remembered, to about 1 MiB.
	firstFailuresKept = 10_000
)

// breaker notices when every job fails, as in an outage of something that the handler needs.
// It then saves the messages' receives: it takes few new ones, and hides those that failed.
//
// Jobs are told apart by their number, which is the order in which they started.
// The success of a job says nothing of failures that began after it did.
type breaker struct {
	threshold int // 0 for never
	jobs      *runningJobs
	report    *reporter

	mu          sync.Mutex
	failures    []failure         // that no success has answered, the latest first
	firstFailed map[string]uint64 // by message id: the first job to start after its first failure
	lastSuccess uint64            // the highest number of a job that succeeded
	lastErr     error
	lastTry     time.Time // when a job last failed, or a message was recalled as a probe

	openedAt              time.Time // zero while it is closed
	firstProbe            uint64    // the number of the first job to start after it opened
	nextProbe, pacedUntil time.Time

	hidden hiddenMessages
}

type failure struct {
	messageID string
	job       uint64
}

func (b *breaker) isOpen() bool { return !b.openedAt.IsZero() }

// failed notes a message whose job failed after took.
func (b *breaker) failed(messageID string, job uint64, took time.Duration, err error) {
	if b.threshold == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.lastErr, b.lastTry = err, now
	// Probes that run well beyond the time that failures take are doing real work. Waiting
	// for a long job to succeed would leave the other slots idle.
	if until := now.Add(3*probeInterval + 2*took); until.After(b.pacedUntil) {
		b.pacedUntil = until
	}
	if !b.isOpen() && !b.isBadMessage(messageID) && b.addFailure(failure{messageID, job}) >= b.threshold {
		b.openedAt, b.firstProbe, b.nextProbe = now, b.jobs.nextNumber(), now
		b.failures, b.firstFailed = nil, nil
		b.report.event(Event{Kind: EventBreakerOpened, Err: err})
	}
}

// isBadMessage notes a message's failure, and reports whether a job has both started and succeeded
// since its first. Such messages are the ones left when the good are done, and their retries fail in a row.
func (b *breaker) isBadMessage(id string) bool {
	if next, ok := b.firstFailed[id]; ok {
		return b.lastSuccess >= next
	}
	if b.firstFailed == nil || len(b.firstFailed) >= firstFailuresKept {
		b.firstFailed = map[string]uint64{}
	}
	b.firstFailed[id] = b.jobs.nextNumber()
	return false
}

// addFailure returns how many different messages have failed in a row with this one, in the
// order in which their jobs started. A job that is still running breaks a row as a success
// does, since bad messages fail sooner than good ones finish.
func (b *breaker) addFailure(latest failure) int {
	before, after := b.jobs.around(latest.job)
	before = max(before, b.lastSuccess)
	row := map[string]bool{}
	b.failures = slices.DeleteFunc(slices.Insert(b.failures, 0, latest), func(f failure) (repeat bool) {
		if before < f.job && f.job < after {
			repeat, row[f.messageID] = row[f.messageID], true
		}
		return repeat
	})
	return len(row)
}

// mayOpen reports whether it would open if the running jobs all failed.
func (b *breaker) mayOpen() bool {
	ids := b.jobs.messageIDs()
	for _, f := range b.failures {
		ids = append(ids, f.messageID)
	}
	slices.Sort(ids)
	return len(slices.Compact(ids)) >= b.threshold
}

// succeeded notes a job that succeeded, and returns the messages to recall.
func (b *breaker) succeeded(job uint64) []hiddenMessage {
	if b.threshold == 0 {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lastSuccess = max(b.lastSuccess, job)
	b.failures = slices.DeleteFunc(b.failures, func(f failure) bool { return f.job < job })
	switch {
	case b.isOpen() && job >= b.firstProbe:
		b.report.event(Event{Kind: EventBreakerClosed, Duration: time.Since(b.openedAt), Err: b.lastErr})
		b.openedAt = time.Time{}
		b.hidden.holdLastReceives()
	case b.isOpen() || b.hidden.holdsLastReceives():
		return nil
	}
	return b.hidden.take(b.lastSuccess, false)
}

// failedMessage is what decides how long a message hides after its job failed.
type failedMessage struct {
	receivesLeft    int
	inBacklog       bool // it had been waiting when it was received
	failedElsewhere bool // its first receive went to another process
}

// hide returns how long a failed message should hide in case this is an outage, or zero,
// and the terms on which it is recalled sooner.
func (b *breaker) hide(m failedMessage) (time.Duration, recallTerms) {
	if b.threshold == 0 || m.receivesLeft <= 0 {
		return 0, recallTerms{}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	terms := recallTerms{proof: b.jobs.nextNumber(), lastReceive: m.receivesLeft == 1}
	switch {
	case b.isOpen():
		terms.proof = b.firstProbe
	case b.lastSuccess == 0 && m.failedElsewhere:
		// A process in a crash loop never sees enough failures to open.
	case terms.lastReceive && (m.inBacklog || b.hidden.holdsLastReceives() || b.mayOpen()):
		// A message could use up its receives before the breaker opens. The jobs behind it
		// or beside it will soon tell.
		terms.orEmptyQueue = true
	default:
		return 0, recallTerms{}
	}
	return outageDelay >> (2 * min(m.receivesLeft-1, 31)), terms
}

// hid keeps a message that SQS now hides, and returns any that are already due to be recalled.
func (b *breaker) hid(m hiddenMessage) []hiddenMessage {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hidden.add(m)
	if b.isOpen() || b.lastSuccess < m.proof {
		return nil
	}
	return b.hidden.take(b.lastSuccess, false)
}

// idle returns the messages to recall when a poll found the queue empty, or the worker has stopped.
func (b *breaker) idle(stopped bool) []hiddenMessage {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case len(b.hidden.all) == 0, b.isOpen() && stopped:
		return nil
	case b.isOpen():
		return b.probeFromHidden()
	case stopped:
		b.hidden.releaseLastReceives()
	}
	return b.hidden.take(b.lastSuccess, !b.mayOpen())
}

// probeFromHidden returns a hidden message to try, if one is due. With nothing visible, the end of
// an outage would otherwise go unnoticed until a delay ran out. The tries come at doubling intervals,
// or evenly until the first delay ends if that is more often.
func (b *breaker) probeFromHidden() []hiddenMessage {
	spares, firstReturn := b.hidden.spares()
	if spares < 2 { // the last one is worth more when its delay ends
		return nil
	}
	wait := min(b.lastTry.Sub(b.openedAt), time.Until(firstReturn)/time.Duration(spares))
	if time.Since(b.lastTry) < max(wait, probeInterval) {
		return nil
	}
	b.lastTry = time.Now()
	return b.hidden.takeLatestSpare()
}

// pacing reports whether polls must ask for one message at a time, and when the next may start.
// A queue with no dead-letter queue has no receives to save, and pacing would starve its good messages.
func (b *breaker) pacing(s settings) (paced bool, notBefore time.Time) {
	if b.threshold == 0 || s.maxReceives == 0 {
		return false, time.Time{}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.isOpen() || time.Now().After(b.pacedUntil) {
		return false, time.Time{}
	}
	return true, b.nextProbe
}

// received notes a message's arrival. Redeliveries are not paced, or they would crowd out new messages.
func (b *breaker) received(count int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.isOpen() && count == 1 {
		b.nextProbe = time.Now().Add(probeInterval)
	}
}

// check returns an error while the breaker is open.
func (b *breaker) check() error {
	b.mu.Lock()
	openedAt, err := b.openedAt, b.lastErr
	b.mu.Unlock()
	if openedAt.IsZero() {
		return nil
	}
	return fmt.Errorf("the breaker is open, since every job has failed for %v: %w", time.Since(openedAt).Round(time.Second), err)
}
