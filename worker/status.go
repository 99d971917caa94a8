package worker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/worker/internal/intake"
	"github.com/holdfast/holdfast/worker/internal/queue"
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
	noticeableGap = queue.LongWait + 5*time.Second
)

// Status returns what the worker is doing, and why it takes no work. It calls nothing.
func (w *Worker) Status() Status {
	status := Status{Paused: w.pause.IsOn(), Reason: "the worker is not running"}
	for _, c := range w.running.all() {
		for _, m := range c.messages {
			status.Jobs = append(status.Jobs, JobStatus{MessageID: m.ID, ReceiveCount: m.EventCount(), Started: c.began, Progressed: c.progressed(), Note: c.noted()})
		}
	}
	r := w.currentRun()
	if r == nil {
		return status
	}
	for _, job := range r.settler.Waiting() {
		status.Waiting = append(status.Waiting, WaitingJob(job))
	}
	state := r.intake.State()
	status.Polls = state.Polls
	status.Reason, _, _ = strings.Cut(r.reason(state), "\n") // a panic's error has a stack
	return status
}

// reason looks for a cause in the order in which an operator would want to hear of it.
func (r *run) reason(state intake.State) string {
	c := r.slots.Counts()
	switch {
	case r.stop.Begun():
		return "the worker is stopping"
	case r.pause.IsOn():
		return "the worker is paused"
	case c.Limit == 0:
		return "the limit of its slots is 0"
	}
	if err := cmp.Or(checkAbandoned(c), r.intake.Polls.Lasting(0), r.faults.Lasting(noticeableWait)); err != nil {
		return err.Error()
	}
	if !state.ReadySince.IsZero() && time.Since(state.ReadySince) >= noticeableWait {
		return "the protector is not ready: " + cmp.Or(r.protection.whyNotReady(), "its Ready has not returned")
	}
	if wait, _, _ := r.protection.waited(); wait >= noticeableWait {
		if err := r.protection.check(); err != nil {
			return err.Error()
		}
		return "a message is waiting for protection: " + cmp.Or(r.protection.whyNotReady(), "the protector has not granted it")
	}
	if err := r.checkBreaker(state); err != nil && (state.Paced || c.Own.Active == 0) {
		return err.Error()
	}
	switch err := r.intake.Polls.Last(); {
	case c.Own.Active >= c.Size:
		return ""
	case err != nil: // among shared slots, the next try can be minutes later
		return "the last poll failed: " + err.Error()
	case state.Polls > 0:
		return ""
	case c.Alone:
		return "a message that may have killed a process is running alone"
	case time.Since(state.LastPoll) < noticeableGap:
		return ""
	case c.Own.Settling > 0:
		if err := r.settler.Deletes.Lasting(0); err != nil {
			return err.Error()
		}
		if c.Own.Held() >= c.Size && c.Total.Claimed() < c.Limit {
			return "SQS has not confirmed the deletes or releases of finished jobs"
		}
	}
	if others := c.Total.Claimed() - c.Own.Claimed(); others > 0 {
		return fmt.Sprintf("other queues hold %d of the %d shared slots", others, c.Limit)
	}
	return ""
}

// runningCalls has the calls of the handler that are under way.
type runningCalls struct {
	mu      sync.Mutex
	started uint64
	calls   map[*call]struct{}
}

func (r *runningCalls) add(c *call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.started++
	c.number, r.calls[c] = r.started, struct{}{}
}

func (r *runningCalls) remove(c *call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.calls, c)
}

// all returns them, the oldest first.
func (r *runningCalls) all() []*call {
	r.mu.Lock()
	calls := slices.Collect(maps.Keys(r.calls))
	r.mu.Unlock()
	slices.SortFunc(calls, func(a, b *call) int { return cmp.Compare(a.number, b.number) })
	return calls
}
