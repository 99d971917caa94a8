package protect

import (
	"cmp"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

const (
	// minCallTimeout outlasts the ECS agent's own 5 s, so that its answer is heard.
	minCallTimeout = 6 * time.Second
	// maxCallTimeout bounds how long a hung call delays the next, once an outage has ended.
	maxCallTimeout = 30 * time.Second
	// lateLanding is how long after it failed a call may still take effect. AWS gives no figure.
	lateLanding = 15 * time.Second
)

// call is a request to AWS: for protection that lasts for grant, or for none if that is 0.
type call struct {
	grant time.Duration
	// precaution means that the call only repeats a grant, which stands even if it fails.
	precaution bool
}

// due returns the call to make now, if any.
func (s *state) due(now time.Time) (call, bool) {
	repeat := reached(now, s.repeatAt)
	if s.wanted(now) == off {
		return call{}, (s.flag != off || repeat) && !now.Before(s.clearing.at)
	}
	need := now.Add(renewAhead)
	if s.holders.count()+s.inAcquire > 0 {
		need = later(need, s.protectUntil)
	}
	switch {
	case now.Before(s.setting.at):
		return call{}, false
	case s.covers(need) && !repeat:
		return call{grant: min(s.expires.Sub(now), maxGrant), precaution: true}, s.repeatGrant
	}
	// ECS may refuse a renewal, so the slack is generous. For long deadlines it
	// reaches past MaxHold, and then a hold needs no renewal at all.
	askedFor := max(need.Sub(now), s.askedFor)
	slack := max(minSlack, min(askedFor, defaultMaxHold+minSlack))
	return call{grant: min(askedFor+slack, maxGrant)}, true
}

// nextChange returns when time alone may next alter a decision.
func (s *state) nextChange(now time.Time) time.Time {
	next := now.Add(maxGrant)
	for _, t := range append(s.maxHoldChanges(),
		s.clearAt(), s.expires.Add(-renewAhead), s.setting.at, s.clearing.at, s.yieldEnds(), s.cooldown.until, s.repeatAt,
	) {
		if t.After(now) && t.Before(next) {
			next = t
		}
	}
	return next
}

// callTimeout is twice what calls have lately taken, so a slow API still gets to answer.
func (s *state) callTimeout() time.Duration {
	return min(max(2*s.callTime, minCallTimeout), maxCallTimeout)
}

// record takes in the result of a call. lasts is the length of a grant.
func (s *state) record(c call, began, now time.Time, lasts time.Duration, err error) {
	if took := now.Sub(began); err == nil || took > s.callTime {
		s.callTime = took
	}
	s.repeatGrant = false
	s.noteLateLanding(c, began, now, err)
	if c.changesNothing(err) {
		return
	}
	s.noteFault(began, err)
	switch {
	case c.grant > 0 && err == nil:
		s.granted(now, began.Add(lasts))
	case c.grant > 0:
		s.notGranted(now, err)
	case err == nil:
		s.cleared(now)
	default:
		s.notCleared(now, err)
	}
}

// changesNothing reports whether the call's failure leaves the flag as the guard knew it.
func (c call) changesNothing(err error) bool {
	return isExemption(err) || c.precaution && err != nil && !isOutOfService(err)
}

// noteLateLanding records whether a call may still take effect, or may be undone by one that does.
func (s *state) noteLateLanding(c call, began, now time.Time, err error) {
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
	// An old machine gives the grant back at once, since holding it may get others refused.
	if s.inReady > 0 && (s.failure != nil || s.expectRefusal) && !s.fleetState.superseded {
		s.pollEnds = now.Add(pollTime)
	}
	s.flag, s.expires, s.protectedSince = on, expires, cmp.Or(s.protectedSince, now)
	s.grantedAt = now
	s.failure, s.ignoredFault = nil, nil
	s.refused, s.expectRefusal, s.outOfService = false, false, false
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
	if s.mayRunUnprotected() {
		s.failure, s.setting = nil, retry{} // the service is back, so the next holder can wait for it
	}
	s.flag, s.offSince, s.protectedSince = off, now, time.Time{}
	s.outOfService, s.clearing = false, retry{}
}

func (s *state) notCleared(now time.Time, err error) {
	s.outOfService = s.outOfService || isOutOfService(err)
	s.clearing = s.backOff(now, s.clearing)
}

// backOff schedules the next attempt. A large fleet waits longer, to stay inside the
// rate limit. The limit is doubled because a jittered wait may be only half of it.
func (s *state) backOff(now time.Time, r retry) retry {
	limit := max(retryLimit, 2*callSpacing*time.Duration(s.fleetState.size))
	return retry{r.failures + 1, now.Add(backoff.Delay(r.failures+1, limit))}
}
