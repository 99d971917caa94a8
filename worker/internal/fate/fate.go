// Package fate decides what becomes of a message. It owns all reasoning about receives,
// retries and retention, as pure functions: it has no clock, lock or call.
//
// SQS counts receives, and people think in time. So a failing job spends its receives until one is
// left, and is then parked until its deadline: replaced by delayed copies or, failing that, kept hidden
// and retried by this worker. Neither spends a receive. Then it spends the rest, and SQS dead-letters it.
package fate

import (
	"time"

	"github.com/holdfast/holdfast/worker/internal/queue"
)

const (
	// firstBackoff doubles with each receive, up to maxBackoff. That also bounds how long a
	// parked job waits, so that work resumes within 5 minutes of an outage's end.
	firstBackoff, maxBackoff = 5 * time.Second, 4 * time.Minute
	// maxLastBackoff lets a job spend five receives within a quarter of an hour after its deadline.
	maxLastBackoff = 3 * time.Minute
	// maxRestarts ends a job that always fails with a checkpoint that differs.
	maxRestarts = 100
	// leastRunTime is what a kept message should have left of SQS's 12 hours when it is due.
	leastRunTime = time.Hour
	// unstartedDelay outlasts the last polls of workers that stop together, between
	// which a message released at once would bounce until it is dead-lettered.
	unstartedDelay = 3 * time.Second
	// othersDroppedPolls is how long after a stop the polls that other workers dropped in it may still take messages.
	othersDroppedPolls = queue.LongWait + unstartedDelay
)

// Reason is why a message needs a fate.
type Reason int

// The reasons.
const (
	Arrived     Reason = iota // it was received, or it was kept and its time has come
	Waited                    // it is about to run, after any wait for a slot, protection or a batch
	Finished                  // the handler succeeded, or discarded it
	Failed                    // the handler failed
	Rejected                  // the handler asked for the dead-letter queue
	Deferred                  // the handler asked for a later time
	Interrupted               // its job gave way to a stop or a move
	Unstarted                 // it got no slot or no protection, or a stop came first
	Stranded                  // it waits in its batch, behind a handler that hangs
	Evicted                   // it is kept, and the worker is stopping
	Overdue                   // it has waited to start for [Rules.MaxWait]
	Abandoned                 // its handler ignores a stop
	Hung                      // the same, though something else had cancelled it, such as its timeout
)

// Verdict is why a message needs a fate.
type Verdict struct {
	Reason     Reason
	Delay      time.Duration // what Defer, RetryAfter or Config.Backoff asked for, or an abandoned handler may need
	OwnBackoff bool          // Delay takes the default backoff's place
	Progressed bool          // the call made a new checkpoint
}

// Case is everything on which a fate depends.
type Case struct {
	Rules
	Message
	Verdict
	Now    time.Time
	Jitter float64 // a random number from 0.5 to 1

	LeaseLost     bool // so it may be another worker's by now
	AwaitsRetry   bool // NotBefore comes from a failure, and not from Defer or the sender
	HasCheckpoint bool
	Unsaved       bool // the newest checkpoint is only in this worker's memory

	CanCopy, CanKeep, CanSendToDeadLetters bool // the caller clears one that it tried in vain, and asks again
	CopyFailed                             bool // it tried one just now
	CanStay                                bool // nothing forces an interrupted job to leave this worker

	OverBudget    bool      // parked retries are failing faster than the worker can afford
	RecentFailure bool      // some job failed here in the last few minutes
	StopBegan     time.Time // or zero
	OwnPollsEnd   time.Time // in a stop, when this worker's last poll has ended at SQS
}

// Action is what to do with a message.
type Action int

// The actions.
const (
	Run        Action = iota // call the handler
	Delete                   // delete it
	Release                  // make it visible after HideFor, which spends a receive
	Copy                     // send a copy that is visible after HideFor, and delete it
	Keep                     // hold it until NextRun, hidden for HideFor even if this process dies
	DeadLetter               // send it to the dead-letter queue, and delete it
	Lapse                    // let its lease run out, which spends a receive
)

// Fate is what becomes of a message.
type Fate struct {
	Action       Action
	HideFor      time.Duration
	NextRun      time.Time     // zero if the job will not run again
	Waits        bool          // for NextRun, without spending a receive
	Parked       bool          // and does so because it failed
	SkippedDelay time.Duration // of a retry that no longer follows, after the last receive
	History      History       // the job's, from now on
}

