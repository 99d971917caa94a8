package protect

import (
	"cmp"
	"time"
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
	// maxGrant is ECS's limit.
	maxGrant = 48 * time.Hour
	// minSlack is the least by which a grant outlasts the deadline. It makes renewals rare for short jobs.
	minSlack = 30 * time.Minute
	// renewAhead is enough of a grant to ride out an outage while renewing it.
	renewAhead = 10 * time.Minute

	// retryLimit is the longest wait between attempts in a small fleet.
	retryLimit = 30 * time.Second
	// callSpacing holds a fleet to half of ECS's 80 protection calls a second.
	callSpacing = time.Second / 40
)

// flag is the machine's protection, as far as the guard knows it.
type flag int

const (
	unknown flag = iota
	off
	on
)

// state is all that a guard decides from. Its methods do no I/O and read no clock.
type state struct {
	cfg Config

	flag           flag
	grantedAt      time.Time
	expires        time.Time // of the grant, while flag is on
	protectedSince time.Time // zero from a confirmed "off" to the next grant
	offSince       time.Time

	// A call that timed out may still take effect, even after the opposite call that
	// followed it. lateOn and lateOff are when that danger ends for each kind of call.
	// repeatAt is when to repeat the call that it may have undone.
	lateOn, lateOff, repeatAt time.Time
	// repeatGrant asks for the current grant again, since the flag cannot be read to check it.
	repeatGrant bool
	callTime    time.Duration // how long the last successful call took, or a longer failed one since

	holders            holders
	inReady, inAcquire int           // callers that are blocked in Ready and in Acquire
	protectUntil       time.Time     // the latest deadline of a holder or a blocked caller
	askedFor           time.Duration // how far ahead the last caller's deadline lay
	idleSince          time.Time
	pollEnds           time.Time // keep protection until the poll that Ready allowed has ended

	failure       error // of the last request for protection
	refused       bool  // there has been a refusal since the last grant
	expectRefusal bool  // the last survey made a refusal likely, and there has been no grant since
	outOfService  bool
	readyCalled   bool  // since the machine was found to be out of service
	ignoredFault  error // the failure despite which BestEffort admitted the holders
	setting       retry
	clearing      retry

	fault      error     // of the last call, unless it succeeded or met an ordinary refusal
	faultSince time.Time // when the first call in this run of faults was sent

	fleetState     fleetState
	yield          yield
	cooldown       cooldown
	holdJitter     float64 // the share of MaxHold by which the first yield for it comes early
	nextMaxHoldTry time.Time
}

type retry struct {
	failures int
	at       time.Time
}

func (s *state) covers(t time.Time) bool { return s.flag == on && s.expires.After(t) }

func (s *state) mayRunUnprotected() bool {
	return s.cfg.BestEffort && s.failure != nil && !s.refused && !s.outOfService
}

func (s *state) ready() bool {
	// While the flag cannot be cleared a yield achieves nothing.
	futile := s.cfg.BestEffort && s.clearing.failures > 0
	return (s.yield.cause == "" || futile) && !s.outOfService && !s.needsGrantFirst()
}

// needsGrantFirst reports whether Ready waits for a grant. A refusal after
// a message was received costs it a receive, and a refusal before the poll costs nothing.
func (s *state) needsGrantFirst() bool {
	return (s.failure != nil || s.expectRefusal) && !s.mayRunUnprotected()
}

// applySurvey records a survey. Where a refusal is likely, Ready then waits for one
// grant. Asking before every poll instead would keep an idle machine protected.
func (s *state) applySurvey(o fleetState) {
	s.fleetState, s.expectRefusal = o, o.refusalLikely && s.flag != on
}

// retryAfterLaunch drops the backoff at the first call to Ready while out of service.
// That call usually means that the launch hook has just been completed.
func (s *state) retryAfterLaunch() {
	if s.outOfService && !s.readyCalled {
		s.clearing = retry{}
	}
	s.readyCalled = s.outOfService
}

// ask records a caller's deadline, and returns it within what one grant can cover.
func (s *state) ask(now, until time.Time) time.Time {
	s.askedFor = defaultDeadline
	if !until.IsZero() {
		s.askedFor = min(max(until.Sub(now), renewAhead), maxGrant-minSlack)
	}
	until = now.Add(s.askedFor)
	if s.holders.count()+s.inAcquire == 0 || until.After(s.protectUntil) {
		s.protectUntil = until
	}
	return until
}

func (s *state) admits(now, until time.Time) bool {
	return s.covers(later(now, until)) || s.mayRunUnprotected()
}

func (s *state) hold(now, until time.Time) {
	s.holders.add(now)
	s.protectUntil = later(s.protectUntil, until)
	if !s.covers(later(now, until)) {
		s.ignoredFault = s.failure
	}
}

// release ends a hold, and reports whether that may change a decision about yielding.
func (s *state) release(began, now time.Time) (endsLongJob bool) {
	s.yield.busy += now.Sub(cmp.Or(s.yield.began, now))
	if s.holders.remove(began, now); s.holders.count() == 0 {
		s.idleSince, s.ignoredFault = now, nil
	}
	return now.Sub(began) >= minLongJob && reached(now, s.maxHoldEnds())
}

// clearAt is when a machine without holders gives up its protection.
func (s *state) clearAt() time.Time {
	if s.refused {
		return s.idleSince // this flag may be the very one that blocks the service
	}
	// At worst every machine makes two calls in each linger.
	linger := cmp.Or(s.cfg.Linger, defaultLinger)
	linger = min(max(linger, 2*callSpacing*time.Duration(s.fleetState.size)), linger+longPoll)
	at := later(s.idleSince.Add(linger), s.pollEnds)
	if lastPoll := s.yield.began.Add(pollTime); s.yield.cause != "" && lastPoll.Before(at) {
		return lastPoll
	}
	return at
}

// wanted returns the flag that the machine should have.
func (s *state) wanted(now time.Time) flag {
	switch {
	case s.holders.count() > 0:
		return on
	case s.refused && s.flag != off:
		return off
	case s.inAcquire > 0:
		return on
	case s.inReady > 0 && s.needsGrantFirst() && s.yield.cause == "":
		return on
	case (s.flag == on || s.mayRunUnprotected()) && now.Before(s.clearAt()):
		return on
	}
	return off
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
