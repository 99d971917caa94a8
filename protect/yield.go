package protect

import (
	"cmp"
	"time"
)

const (
	// defaultMaxHold is a backstop for reasons to go that no survey shows. It is
	// long, because a machine with many slots idles most of them while it drains.
	defaultMaxHold = 6 * time.Hour
	// blindMaxHold is the only reason to yield that a guard has without surveys.
	// It lets a deployment end well inside CloudFormation's three hours.
	blindMaxHold = time.Hour
	// maxEarly spreads the first such yields of machines that started together.
	maxEarly = 0.1
	// schedulerTime is a guess at how long a scheduler may take to stop a machine
	// that it wants to. AWS gives no figure.
	schedulerTime = 2 * time.Minute
	// usualWarmUp is how long a new machine may run before it counts as healthy.
	// It is Auto Scaling's default, and ECS does not say.
	usualWarmUp = 5 * time.Minute
	// restFactor times the work lost to a vain yield passes before the next, which
	// keeps five sixths of the throughput even if no yield ever succeeds.
	restFactor = 5
)

// cause is a reason to yield.
type cause string

const (
	superseded  cause = "a deployment or an instance refresh is replacing this machine"
	surplus     cause = "the fleet is above its desired size"
	heldTooLong cause = "protection has lasted for MaxHold"
)

// outlook is what the surveys mean for this machine.
type outlook struct {
	size      int  // of the fleet; 0 before the first survey
	contested bool // as in [fleet]
	blind     bool // surveys are denied, or keep failing
	verdict   verdict
	// progressed is the last sign that the scheduler is getting on with it. A
	// machine that has not been taken yet is then only waiting for its turn.
	progressed time.Time
	warmUp     time.Duration
}

// verdict asks this machine to yield, unless it is the zero value.
type verdict struct {
	cause    cause
	occasion string // tells one deployment, or desired size, from another
}

// yield is under way unless it is the zero value.
type yield struct {
	verdict
	began time.Time
	slots int           // holders when it began
	busy  time.Duration // the time that holders have worked since
}

// rest keeps a machine that was not taken from yielding again for the same verdict.
type rest struct {
	verdict      verdict
	times        int
	began, until time.Time
}

// holdEnds is when protection will have lasted for MaxHold, or the zero time.
func (s *state) holdEnds() time.Time {
	if s.heldSince.IsZero() {
		return time.Time{}
	}
	hold := defaultMaxHold
	if s.outlook.blind {
		hold = blindMaxHold
	}
	hold = cmp.Or(s.cfg.MaxHold, hold)
	return s.heldSince.Add(hold - time.Duration(s.early*float64(hold)))
}

// pauseEnds is when a yielding machine has been free for long enough, or the zero time.
func (s *state) pauseEnds() time.Time {
	if s.yield.cause == "" || s.flag != off || s.holders > 0 {
		return time.Time{}
	}
	free := later(s.offSince, s.yield.began)
	switch {
	case s.yield.cause == superseded:
		return later(free, s.outlook.progressed).Add(max(usualWarmUp, s.outlook.warmUp) + schedulerTime)
	case s.yield.cause == surplus:
		return later(free, s.outlook.progressed).Add(schedulerTime)
	case s.outlook.blind:
		return free.Add(schedulerTime)
	}
	return free.Add(schedulerTime / 2) // surveys show nobody waiting, so this is most likely time lost
}

// reconsider begins or ends a yield, or changes its cause.
func (s *state) reconsider(now time.Time) {
	if reached(now, s.pauseEnds()) {
		s.passedOver(now)
	}
	reason := s.outlook.verdict
	if reason == s.rest.verdict && now.Before(s.rest.until) && !s.outlook.progressed.After(s.rest.began) {
		reason = verdict{}
	}
	if reason.cause == "" && (s.yield.cause == heldTooLong || reached(now, s.holdEnds())) {
		reason, s.early = verdict{cause: heldTooLong}, 0
	}
	switch {
	case reason.cause == "":
		s.yield = yield{}
	case s.yield.cause == "":
		s.yield = yield{verdict: reason, began: now, slots: max(1, s.holders)}
	default:
		s.yield.verdict = reason
	}
}

// passedOver ends a yield in which nobody took the machine.
func (s *state) passedOver(now time.Time) {
	y := s.yield
	s.yield = yield{}
	if y.cause == heldTooLong {
		return
	}
	if s.rest.verdict != y.verdict {
		s.rest = rest{verdict: y.verdict}
	}
	s.rest.times++
	lost := max(now.Sub(y.began)-y.busy/time.Duration(y.slots), now.Sub(later(s.offSince, y.began)))
	s.rest.began, s.rest.until = now, now.Add(min(lost*restFactor*time.Duration(s.rest.times), defaultMaxHold))
}

func reached(now, t time.Time) bool { return !t.IsZero() && !now.Before(t) }
