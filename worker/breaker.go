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
	streak      []failure // the last different messages to fail, up to threshold
	lastSuccess uint64    // the highest number of a job that succeeded
	lastErr     error

	openedAt              time.Time // zero while it is closed
	firstProbe            uint64    // the number of the first job to start after it opened
	nextProbe, pacedUntil time.Time

	hidden hiddenMessages
}

type failure struct {
	messageID string
	job       uint64
}

func (b *breaker) isOpen() bool     { return !b.openedAt.IsZero() }
func (b *breaker) streakFull() bool { return len(b.streak) >= b.threshold }

// failed notes a message whose job failed after took.
func (b *breaker) failed(messageID string, job uint64, took time.Duration, err error) {
	if b.threshold == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.lastErr = err
	// Probes that run well beyond the time that failures take are doing real work. Waiting
	// for a long job to succeed would leave the other slots idle.
	if until := now.Add(3*probeInterval + 2*took); until.After(b.pacedUntil) {
		b.pacedUntil = until
	}
	if b.isOpen() {
		return
	}
	b.streak = slices.DeleteFunc(b.streak, func(f failure) bool { return f.messageID == messageID })
	if b.streakFull() {
		b.streak = b.streak[1:]
	}
	if b.streak = append(b.streak, failure{messageID, job}); b.streakFull() && !b.streakHasGap() {
		b.openedAt, b.firstProbe, b.nextProbe = now, b.jobs.nextNumber(), now
		b.report.event(Event{Kind: EventBreakerOpened, Err: err})
	}
}

// streakHasGap reports whether a job that started amid the failed ones is still running.
// Bad messages fail sooner than good ones finish, so until it ends they are not "in a row".
func (b *breaker) streakHasGap() bool {
	first, last := b.streak[0].job, b.streak[0].job
	for _, f := range b.streak {
		first, last = min(first, f.job), max(last, f.job)
	}
	return b.jobs.anyStartedBetween(first, last)
}

// succeeded notes a job that succeeded, and returns the messages to recall.
func (b *breaker) succeeded(job uint64) []hiddenMessage {
	if b.threshold == 0 {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lastSuccess = max(b.lastSuccess, job)
	b.streak = slices.DeleteFunc(b.streak, func(f failure) bool { return f.job < job })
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
	case terms.lastReceive && b.streakFull():
		// It will open if the jobs that are still running fail too.
	case terms.lastReceive && m.inBacklog:
		// Where failures are slow, a message could use up its receives before the breaker
		// opens. The jobs behind it will soon tell, and it would have queued behind them anyway.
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

// idle returns the messages to recall when the queue is empty, or the worker has stopped.
func (b *breaker) idle(stopped bool) []hiddenMessage {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.isOpen() {
		return nil
	}
	if stopped {
		b.hidden.releaseLastReceives()
	}
	return b.hidden.take(b.lastSuccess, !b.streakFull())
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
