// Package lease keeps received messages hidden. It owns each message's visibility
// timeout: it renews them in batches, and says when one is lost.
package lease

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/worker/internal/queue"
)

// hiddenSlack is kept off SQS's 12 hours. It counts a timeout from when the call
// reaches it, up to CallTimeout after we do, and refuses one that ends too late.
const hiddenSlack = queue.CallTimeout

// ErrLost is worker.ErrLeaseLost.
var ErrLost = errors.New("worker: the message's lease is lost")

// Lease is the time for which a message is hidden. Its renewer's mutex guards all that changes.
type Lease struct {
	queue.Receipt
	Received time.Time

	onLost    func(cause error)
	lost      atomic.Bool
	shortest  time.Duration   // that a renewal asks for
	hideUntil time.Time       // no renewal ends before this
	random    <-chan struct{} // closed when the call that gave it a random length is over; nil if there was none

	end      time.Time // of the timeout that SQS last confirmed
	expiry   time.Time // just before end: when it counts as lost
	due      time.Time // of the next renewal
	failures int

	ended       bool          // it is lost or removed
	index       int           // in the renewer's schedule, or -1
	renewing    chan struct{} // closed when the renewal in flight is over; nil if there is none
	expiryTimer *time.Timer   // fires at expiry; nil until the first renewal is due, which most leases do not live to see
}

// Lost reports whether the message could not be kept hidden. It may be another worker's by now.
func (l *Lease) Lost() bool { return l.lost.Load() }

// firstLeaseSpent is how much of a first lease to count as gone, when its poll
// took so long. Nothing tells a long wait from a late reply, so the safe answer
// is all of that time. A lease too short to afford it gets the benefit of the doubt.
func firstLeaseSpent(took, length time.Duration) time.Duration {
	const keep = time.Minute - queue.LongWait - queue.CallTimeout // what the slowest poll leaves of the default lease
	return max(0, min(took, length-keep))
}

// grant notes that SQS hides the message for length, counted from start.
func (l *Lease) grant(start time.Time, length time.Duration) {
	l.end = start.Add(min(length, l.HiddenUntilAtMost.Sub(start)))
	l.expiry = l.end.Add(-min(length/10, time.Second))
	// Renewing with three fifths left lets a 5-minute lease outlast a 2-minute outage with room for retries.
	l.due = start.Add(length * 2 / 5)
	l.failures = 0
}

// renewable reports whether SQS would let the lease end any later.
func (l *Lease) renewable() bool { return l.HiddenUntilAtMost.Sub(l.end) > time.Second }

// nextLength is what a renewal at now asks for.
func (l *Lease) nextLength(now time.Time, longest time.Duration) time.Duration {
	length := max(min(max(now.Sub(l.Received)/4, l.shortest), longest), l.hideUntil.Add(time.Second).Sub(now))
	return min(length, l.HiddenUntilAtMost.Sub(now)).Truncate(time.Second)
}

// tryTimeout is how long to wait for a renewal: two thirds of what is left, so that a
// call that hangs leaves time for another.
func (l *Lease) tryTimeout(now time.Time) time.Duration { return l.expiry.Sub(now) * 2 / 3 }

// retryPause is the longest wait after a failed renewal: half of what is left, so that
// the tries come closer together as the end nears.
func (l *Lease) retryPause(now time.Time) time.Duration {
	return max(l.expiry.Sub(now)/2, minRenewPause)
}

// schedule is a [container/heap.Interface] of leases, soonest due first.
type schedule []*Lease

func (s schedule) Len() int           { return len(s) }
func (s schedule) Less(i, j int) bool { return s[i].due.Before(s[j].due) }

func (s schedule) Swap(i, j int) {
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (s *schedule) Push(x any) {
	l := x.(*Lease)
	l.index, *s = len(*s), append(*s, l)
}

func (s *schedule) Pop() any {
	last := len(*s) - 1
	l := (*s)[last]
	l.index, (*s)[last], *s = -1, nil, (*s)[:last]
	return l
}
