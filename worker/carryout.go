package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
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

var errWouldExpire = errors.New("the job is not due until after its message would expire")

// verdict is what the worker knows of why a message needs a fate.
type verdict struct {
	reason fate.Reason
	cause  error // for a dead letter

	delay                   time.Duration
	ownBackoff              bool
	lastAttempt, progressed bool
	stayWhile               context.Context // the job need not leave while this lasts; nil if it must

	// The event that ends a call of the handler, if there is to be one.
	event   EventKind
	err     error
	took    time.Duration
	logOnly bool // since EventAbandoned has ended the call already
}

func (v verdict) report(about subject, nextRun time.Time) {
	e := Event{Kind: v.event, Duration: v.took, Err: v.err, NextRun: nextRun}
	if v.logOnly {
		about.write(e)
	} else if e.Kind != "" {
		about.report(e)
	}
}

// beginFate decides a message's fate, and reports it. If that is to be copied, kept or
// sent to the dead-letter queue it does so now, and decides again if it cannot.
func (r *run) beginFate(m *settle.Message, v verdict) fate.Fate {
	about := r.about(m)
	r.refreshAttributes(m, true)
	if v.reason == fate.Failed {
		m.LastError = attribute.Clean(reasonText(v.cause), attribute.MaxLastError)
	} else if v.reason == fate.Deferred || v.progressed {
		m.LastError = ""
	}
	lastError := m.LastError // since another goroutine may have m once it is kept

	var obstacles []error
	var triedCopy, triedKeep, triedDeadLetter bool
	for began := time.Now(); ; {
		var pollsEnd time.Time
		if r.stop.Begun() {
			pollsEnd = r.intake.PollsEnd()
		}
		c := r.caseOf(m, v, m.Checkpoint)
		c.CanCopy, c.CanKeep, c.CanSendToDeadLetters, c.OwnPollsEnd = c.CanCopy && !triedCopy, c.CanKeep && !triedKeep, !triedDeadLetter, pollsEnd
		c.Delay -= c.Now.Sub(began).Truncate(time.Second) // a send that failed may have taken long
		f := fate.Decide(c)
		var err error
		switch f.Action {
		case fate.Copy:
			triedCopy, err = true, r.settler.Copy(m, f)
		case fate.DeadLetter:
			if v.reason != fate.Rejected {
				v.cause = errWouldExpire
			}
			if triedDeadLetter, err = true, r.settler.DeadLetter(m, reasonText(v.cause)); err != nil {
				err = fmt.Errorf("to the dead-letter queue: %w", err)
			}
		case fate.Keep:
			if triedKeep = true; !r.settler.Keep(m, f) {
				continue
			}
			r.slots.Wake()
		}
		if err == nil {
			r.reportFate(about, c, f, v, lastError, obstacles)
			return f
		}
		obstacles = append(obstacles, err)
	}
}

// caseOf gathers the facts on which m's fate depends, if its newest checkpoint is that one. It does not block.
func (r *run) caseOf(m *settle.Message, v verdict, checkpoint []byte) fate.Case {
	state := r.intake.State()
	return fate.Case{
		Rules: r.rules(), Message: m.Message, Reason: v.reason, Now: time.Now(), Jitter: 1 - rand.Float64()/2,
		Delay: v.delay, OwnBackoff: v.ownBackoff, LastAttempt: v.lastAttempt, AwaitsRetry: m.LastError != "",
		HasCheckpoint: checkpoint != nil, Stored: m.Stored, Progressed: v.progressed, Unsaved: m.Unsaved(checkpoint),
		CanCopy: r.settler.WhyNeverCopy() == nil, CanKeep: !r.stop.Begun(),
		CanStay:    v.stayWhile != nil && v.stayWhile.Err() == nil && r.stop.LeavesHandlers(minTimeToStay),
		OverBudget: state.OverBudget, RecentFailure: state.RecentFailure, StopBegan: r.stop.Began(),
	}
}

// reportFate tells of the handler's result, of what stood in the way of a better fate, and of the fate.
func (r *run) reportFate(about subject, c fate.Case, f fate.Fate, v verdict, lastError string, obstacles []error) {
	if f.Action != fate.Run {
		v.report(about, f.NextRun)
	}
	for _, err := range obstacles {
		about.event(EventCopyFailed, 0, err)
	}
	switch lastReceive := c.IsLastReceive(c.Receives); {
	case f.Action == fate.DeadLetter, f.Action == fate.Release && lastReceive:
		about.event(EventDeadLettered, f.SkippedDelay, cmp.Or(v.cause, errWouldExpire))
	case f.Action == fate.Copy:
		about.report(Event{Kind: EventCopied, Duration: f.HideFor, NextRun: f.NextRun})
		if v.reason == fate.Interrupted && (c.Progressed || c.Unsaved) {
			about.event(EventMoved, 0, nil)
		} else if v.reason == fate.Interrupted || v.reason == fate.Unstarted {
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

// finishFate starts the delete or the release that a fate needs. After the delete of a job that
// is done it calls cleanUp, unless that is nil. The job lasts until all that is over.
func (j *job) finishFate(m *settle.Message, f fate.Fate, cleanUp func()) {
	switch f.Action {
	case fate.Release:
		j.alongside(func() {
			if j.settler.Release(m, f) {
				j.about(m).report(Event{Kind: EventReleased, Duration: f.HideFor, NextRun: f.NextRun})
			}
		})
	case fate.Delete, fate.Copy, fate.DeadLetter:
		finished := f.Action == fate.Delete
		j.parts.Add(1)
		j.settler.Delete(m, j.deleteStuck, func(confirmed bool) {
			defer j.endPart()
			if confirmed && finished {
				if j.about(m).event(EventDeleted, 0, nil); cleanUp != nil {
					j.alongside(cleanUp)
				}
			}
		})
	}
}

// drop gives up a message that lost its lease before it started.
func (r *run) drop(m *settle.Message, cause error) {
	r.reportIfLast(m, cause)
	r.settler.Drop(m)
}

func (r *run) reportIfLast(m *settle.Message, cause error) {
	if r.rules().IsLastReceive(m.Receives) {
		r.about(m).event(EventDeadLettered, 0, cause)
	}
}

// refreshAttributes has the queue's attributes read again if they are old, or m shows them to be wrong.
func (r *run) refreshAttributes(m *settle.Message, wait bool) {
	maxAge := queue.MaxAge
	if r.rules().PolicyInDoubt(m.Receives) {
		maxAge = time.Second
	}
	if read := r.queue.Refresh(maxAge); wait {
		select {
		case <-read:
		case <-r.stop.Handlers.Done():
		case <-time.After(maxAttributesWait):
		}
	}
}

// askBackoff returns Config.Backoff's answer, if there is one.
func (r *run) askBackoff(m *Message, err error) (delay time.Duration, ok bool) {
	if r.cfg.Backoff == nil {
		return 0, false
	}
	defer func() {
		if p := recover(); p != nil {
			r.report.log.Error("Config.Backoff panicked", slog.Any("error", newPanicError(p)))
		}
	}()
	return r.cfg.Backoff(m, err), true
}
