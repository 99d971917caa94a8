package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/worker/internal/fate"
	"github.com/holdfast/holdfast/worker/internal/queue"
	"github.com/holdfast/holdfast/worker/internal/settle"
)

const (
	// minTimeToStay is how far off a stop's deadline must be for a job that could not
	// move to start again here. Less than that is a SIGTERM or a Spot notice.
	minTimeToStay = 2 * time.Minute
	// maxAttributesWait is how long a message waits for the queue's attributes to be read again.
	maxAttributesWait = 2 * time.Second
)

var errWouldExpire = errors.New("the job cannot start before its message would expire")

// verdict is why a message needs a fate, and what to report of that.
type verdict struct {
	fate.Verdict
	cause     error           // for a dead letter
	stayWhile context.Context // the job need not leave while this lasts; nil if it must
	cleanUp   func()          // for after the delete of a job that is done, or nil

	// The event that ends a call of the handler, if there is to be one.
	event   EventKind
	err     error
	took    time.Duration
	logOnly bool // since EventAbandoned has ended the call already
}

func because(reason fate.Reason, cause error) verdict {
	return verdict{Verdict: fate.Verdict{Reason: reason}, cause: cause}
}

func (v verdict) report(about subject, nextRun time.Time) {
	e := Event{Kind: v.event, Duration: v.took, Err: v.err, NextRun: nextRun}
	if v.logOnly {
		about.write(e)
	} else if e.Kind != "" {
		about.report(e)
	}
}

// obstacles has the actions that were tried in vain for one message, and why each failed.
type obstacles map[fate.Action]error

// carryOut gives a message its fate, and returns what that was. A delete or a release goes on as a part of the job.
func (j *job) carryOut(m *settle.Message, v verdict) fate.Action {
	var f fate.Fate
	if v.Reason == fate.Finished { // no other fact counts, so a job that succeeds gathers none
		f = fate.Decide(fate.Case{Verdict: v.Verdict})
		v.report(j.about(m), f.NextRun)
	} else {
		f = j.findFate(m, v)
	}

	switch f.Action {
	case fate.Lapse:
		j.settler.Drop(m)
	case fate.Release:
		j.release(m, f)
	case fate.Delete, fate.Copy, fate.DeadLetter:
		j.delete(m, f.Action == fate.Delete, v.cleanUp)
	}
	return f.Action
}

// findFate decides a message's fate, and reports it. If that is to be copied, kept or
// sent to the dead-letter queue it does so now, and decides again if it cannot.
func (r *run) findFate(m *settle.Message, v verdict) fate.Fate {
	about := r.about(m)
	r.awaitAttributes(m)
	if v.Reason == fate.Failed {
		m.LastError = attribute.Clean(reasonText(v.cause), attribute.MaxLastError)
	} else if v.Reason == fate.Deferred || v.Progressed {
		m.LastError = ""
	}
	lastError := m.LastError // since another goroutine may have m once it is kept

	for met := (obstacles{}); ; {
		pollsEnd := r.intake.PollsEnd()
		c := r.caseOf(m, v, m.Checkpoint, met)
		c.OwnPollsEnd = pollsEnd
		f := fate.Decide(c)
		var err error
		switch f.Action {
		case fate.Copy:
			err = r.settler.Copy(m, f)
		case fate.Keep:
			err = r.settler.Keep(m, f)
			r.slots.Wake()
		case fate.DeadLetter:
			if v.Reason != fate.Rejected {
				v.cause = errWouldExpire
			}
			if err = r.settler.DeadLetter(m, reasonText(v.cause)); err != nil {
				err = fmt.Errorf("to the dead-letter queue: %w", err)
			}
		}
		if err == nil {
			r.reportFate(about, c, f, v, lastError, met)
			return f
		}
		met[f.Action] = err
		v.Delay -= time.Since(c.Now).Truncate(time.Second) // a send that failed may have taken long
	}
}

