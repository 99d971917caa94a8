package worker

import (
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

// emptyPause keeps an endpoint that answers empty polls at once from spinning the worker.
const emptyPause = 200 * time.Millisecond

// pace decides how many polls may be open at once, and how soon. It does no I/O and reads no clock.
type pace struct {
	maxPolls  int           // above 1 only while there is a backlog
	roundTrip time.Duration // to SQS
	failures  int           // of polls, in a row
	failedAt  time.Time     // polls that began before this tell nothing new by failing
	notBefore time.Time
}

// replied notes a poll that asked for so many messages and got n. It reports whether that shows a backlog.
func (p *pace) replied(asked, n int, began, now time.Time) (backlog bool) {
	took := now.Sub(began)
	backlog = n >= asked && (n > 1 || took < p.promptReply()) // one message alone may be what the poll waited for
	p.failures, p.notBefore = 0, time.Time{}
	switch {
	case n == 0:
		p.maxPolls, p.notBefore = 1, began.Add(emptyPause)
		return false
	case 2*n < asked:
		p.narrow()
	case backlog:
		p.maxPolls = min(p.maxPolls+1, maxCalls) // which doubles it each round trip
	}
	p.callTook(min(took, max(p.roundTrip, maxRoundTrip))) // most of a long poll is waiting
	return backlog
}

func (p *pace) narrow() { p.maxPolls = max(1, p.maxPolls/2) }

// failed narrows to one poll, after a wait that grows with each round of failures.
func (p *pace) failed(began, now time.Time) {
	p.maxPolls = 1
	if p.failures == 0 || began.After(p.failedAt) {
		p.failures++
		p.failedAt, p.notBefore = now, now.Add(backoff.Delay(p.failures, maxPollBackoff))
	}
}

// callTook updates the round trip. Much of a slow call is waiting for the CPU or for
// a new connection, so the estimate falls at once and rises slowly.
func (p *pace) callTook(took time.Duration) {
	p.roundTrip = min(took, p.roundTrip+(took-p.roundTrip)/smoothing)
}

// promptReply is how soon a poll is answered if a message is already waiting.
func (p *pace) promptReply() time.Duration { return 4 * max(p.roundTrip, minRoundTrip) }
