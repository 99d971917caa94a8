package protect

import (
	"cmp"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

const (
	// defaultLinger outlasts a long poll, so that a worker with any work at all makes few calls.
	defaultLinger = 30 * time.Second
	// longPoll is the longest that SQS keeps a receive waiting.
	longPoll = 20 * time.Second
	// pollTime is how long after Ready a caller may still come with work in hand.
	pollTime = longPoll + 5*time.Second

	// openEnded is asked for a holder that names no end. It is SQS's limit on a job.
	openEnded = 12 * time.Hour
	// maxGrant is ECS's limit.
	maxGrant = 48 * time.Hour
	// minSlack makes renewals rare for jobs with short deadlines.
	minSlack = 30 * time.Minute
	// renewAhead is enough of a grant to ride out an outage while renewing it.
	renewAhead = 10 * time.Minute

	// lateLanding is how long after it failed a call may still take effect. AWS gives no figure.
	lateLanding = 15 * time.Second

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

	flag      flag
	expires   time.Time // of the grant, while flag is on
	heldSince time.Time // zero from a confirmed "off" to the next grant
	offSince  time.Time

	// A failed call may land after the opposite one that followed it. These are
	// when one no longer can, and when to repeat the call that it may have undone.
	lateOn, lateOff, repeatAt time.Time

	holders             int
	readying, acquiring int           // callers waiting in Ready and in Acquire
	owed                time.Time     // the latest end that a holder or a waiting caller named
	span                time.Duration // how far ahead the last caller asked
	idleSince           time.Time
	keepUntil           time.Time // the end of the poll that a proof let out

	failure      error // of the last request for protection
	refused      bool  // there has been a refusal since the last grant
	unproven     bool  // a refusal is likely, and no grant has yet shown otherwise
	outOfService bool
	expected     bool  // Ready has been called while out of service
	waived       error // the failure under which BestEffort admitted the holders
	setting      retry
	clearing     retry

	fault      error     // of the last call, unless it succeeded or met an ordinary refusal
	faultSince time.Time // when the first call in this run of faults was sent

	outlook outlook
	yield   yield
	rest    rest
	early   float64 // the share of MaxHold by which the next such yield comes early
}

type retry struct {
	failures int
	at       time.Time
}

func (s *state) covers(t time.Time) bool { return s.flag == on && s.expires.After(t) }

func (s *state) waivable() bool {
	return s.cfg.BestEffort && s.failure != nil && !s.refused && !s.outOfService
}

func (s *state) ready() bool {
	// While the flag cannot be cleared a yield achieves nothing.
	futile := s.cfg.BestEffort && s.clearing.failures > 0
	return (s.yield.cause == "" || futile) && !s.outOfService && !s.needsProof()
}

// needsProof reports whether Ready waits for a grant. A refusal with work in
// hand costs that work an attempt, and a refusal beforehand costs nothing.
func (s *state) needsProof() bool { return (s.failure != nil || s.unproven) && !s.waivable() }

// see takes in a survey. Proving once for each leaves an idle machine unprotected in between.
func (s *state) see(o outlook) { s.outlook, s.unproven = o, o.contested && s.flag != on }

// expectService retries afresh at the first call for work, which follows a launch hook's end.
func (s *state) expectService() {
	if s.outOfService && !s.expected {
		s.clearing = retry{}
	}
	s.expected = s.outOfService
}

// ask notes a caller's end, and returns it within what one grant can cover.
func (s *state) ask(now, until time.Time) time.Time {
	s.span = openEnded
	if !until.IsZero() {
		s.span = min(max(until.Sub(now), renewAhead), maxGrant-minSlack)
	}
	until = now.Add(s.span)
	if s.holders+s.acquiring == 0 || until.After(s.owed) {
		s.owed = until
	}
	return until
}

func (s *state) admits(now, until time.Time) bool { return s.covers(later(now, until)) || s.waivable() }

func (s *state) hold(now, until time.Time) {
	s.holders++
	s.owed = later(s.owed, until)
	if !s.covers(later(now, until)) {
		s.waived = s.failure
	}
}

func (s *state) release(now time.Time) {
	s.yield.busy += now.Sub(cmp.Or(s.yield.began, now))
	if s.holders--; s.holders == 0 {
		s.idleSince, s.waived = now, nil
	}
}

// clearAt is when a machine without holders gives up its protection.
func (s *state) clearAt() time.Time {
	if s.refused {
		return s.idleSince // this flag may be the very one that blocks the service
	}
	// At worst every machine makes two calls in each linger.
	linger := cmp.Or(s.cfg.Linger, defaultLinger)
	linger = min(max(linger, 2*callSpacing*time.Duration(s.outlook.size)), linger+longPoll)
	at := later(s.idleSince.Add(linger), s.keepUntil)
	if lastPoll := s.yield.began.Add(pollTime); s.yield.cause != "" && lastPoll.Before(at) {
		return lastPoll
	}
	return at
}

// wanted returns the flag that the machine should have.
func (s *state) wanted(now time.Time) flag {
	switch {
	case s.holders > 0:
		return on
	case s.refused && s.flag != off:
		return off
	case s.acquiring > 0:
		return on
	case s.readying > 0 && s.needsProof() && s.yield.cause == "":
		return on
	case (s.flag == on || s.waivable()) && now.Before(s.clearAt()):
		return on
	}
	return off
}

// call is a request to AWS: for protection that lasts for grant, or for none if that is 0.
type call struct{ grant time.Duration }

// due returns the call to make now, if any.
func (s *state) due(now time.Time) (call, bool) {
	repeat := reached(now, s.repeatAt)
	if s.wanted(now) == off {
		return call{}, (s.flag != off || repeat) && !now.Before(s.clearing.at)
	}
	need := now.Add(renewAhead)
	if s.holders+s.acquiring > 0 {
		need = later(need, s.owed)
	}
	if s.covers(need) && !repeat || now.Before(s.setting.at) {
		return call{}, false
	}
	// ECS may refuse a renewal, so the slack is generous. For long deadlines it
	// reaches past MaxHold, and then a hold needs no renewal at all.
	span := max(need.Sub(now), s.span)
	slack := max(minSlack, min(span, defaultMaxHold+minSlack))
	return call{min(span+slack, maxGrant)}, true
}

// nextChange returns when time alone may next alter a decision.
func (s *state) nextChange(now time.Time) time.Time {
	next := now.Add(maxGrant)
	for _, t := range []time.Time{
		s.clearAt(), s.expires.Add(-renewAhead), s.setting.at, s.clearing.at, s.holdEnds(), s.pauseEnds(), s.rest.until, s.repeatAt,
	} {
		if t.After(now) && t.Before(next) {
			next = t
		}
	}
	return next
}

// sent records a call's outcome as far as late landings go.
func (s *state) sent(c call, began, now time.Time, err error) {
	own, opposite := &s.lateOff, s.lateOn
	if c.grant > 0 {
		own, opposite = &s.lateOn, s.lateOff
	}
	s.repeatAt = time.Time{}
	if err == nil && began.Before(opposite) {
		s.repeatAt = opposite
	} else if err != nil && !isRefusal(err) {
		*own = now.Add(lateLanding)
	}
}

// granted records protection that lasts until expires.
func (s *state) granted(now, expires time.Time) {
	if s.readying > 0 && (s.failure != nil || s.unproven) {
		s.keepUntil = now.Add(pollTime)
	}
	s.flag, s.expires, s.heldSince = on, expires, cmp.Or(s.heldSince, now)
	s.failure, s.waived = nil, nil
	s.refused, s.unproven, s.outOfService = false, false, false
	s.setting, s.clearing = retry{}, retry{}
}

func (s *state) notGranted(now time.Time, err error) {
	if !isRefusal(err) || s.flag != off {
		s.flag = unknown
	}
	s.failure = err
	s.refused = s.refused || isRefusal(err)
	s.outOfService = s.outOfService || isOutOfService(err)
	s.setting = s.backOff(now, s.setting)
}

func (s *state) cleared(now time.Time) {
	if s.waivable() {
		s.failure, s.setting = nil, retry{} // the service is back, so the next holder can wait for it
	}
	s.flag, s.offSince, s.heldSince = off, now, time.Time{}
	s.outOfService, s.clearing = false, retry{}
}

func (s *state) notCleared(now time.Time, err error) {
	s.outOfService = s.outOfService || isOutOfService(err)
	s.clearing = s.backOff(now, s.clearing)
}

// backOff waits at least half of its limit, so the limit allows each machine two calls' spacing.
func (s *state) backOff(now time.Time, r retry) retry {
	limit := max(retryLimit, 2*callSpacing*time.Duration(s.outlook.size))
	return retry{r.failures + 1, now.Add(backoff.Delay(r.failures+1, limit))}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