// caseOf gathers the facts on which m's fate depends, if its newest checkpoint is that one. It does not block.
func (r *run) caseOf(m *settle.Message, v verdict, checkpoint []byte, met obstacles) fate.Case {
	state := r.intake.State()
	return fate.Case{
		Rules: r.rules(), Message: m.Message, Verdict: v.Verdict, Now: time.Now(), Jitter: 1 - rand.Float64()/2,
		LeaseLost: m.Lease.Lost(), AwaitsRetry: m.LastError != "", HasCheckpoint: checkpoint != nil, Unsaved: m.Unsaved(checkpoint),
		OverBudget: state.OverBudget, RecentFailure: state.RecentFailure, StopBegan: r.stop.Began(),

		CanCopy:              met[fate.Copy] == nil && r.settler.WhyNeverCopy() == nil,
		CanKeep:              met[fate.Keep] == nil && !r.stop.Begun(),
		CanSendToDeadLetters: met[fate.DeadLetter] == nil,
		CopyFailed:           met[fate.Copy] != nil,
		CanStay:              v.stayWhile != nil && v.stayWhile.Err() == nil && r.stop.LeavesHandlers(minTimeToStay),
	}
}

// reportFate tells of the handler's result, of what stood in the way of a better fate, and of the fate.
func (r *run) reportFate(about subject, c fate.Case, f fate.Fate, v verdict, lastError string, met obstacles) {
	if f.Action != fate.Run {
		v.report(about, f.NextRun)
	}
	for _, send := range []fate.Action{fate.Copy, fate.DeadLetter} {
		if met[send] != nil {
			about.event(EventCopyFailed, 0, met[send])
		}
	}
	switch spent := f.Action == fate.Release || f.Action == fate.Lapse; {
	case f.Action == fate.DeadLetter, spent && c.IsLastReceive(c.Receives):
		about.event(EventDeadLettered, f.SkippedDelay, cmp.Or(v.cause, errWouldExpire))
	case f.Action == fate.Copy:
		about.report(Event{Kind: EventCopied, Duration: f.HideFor, NextRun: f.NextRun})
		if !f.Waits && (c.Progressed || c.Unsaved) {
			about.event(EventMoved, 0, nil)
		} else if !f.Waits {
			r.report.jobLog.Info("message goes back as a copy", about.attrs()...)
		}
	case f.Action == fate.Keep && about.mayBeLast:
		r.report.output.Warn("message is kept on what may be its last receive, so a stop or a crash would dead-letter it", about.attrs()...)
	}
	if f.Parked {
		parked := Event{Kind: EventParked, Err: cmp.Or(v.err, errors.New(lastError)), NextRun: f.NextRun}
		if since := f.History.FailingSince; !since.IsZero() {
			parked.Duration = c.Now.Sub(since)
		}
		about.report(parked)
	}
}

func (j *job) release(m *settle.Message, f fate.Fate) {
	j.alongside(func() {
		if j.settler.Release(m, f) {
			j.about(m).report(Event{Kind: EventReleased, Duration: f.HideFor, NextRun: f.NextRun})
		}
	})
}

// delete removes a message that has been sent on, or whose job is finished. It then calls cleanUp, unless that is nil.
func (j *job) delete(m *settle.Message, finished bool, cleanUp func()) {
	j.parts.Add(1)
	j.settler.Delete(m, j.deleteStuck, func(confirmed bool) {
		defer j.endPart()
		if confirmed && finished {
			j.about(m).event(EventDeleted, 0, nil)
			if cleanUp != nil {
				j.alongside(cleanUp)
			}
		}
	})
}

// refreshAttributes has the queue's attributes read again if they are old, or m shows them to be wrong.
func (r *run) refreshAttributes(m *settle.Message) (read <-chan struct{}) {
	if r.rules().PolicyInDoubt(m.Receives) {
		return r.queue.Refresh(time.Second)
	}
	return r.queue.Refresh(queue.MaxAge)
}

// awaitAttributes also waits a little for them.
func (r *run) awaitAttributes(m *settle.Message) {
	select {
	case <-r.refreshAttributes(m):
	case <-r.stop.Handlers.Done():
	case <-time.After(maxAttributesWait):
	}
}
