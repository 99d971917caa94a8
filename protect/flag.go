package protect

import (
	"cmp"
	"math"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/moment"
)

const (
	// forever is the length of a grant that has no expiry.
	forever time.Duration = math.MaxInt64 / 2
	// maxGrant is ECS's limit.
	maxGrant = 48 * time.Hour
	// minSlack is the least by which a grant outlasts the deadline. It makes renewals rare for short jobs.
	minSlack = 30 * time.Minute
	// maxSlack reaches past the default MaxHold, so that a machine with long deadlines needs no renewal at all.
	maxSlack = defaultMaxHold + minSlack
	// renewAhead is enough of a grant to ride out an outage while renewing it.
	renewAhead = 10 * time.Minute

	// minCallTimeout outlasts the ECS agent's own 5 s, so that its answer is heard.
	minCallTimeout = 6 * time.Second
	// maxCallTimeout bounds how long a hung call delays the next, once an outage has ended.
	maxCallTimeout = 30 * time.Second
	// lateLanding is how long after it failed a call may still take effect. AWS gives no figure.
	lateLanding = 15 * time.Second
)

// flagValue is the machine's protection, as far as the guard knows it.
type flagValue int

const (
	unknown flagValue = iota
	off
	on
)

// flagState is what the guard knows of the machine's flag, and decides which call
// gives it the wanted value. It knows nothing of holders, fleets or yields.
type flagState struct {
	value     flagValue
	grantedAt time.Time
	expires   time.Time // of the grant, while the flag is on
	onSince   time.Time // zero from a confirmed "off" to the next grant
	offSince  time.Time

	// A call that timed out may still take effect, even after the opposite call that
	// followed it. lateOn and lateOff are when that danger ends for each kind of call.
	// repeatAt is when to repeat the call that it may have undone.
	lateOn, lateOff, repeatAt time.Time
	// repeatGrant asks for the current grant again, since the flag cannot be read to check it.
	repeatGrant bool
	callTime    time.Duration // how long the last successful call took, or a longer failed one since

	setErr            error // of the last request for protection
	refused           bool  // there has been a refusal since the last grant
	outOfService      bool
	setting, clearing retry

	fault      error     // of the last call, unless it succeeded or met an ordinary refusal
	faultSince time.Time // when the first call in this run of faults was sent
}

type retry struct {
	failures int
	at       time.Time
}

func (r retry) afterFailure(now time.Time, limit time.Duration) retry {
	return retry{r.failures + 1, now.Add(backoff.Delay(r.failures+1, limit))}
}

// call is a request to the platform: for protection that lasts for grant, or for none if that is 0.
type call struct {
	grant time.Duration
	// precaution means that the call only repeats a grant, which stands even if it fails.
	precaution bool
}

// reply is how a call ended.
type reply struct {
	sent, received time.Time
	lasts          time.Duration // the grant's length
	err            error
}

func (f *flagState) covers(t time.Time) bool { return f.value == on && f.expires.After(t) }

// callToClear returns the call that is due, if any, while the flag should be off.
func (f *flagState) callToClear(now time.Time) (_ call, due bool) {
	return call{}, (f.value != off || reached(now, f.repeatAt)) && !now.Before(f.clearing.at)
}

// callToSet returns the call that is due, if any, while the flag should be on up
// to until. A new grant also covers a next job of the given length.
func (f *flagState) callToSet(now, until time.Time, jobLength time.Duration) (_ call, due bool) {
	until = moment.Later(until, now.Add(renewAhead))
	switch {
	case now.Before(f.setting.at):
		return call{}, false
	case f.covers(until) && !reached(now, f.repeatAt):
		return call{grant: min(f.expires.Sub(now), maxGrant), precaution: true}, f.repeatGrant
	}
	// ECS may refuse a renewal, so the slack is generous.
	needed := max(until.Sub(now), jobLength)
	slack := min(max(needed, minSlack), maxSlack)
	return call{grant: min(needed+slack, maxGrant)}, true
}

// changes returns the times at which a call may fall due.
func (f *flagState) changes() []time.Time {
	return []time.Time{f.expires.Add(-renewAhead), f.setting.at, f.clearing.at, f.repeatAt}
}

// callTimeout is twice what calls have lately taken, so a slow API still gets to answer.
func (f *flagState) callTimeout() time.Duration {
	return min(max(2*f.callTime, minCallTimeout), maxCallTimeout)
}

// record takes in the reply to a call. After a failure, the next call waits for up to maxWait.
func (f *flagState) record(c call, r reply, maxWait time.Duration) {
	if took := r.received.Sub(r.sent); r.err == nil || took > f.callTime {
		f.callTime = took
	}
	f.repeatGrant = false
	f.noteLateLanding(c, r)
	if c.changesNothing(r.err) {
		return
	}
	f.noteFault(r)
	f.outOfService = r.err != nil && (f.outOfService || isOutOfService(r.err))
	switch {
	case c.grant > 0 && r.err == nil:
		f.value, f.grantedAt, f.expires = on, r.received, r.sent.Add(r.lasts)
		f.onSince = cmp.Or(f.onSince, r.received)
		f.setErr, f.refused, f.setting, f.clearing = nil, false, retry{}, retry{}
	case c.grant > 0:
		if !isRefusal(r.err) || f.value != off {
			f.value = unknown
		}
		f.setErr, f.refused = r.err, f.refused || isRefusal(r.err)
		f.setting = f.setting.afterFailure(r.received, maxWait)
	case r.err == nil:
		f.value, f.offSince, f.onSince, f.clearing = off, r.received, time.Time{}, retry{}
	default:
		f.clearing = f.clearing.afterFailure(r.received, maxWait)
	}
}

// changesNothing reports whether the call's failure leaves the flag as the guard knew it.
func (c call) changesNothing(err error) bool {
	return isExemption(err) || c.precaution && err != nil && !isOutOfService(err)
}

// noteLateLanding records whether a call may still take effect, or may be undone by one that does.
func (f *flagState) noteLateLanding(c call, r reply) {
	own, opposite := &f.lateOff, f.lateOn
	if c.grant > 0 {
		own, opposite = &f.lateOn, f.lateOff
	}
	f.repeatAt = time.Time{}
	if r.err == nil && r.sent.Before(opposite) {
		f.repeatAt = opposite
	} else if r.err != nil && !isRefusal(r.err) {
		*own = r.received.Add(lateLanding)
	}
}

func (f *flagState) noteFault(r reply) {
	if r.err == nil || isOutOfService(r.err) || isDeploymentBlocked(r.err) {
		f.fault, f.faultSince = nil, time.Time{}
		return
	}
	f.fault, f.faultSince = r.err, cmp.Or(f.faultSince, r.sent)
}
