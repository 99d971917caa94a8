package fate

import (
	"math"
	"time"

	"github.com/holdfast/holdfast/worker/internal/queue"
)

const (
	// MaxCountAge is how long a count of the queue's messages is believed.
	MaxCountAge = 30 * time.Second
	// shortBacklog is the most messages for each of the fleet's slots at which a job moves for
	// a deployment. One of them runs, so the job waits about three job lengths at the back of the queue.
	shortBacklog = 4
	// minReceivesToRunAlone is the least maxReceiveCount at which being near the last receive is rare.
	minReceivesToRunAlone = 5
	// lastMinute is enough of the retention to send a message to the dead-letter queue over a slow link.
	lastMinute = time.Minute
	// blindWait is the longest delay or wait that the worker chooses while the queue's
	// attributes are unread. The retention may then be as short as a few minutes.
	blindWait = maxBackoff
	// endless stands for a retention that SQS has not stated.
	endless = 100 * 365 * 24 * time.Hour
)

// Rules are the limits that the queue and the worker's Config set.
type Rules struct {
	Queue    *queue.Attributes
	RetryFor time.Duration // negative for none
}

// Message is what SQS says of a message, and its job's history.
type Message struct {
	Receives            int // SQS's count
	Sent, FirstReceived time.Time
	HiddenUntilAtMost   time.Time // the end of SQS's 12 hours
	LastAttempt         bool      // its handler was last told so
	Stored              bool      // its handler stores its checkpoints itself
	History
}

// History is what a job carries from one run to the next: in its copy, or else in this worker's memory.
type History struct {
	FirstSent    time.Time
	NotBefore    time.Time
	FailingSince time.Time // when its clock started, or zero if it has none
	Restarts     int       // failures that came with a new checkpoint
	IdleCopies   int       // hand-backs in a row with no new checkpoint
	Failures     int       // the ReceiveCount of its last failure
	Earlier      int       // the receives that SQS's count leaves out: those before a copy, and kept retries
}

// ReceiveCount is what the handler is told.
func (m Message) ReceiveCount() int { return m.Earlier + m.Receives }

// MayWait reports whether anything but Run can be the fate of m on its arrival.
func (m Message) MayWait() bool { return !m.NotBefore.IsZero() || !m.FailingSince.IsZero() }

// ReceivesLeft is how many more receives a message that has had so many can count on.
func (r Rules) ReceivesLeft(receives int) int {
	switch {
	case r.Queue.Known() && r.Queue.MaxReceives == 0:
		return math.MaxInt
	case r.PolicyInDoubt(receives):
		return max(1, queue.LeastMaxReceives-receives)
	}
	return r.Queue.MaxReceives - receives
}

// PolicyInDoubt reports whether the redrive policy is unread, or must have been raised since it was read.
func (r Rules) PolicyInDoubt(receives int) bool {
	return !r.Queue.Known() || r.Queue.MaxReceives > 0 && receives > r.Queue.MaxReceives
}

// IsLastReceive reports whether SQS dead-letters a message that goes back after so many receives.
func (r Rules) IsLastReceive(receives int) bool { return r.ReceivesLeft(receives) == 0 }

// MayBeLastReceive is IsLastReceive, but also true of a redelivery while the policy is in doubt.
func (r Rules) MayBeLastReceive(receives int) bool {
	return r.IsLastReceive(receives) || receives > 1 && r.PolicyInDoubt(receives)
}

// MayPrefetch reports whether a new message can go back unstarted, and still have a receive to spare.
func (r Rules) MayPrefetch() bool { return r.ReceivesLeft(1) >= 2 }

// BacklogIsShort reports whether a job that moves now would soon run again, on a fleet that has
// so many slots, or as many as there are messages in flight if that is more. It counts waiting and
// running jobs alike, so that one job's move does not change the answer for the next.
func (r Rules) BacklogIsShort(now time.Time, fleetSlots int) bool {
	q := r.Queue
	return now.Sub(q.ReadAt) < MaxCountAge && q.Waiting+q.InFlight <= shortBacklog*max(fleetSlots, q.InFlight)
}

// RisksExpiry reports whether m is known to have used half of its retention by then.
func (r Rules) RisksExpiry(m Message, then time.Time) bool {
	return then.Sub(m.Sent) >= r.retention()/2
}

// AfterCrash says how to part a message from the others that died with it. Otherwise they would come back
// together, and die together again. A lease of random length parts jobs of seconds, and running alone those of minutes.
func (r Rules) AfterCrash(receives int) (randomLease, runAlone bool) {
	left := r.ReceivesLeft(receives)
	return r.Queue.MaxReceives > 0 && left > 0, r.Queue.MaxReceives >= minReceivesToRunAlone && left < 2
}

// BatchLimit is the largest batch that m may be in. It shrinks as m fails, so that a bad message ends alone.
func (r Rules) BatchLimit(m Message, size int) int {
	if !m.FailingSince.IsZero() || m.Receives > 1 && r.IsLastReceive(m.Receives) {
		return 1
	}
	return max(1, size>>(2*min(m.Receives-1, 16)))
}

// MaxWait is how long a worker may hold m unstarted, once it is due. Half of what is left of
// SQS's 12 hours is kept for the job to run in. Half of what is left of the retention is kept
// for other workers, unless this is the last receive and none could get it.
func (r Rules) MaxWait(m Message, due time.Time) time.Duration {
	left := r.expiry(m).Sub(due)
	wait := left / 2
	if r.IsLastReceive(m.Receives) {
		wait = max(wait, left-lastMinute)
	}
	return r.atOneGo(max(0, min(wait, m.HiddenUntilAtMost.Sub(due)/2)))
}

// WaitedOutClaim reports whether m has waited its [Rules.MaxWait] for another run's claim on its job. A guess of the retention
// does not end that wait: each copy starts SQS's count again, so a job that kills its process would never be dead-lettered.
func (r Rules) WaitedOutClaim(m Message, since, now time.Time) bool {
	return r.Queue.Known() && now.Sub(since) >= r.MaxWait(m, since)
}

// IsLastAttempt reports whether a failure of a call that starts now dead-letters m.
func (r Rules) IsLastAttempt(m Message, now time.Time) bool {
	since := m.FailingSince
	if since.IsZero() {
		since = m.FirstReceived
	}
	return r.IsLastReceive(m.Receives) && !now.Before(r.deadline(m.FirstSent, since))
}

// deadline is the end of the retries that began at since. It leaves the last quarter of the retention for the remaining receives.
func (r Rules) deadline(firstSent, since time.Time) time.Time {
	if r.RetryFor < 0 {
		return time.Time{}
	}
	return since.Add(min(r.RetryFor, firstSent.Add(r.retention()/4*3).Sub(since)))
}

func (r Rules) expiry(m Message) time.Time { return m.Sent.Add(r.retention()) }

func (r Rules) retention() time.Duration {
	if r.Queue.Retention == 0 {
		return endless
	}
	return r.Queue.Retention
}

// atOneGo trims a wait to blindWait while the queue's attributes are unread.
func (r Rules) atOneGo(wait time.Duration) time.Duration {
	if r.Queue.Known() {
		return wait
	}
	return min(wait, blindWait)
}
