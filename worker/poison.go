package worker

import (
	"sync"
	"time"
)

// A poison message is one that kills the process. The jobs beside it die too, come
// back with it, and die with it again. Two things part them, for any redelivery that
// may have come from a crash: its lease gets a random length, and near its last
// receive no new job starts beside it. The first parts jobs of seconds, and the
// second jobs of minutes.

const (
	// maxSpreadWait is how long a job waits for SQS to confirm its random lease.
	maxSpreadWait = 2 * time.Second
	// maxAlone is the longest that one job keeps others from starting.
	maxAlone = 15 * time.Minute
	// singlePollsAfterAlone is how long polls ask for one message after such a job. Other suspects
	// became visible while it ran, and one reply would bring them together again.
	singlePollsAfterAlone = 10 * time.Second
	// minReceivesForAlone is the least maxReceiveCount at which being near the last receive is rare.
	minReceivesForAlone = 5
	// returnsKept is how many returned messages are remembered, at least.
	returnsKept = 10_000
)

// returns remembers the messages that this worker gave back alive.
type returns struct {
	mu            sync.Mutex
	recent, older map[string]returned // by SQS's message id
	lastFailure   time.Time
}

type returned struct {
	count     int
	fromFirst bool // this worker had its first receive too
}

func (r *returns) find(id string) returned {
	if m, ok := r.recent[id]; ok {
		return m
	}
	return r.older[id]
}

// note records a message that goes back, and reports whether its first receive was here.
func (r *returns) note(id string, count int) (fromFirst bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fromFirst = count == 1 || r.find(id).fromFirst
	if r.recent == nil || len(r.recent) >= returnsKept {
		r.recent, r.older = map[string]returned{}, r.recent
	}
	r.recent[id] = returned{count, fromFirst}
	return fromFirst
}

func (r *returns) noteFailure() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastFailure = time.Now()
}

// suspect says what to do about a message whose previous receive may have ended in a crash.
func (r *returns) suspect(id string, count int, s settings) (spreadLease, runAlone bool) {
	if count == 1 || s.maxReceives == 0 {
		return false, false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.find(id).count == count-1 {
		return false, false
	}
	// Where handlers fail, redeliveries are common, and running each alone would slow the good messages.
	calm := time.Since(r.lastFailure) > time.Hour
	return !s.isLastReceive(count), calm && s.maxReceives >= minReceivesForAlone && !s.canSpareReceive(count)
}