// Decide gives a message its fate.
func Decide(c Case) Fate {
	switch c.Reason {
	case Arrived:
		return c.arrived()
	case Waited:
		if c.LeaseLost {
			return Fate{Action: Lapse}
		}
		return Fate{Action: Run}
	case Finished:
		return Fate{Action: Delete}
	case Failed:
		return c.failed()
	case Rejected:
		if c.CanSendToDeadLetters {
			return Fate{Action: DeadLetter}
		}
		c.Failures = c.ReceiveCount()
		return c.release(c.backoff())
	case Deferred:
		c.FailingSince, c.IdleCopies, c.Failures = time.Time{}, 0, c.ReceiveCount()-1
		return c.wait(c.Delay)
	case Interrupted:
		return c.handBack(0)
	case Unstarted:
		return c.handBack(unstartedDelay)
	case Stranded:
		return c.stranded()
	case Evicted:
		return c.wait(c.untilDue())
	case Overdue:
		return c.overdue()
	case Abandoned: // a release would let the job start at once, beside its handler
		if f := c.handBack(c.Delay); f.Action == Copy {
			return f
		}
	case Hung: // a copy would let it hang a slot after every restart
	}
	return Fate{Action: Lapse}
}

func (c Case) arrived() Fate {
	switch {
	case c.untilDue() > 0:
		return c.wait(c.untilDue())
	case c.OverBudget && c.onClock() && !c.pastDeadline() && (c.CanCopy || c.CanKeep):
		return c.park(0)
	case c.CopyFailed && c.CanKeep: // its turn came during the send, and it needs a slot afresh: the worker may be paused by now
		f := c.wait(0)
		f.Parked = f.Waits && c.onClock()
		return f
	}
	return Fate{Action: Run}
}

// untilDue trims a retry's wait again, since the retention may have been unknown when it began.
func (c Case) untilDue() time.Duration {
	if c.AwaitsRetry {
		return c.beforeExpiry(c.NotBefore.Sub(c.Now), c.FirstSent)
	}
	return c.NotBefore.Sub(c.Now)
}

func (c Case) failed() Fate {
	c.Failures = c.ReceiveCount()
	left := c.ReceivesLeft(c.Receives)
	releaseWillDo := left >= 2 && !c.Unsaved && c.atOneGo(c.backoff()) == c.backoff()
	switch {
	case c.LastAttempt:
		return c.release(c.backoff())
	case c.Progressed && c.Restarts < maxRestarts:
		c.Restarts, c.FailingSince, c.IdleCopies = c.Restarts+1, time.Time{}, 0
		return c.park(c.backoff())
	case releaseWillDo && !c.onClock(), left >= 1 && c.pastDeadline():
		return c.release(c.backoff())
	}
	c.startClock()
	return c.park(c.backoff())
}

// handBack returns a message through no fault of its own, as a copy if that saves something.
func (c Case) handBack(delay time.Duration) Fate {
	left := c.ReceivesLeft(c.Receives)
	if c.Progressed {
		c.FailingSince = time.Time{}
	}
	switch {
	case c.CanCopy && (c.HasCheckpoint || left < 2):
		c.IdleCopies++
		if c.Progressed || c.Unsaved {
			c.IdleCopies = 0
		}
		return c.copy(delay)
	case c.CanStay && (c.HasCheckpoint && !c.Stored || left < 2), c.Reason == Unstarted && left == 0:
		return Fate{Action: Run}
	case left == 1 && (c.RecentFailure || c.onClock()) && !c.Progressed && !c.pastDeadline():
		// This may be an outage, in which the last receive would fail too.
		c.startClock()
		return c.wait(delay)
	case left == 1 && c.CanKeep && c.MayBeLastReceive(c.Receives):
		return c.wait(delay)
	case left < 2 && !c.StopBegan.IsZero():
		delay = max(delay, othersDroppedPolls-c.Now.Sub(c.StopBegan))
	}
	return c.release(delay)
}

// stranded hands a message back unstarted. One that would be dead-lettered by that is kept, for another slot.
func (c Case) stranded() Fate {
	c.Reason = Unstarted
	if f := c.handBack(unstartedDelay); f.Action != Run || !c.CanKeep {
		return f
	}
	return c.wait(0)
}

// overdue lets another worker have a message that would expire here. If none can, a dead letter can at least be seen.
func (c Case) overdue() Fate {
	switch last := c.IsLastReceive(c.Receives); {
	case c.CanCopy:
		return c.copy(0)
	case !c.RisksExpiry(c.Message, c.Now), last && c.expiry(c.Message).Sub(c.Now) > lastMinute: // something else ended its wait
		return c.wait(0)
	case last && c.CanSendToDeadLetters:
		return Fate{Action: DeadLetter}
	}
	return c.release(0)
}

