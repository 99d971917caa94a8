package worker

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Status describes a worker at one moment. Later releases may add fields, here and to [JobStatus].
type Status struct {
	// Paused is true between [Worker.Pause] and [Worker.Resume].
	Paused bool
	// Polls is how many calls of ReceiveMessage are open.
	Polls int
	// Reason is one sentence on why the worker takes no work. It is empty while the worker
	// polls, or is busy with its own jobs. It is for people, and its wording may change.
	Reason string
	// Jobs has each message whose handler is running, the oldest first.
	Jobs []JobStatus
	// Waiting has the jobs that this worker parked or deferred and that have not run again, the soonest first.
	// One that went back as a copy is listed until it is due, since any worker may take it then.
	Waiting []WaitingJob
}

// WaitingJob describes a job that waits for its next run, and holds no slot.
type WaitingJob struct {
	MessageID string
	// Deferred is true after [Defer], and false for a job that is parked after a failure.
	Deferred bool
	// Kept is true if no copy could be sent, so that this worker keeps the message hidden.
	Kept bool
	// NextRun is when it is due. FailingSince is when its [Config.RetryFor] began, or zero.
	NextRun, FailingSince time.Time
}

// JobStatus describes a message whose handler is running.
type JobStatus struct {
	MessageID    string
	ReceiveCount int
	// Progressed is when the handler last called [Checkpoint], or Started if it has not.
	Started, Progressed time.Time
	// Note is what the handler last gave to [Note].
	Note string
}

const (
	// noticeableWait is longer than a protector takes when all is well.
	noticeableWait = 2 * time.Second
	// noticeableGap is longer than a healthy worker with room goes without starting a poll.
	noticeableGap = longWait + 5*time.Second
)

// Status returns what the worker is doing, and why it takes no work. It calls nothing.
func (w *Worker) Status() Status {
	status := Status{Paused: w.pause.isOn(), Jobs: w.jobs.status()}
	r := w.currentRun()
	if r == nil {
		status.Reason = "the worker is not running"
		return status
	}
	polling := r.poller.state()
	status.Polls = polling.polls
	status.Reason, _, _ = strings.Cut(w.reason(r, polling), "\n") // a panic's error has a stack
	return status
}

// reason looks for a cause in the order in which an operator would want to hear of it.
func (w *Worker) reason(r *run, polling pollerState) string {
	c := w.share.capacity()
	switch {
	case r.stop.stopping():
		return "the worker is stopping"
	case w.pause.isOn():
		return "the worker is paused"
	case c.limit == 0:
		return "the limit of its slots is 0"
	}
	if err := cmp.Or(checkAbandoned(c), r.poller.health.current("polls")); err != nil {
		return err.Error()
	}
	if !polling.readySince.IsZero() && time.Since(polling.readySince) >= noticeableWait {
		return "the protector is not ready: " + cmp.Or(w.protection.whyNotReady(), "its Ready has not returned")
	}
	if wait, _, _ := w.protection.waited(); wait >= noticeableWait {
		if err := w.protection.check(); err != nil {
			return err.Error()
		}
		return "a message is waiting for protection: " + cmp.Or(w.protection.whyNotReady(), "the protector has not granted it")
	}
	if err := w.breaker.check(); err != nil {
		if paced, _ := w.breaker.pacing(r.settings.get()); paced || c.own.active == 0 {
			return err.Error()
		}
	}
	if c.own.active >= c.size {
		return ""
	}
	switch err := r.poller.health.lastError(); {
	case err != nil: // among shared slots, the next try can be minutes later
		return "the last poll failed: " + err.Error()
	case polling.polls > 0:
		return ""
	case polling.heldOff:
		return "a message that may have killed a process is running alone"
	case time.Since(polling.lastPoll) < noticeableGap:
		return ""
	case c.own.settling > 0:
		if err := r.settler.health.current("deletes"); err != nil {
			return err.Error()
		}
		if c.own.held() >= c.size && c.total.claimed() < c.limit {
			return "SQS has not confirmed the deletes or releases of finished jobs"
		}
	}
	if others := c.total.claimed() - c.own.claimed(); others > 0 {
		return fmt.Sprintf("other queues hold %d of the %d shared slots", others, c.limit)
	}
	return ""
}
