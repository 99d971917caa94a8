package intake

import (
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/worker/internal/queue"
)

// emptyPause keeps an endpoint that answers empty polls at once from spinning the worker.
const emptyPause = 200 * time.Millisecond

// pace says how many polls may be open at once, and how soon. It does no I/O and reads no clock.
type pace struct {
	maxPolls  int       // above 1 only while there is a backlog
	failures  int       // of polls, in a row
	failedAt  time.Time // polls that began before this tell nothing new by failing
	notBefore time.Time
}

// replied notes a poll that brought n messages.
func (p *pace) replied(this *poll, n int, backlog bool) {
	p.failures, p.notBefore = 0, time.Time{}
	switch {
	case n == 0:
		p.maxPolls, p.notBefore = 1, this.began.Add(emptyPause)
	case backlog:
		p.maxPolls = min(p.maxPolls+1, queue.MaxCalls) // which doubles it each round trip
	case 2*n < this.messages || this.room.Shared: // polls that wait for messages keep slots from other queues
		p.maxPolls = max(1, p.maxPolls/2)
	}
}

// failed narrows to one poll, after a wait that grows with each round of failures.
func (p *pace) failed(began, now time.Time) {
	p.maxPolls = 1
	if p.failures == 0 || began.After(p.failedAt) {
		p.failures++
		p.failedAt, p.notBefore = now, now.Add(backoff.Delay(p.failures, queue.MaxPollBackoff))
	}
}
