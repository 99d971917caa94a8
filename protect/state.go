package protect

import (
	"cmp"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/moment"
)

const (
	// defaultLinger outlasts a long poll, so that a worker with any work at all makes few calls.
	defaultLinger = 30 * time.Second
	// longPoll is the longest that SQS keeps a receive waiting.
	longPoll = 20 * time.Second
	// pollTime is how long after Ready returned a caller may still receive a message.
	pollTime = longPoll + 5*time.Second
	// defaultDeadline applies to a holder that gives no deadline. It is SQS's limit on a job.
	defaultDeadline = 12 * time.Hour

	// retryLimit is the longest wait between attempts in a small fleet.
	retryLimit = 30 * time.Second
	// callSpacing holds a fleet to half of ECS's 80 protection calls a second.
	callSpacing = time.Second / 40
)

// state is all that a guard decides from. It has two halves that never look at each
// other: flag decides how to set the flag, and yield whether to take work. state
// joins them to the callers. No method of the three does I/O or reads a clock.
type state struct {
	flag  flagState
	yield yieldState

	linger     time.Duration
	bestEffort bool
	// unanswered makes the guard best-effort until the platform first answers, since it may never.
	unanswered bool
	// yieldGrace is how long into a yield an idle machine keeps its flag for a poll that is still open.
	yieldGrace time.Duration

	holders            holders
	inReady, inAcquire int           // callers that are blocked in Ready and in Acquire
	protectUntil       time.Time     // the latest deadline of a holder or a blocked caller
	jobLength          time.Duration // how far ahead the last caller's deadline lay
	idleSince          time.Time
	pollEnds           time.Time // keep protection until the poll that Ready allowed has ended

	expectRefusal bool  // the last survey made a refusal likely, and there has been no grant since
	readyCalled   bool  // since the machine was found to be out of service
	ignoredFault  error // the failure despite which the holders were admitted
}

func (s *state) isBestEffort() bool { return s.bestEffort || s.unanswered }

func (s *state) mayRunUnprotected() bool {
	return s.isBestEffort() && s.flag.setErr != nil && !s.flag.refused && !s.flag.outOfService
}

func (s *state) ready() bool {
	// While the flag cannot be cleared a yield achieves nothing.
	futile := s.isBestEffort() && s.flag.clearing.failures > 0
	return (!s.yield.active() || futile) && !s.flag.outOfService && !s.needsGrantFirst()
}

// normal reports the usual case, in which the machine is ready and nothing has failed.
func (s *state) normal() bool {
	return s.ready() && s.flag.setErr == nil && s.ignoredFault == nil
}

// needsGrantFirst reports whether Ready waits for a grant. A refusal after
// a message was received costs it a receive, and a refusal before the poll costs nothing.
func (s *state) needsGrantFirst() bool {
	return (s.flag.setErr != nil || s.expectRefusal) && !s.mayRunUnprotected()
}

// applySurvey records a survey. Where a refusal is likely, Ready then waits for one
// grant. Asking before every poll instead would keep an idle machine protected.
func (s *state) applySurvey(view fleetView) {
	s.yield.fleet, s.expectRefusal = view, view.refusalLikely && s.flag.value != on
}

// usage is what the choice to yield needs to know of the flag and the holders.
func (s *state) usage() usage {
	return usage{
		holders: &s.holders, protectedSince: s.flag.onSince, unprotectedSince: s.flag.offSince,
		free: s.flag.value == off && s.holders.count() == 0,
	}
}

// retryAfterLaunch drops the backoff at the first call to Ready while out of service.
// That call usually means that the launch hook has just been completed.
func (s *state) retryAfterLaunch() {
	if s.flag.outOfService && !s.readyCalled {
		s.flag.clearing, s.readyCalled = retry{}, true
	}
}

// noteDeadline records a caller's deadline, and returns it within what one grant can cover.
func (s *state) noteDeadline(now, until time.Time) time.Time {
	s.jobLength = defaultDeadline
	if !until.IsZero() {
		s.jobLength = min(max(until.Sub(now), renewAhead), maxGrant-minSlack)
	}
	until = now.Add(s.jobLength)
	if s.holders.count()+s.inAcquire == 0 || until.After(s.protectUntil) {
		s.protectUntil = until
	}
	return until
}

// release ends a hold, and reports whether that may change a decision about yielding.
func (s *state) release(id holderID, now time.Time, took time.Duration) (endsLongJob bool) {
	if !s.holders.remove(id, took) {
		return false
	}
	s.yield.noteJobEnd(now)
	if s.holders.count() == 0 {
		s.idleSince, s.ignoredFault = now, nil
	}
	return took >= minLongJob && reached(now, s.yield.maxHoldEnds(s.usage()))
}

// clearAt is when a machine without holders gives up its protection.
func (s *state) clearAt() time.Time {
	if s.flag.refused {
		return s.idleSince // this flag may be the very one that blocks the service
	}
	linger := cmp.Or(s.linger, defaultLinger)
	linger = min(max(linger, s.fleetSpacing()), linger+longPoll)
	at := moment.Later(s.idleSince.Add(linger), s.pollEnds)
	if s.yield.active() {
		return moment.Earlier(at, s.yield.current.began.Add(s.yieldGrace))
	}
	return at
}

// fleetSpacing is the time in which each machine may make two calls, for the fleet to stay inside its rate limit.
func (s *state) fleetSpacing() time.Duration {
	return 2 * callSpacing * time.Duration(s.yield.fleet.size)
}

// wantsFlag reports whether the machine should be protected.
func (s *state) wantsFlag(now time.Time) bool {
	switch {
	case s.holders.count() > 0:
		return true
	case s.flag.refused && s.flag.value != off:
		return false
	case s.inAcquire > 0, s.inReady > 0 && s.needsGrantFirst() && !s.yield.active():
		return true
	}
	return (s.flag.value == on || s.mayRunUnprotected()) && now.Before(s.clearAt())
}

// nextCall returns the call to make now, if any.
func (s *state) nextCall(now time.Time) (_ call, due bool) {
	switch {
	case !s.wantsFlag(now):
		return s.flag.callToClear(now)
	case s.holders.count()+s.inAcquire > 0:
		return s.flag.callToSet(now, s.protectUntil, s.jobLength)
	}
	return s.flag.callToSet(now, now, s.jobLength)
}

// nextChange returns when time alone may next alter a decision.
func (s *state) nextChange(now time.Time) time.Time {
	return moment.Next(now, slices.Concat(s.flag.changes(), s.yield.changes(s.usage()), []time.Time{s.clearAt(), now.Add(maxGrant)})...)
}

// record takes in the reply to a call.
func (s *state) record(c call, r reply) {
	switch {
	case r.err != nil:
	case c.grant > 0:
		// An old machine gives the grant back at once, since holding it may get others refused.
		if s.inReady > 0 && (s.flag.setErr != nil || s.expectRefusal) && !s.yield.fleet.superseded {
			s.pollEnds = r.received.Add(pollTime)
		}
		s.expectRefusal, s.ignoredFault = false, nil
	case s.mayRunUnprotected():
		s.flag.setErr, s.flag.setting = nil, retry{} // the service is back, so the next holder can wait for it
	}
	s.flag.record(c, r, max(retryLimit, s.fleetSpacing()))
	s.unanswered = s.unanswered && r.err != nil && !isRefusal(r.err)
	s.readyCalled = s.readyCalled && s.flag.outOfService
}

func reached(now, t time.Time) bool { return !t.IsZero() && !now.Before(t) }