// park puts off a retry for its backoff, or for twice its time on the clock if that is longer.
func (c Case) park(backoff time.Duration) Fate {
	if c.onClock() {
		backoff = max(backoff, min(c.twiceTheClock(maxBackoff), c.ownDeadline().Sub(c.Now)))
	}
	f := c.wait(c.beforeExpiry(backoff, c.FirstSent))
	f.Parked = f.Waits
	if f.Action == Keep && c.Reason == Failed {
		f.History.Earlier++
	}
	return f
}

// wait has a job run again after delay, without spending a receive if that can be helped.
func (c Case) wait(delay time.Duration) Fate {
	delay = max(delay, time.Second)
	if c.CanCopy {
		f := c.copy(delay)
		f.Waits = true
		return f
	}
	c.NotBefore = c.Now.Add(delay)
	left := c.ReceivesLeft(c.Receives)
	if c.Queue.MaxReceives > 0 && c.expiry(c.Message).Sub(c.NotBefore) <= time.Second {
		// It would expire first, since SQS counts whole seconds, and a dead letter can at least be seen.
		if c.CanSendToDeadLetters {
			return Fate{Action: DeadLetter}
		}
		return c.release(0)
	}

	// The last receive must not come before the deadline, even if this worker stops or dies.
	var hideFor time.Duration
	if left == 1 && c.onClock() && c.Queue.Known() {
		hideFor = max(0, c.ownDeadline().Sub(c.Now))
	}
	if spare := c.HiddenUntilAtMost.Sub(c.NotBefore); c.CanKeep && (spare >= leastRunTime || left == 0 && spare > 0) {
		return Fate{Action: Keep, HideFor: hideFor, NextRun: c.NotBefore, Waits: true, History: c.History}
	}
	return c.hide(max(delay, hideFor))
}

// copy makes a wait that is longer than one delay out of several copies, which call no handler.
func (c Case) copy(delay time.Duration) Fate {
	longest := c.atOneGo(min(queue.MaxDelay, c.retention()/2))
	delay = max(delay, c.OwnPollsEnd.Sub(c.Now), time.Second) // with none, the queue's own delay would apply
	c.Earlier, c.NotBefore = c.Failures, time.Time{}
	if delay > longest {
		c.NotBefore = c.Now.Add(delay)
		return Fate{Action: Copy, HideFor: longest, NextRun: c.NotBefore, History: c.History}
	}
	return Fate{Action: Copy, HideFor: wholeSeconds(delay), NextRun: c.Now.Add(wholeSeconds(delay)), History: c.History}
}

func (c Case) release(delay time.Duration) Fate { return c.hide(c.beforeExpiry(delay, c.Sent)) }

// hide is a release for delay, or for what is left of SQS's 12 hours.
func (c Case) hide(delay time.Duration) Fate {
	delay = wholeSeconds(min(max(delay, c.OwnPollsEnd.Sub(c.Now), 0), queue.MaxHidden))
	delay = max(0, min(delay, c.HiddenUntilAtMost.Sub(c.Now)))
	if c.IsLastReceive(c.Receives) { // no retry will follow, and on a FIFO queue its group is waiting
		return Fate{Action: Release, SkippedDelay: delay, History: c.History}
	}
	return Fate{Action: Release, HideFor: delay, NextRun: c.Now.Add(delay), History: c.History}
}

// beforeExpiry trims a retry's delay to half of what is left of the retention, so that there is always time for another.
func (c Case) beforeExpiry(delay time.Duration, sent time.Time) time.Duration {
	return min(delay, (sent.Add(c.retention()).Sub(c.Now) / 2).Truncate(time.Second))
}

func (c Case) backoff() time.Duration {
	if c.OwnBackoff {
		return c.Delay
	}
	backoff := c.jitter(min(firstBackoff<<min(c.Receives-1, 10), maxBackoff))
	if c.onClock() && c.Queue.Known() { // an unknown retention may leave no minutes for the last receives
		return max(backoff, c.twiceTheClock(maxLastBackoff))
	}
	return backoff
}

func (c Case) twiceTheClock(limit time.Duration) time.Duration {
	return c.jitter(2 * min(c.Now.Sub(c.FailingSince), limit/2))
}

func (c Case) jitter(d time.Duration) time.Duration { return time.Duration(float64(d) * c.Jitter) }

func (c Case) onClock() bool { return !c.FailingSince.IsZero() }

func (c *Case) startClock() {
	if !c.onClock() {
		c.FailingSince = c.Now
	}
}

// ownDeadline is the job's deadline, or the one that it would get if its clock started now.
func (c Case) ownDeadline() time.Time {
	c.startClock()
	return c.deadline(c.FirstSent, c.FailingSince)
}

func (c Case) pastDeadline() bool { return !c.Now.Before(c.ownDeadline()) }

func wholeSeconds(d time.Duration) time.Duration {
	return time.Duration(queue.Seconds(d)) * time.Second
}
