package protect

import (
	"cmp"
	"time"
)

const (
	// defaultMaxHold is a backstop for reasons to go that no survey shows. It is
	// long, because a machine with many slots idles most of them while it drains.
	defaultMaxHold = 6 * time.Hour
	// unreadableMaxHold is the only reason to yield that a guard has without surveys.
	// It lets a deployment end well inside CloudFormation's three hours.
	unreadableMaxHold = time.Hour
	// maxHoldJitter spreads the first such yields of machines that started together.
	maxHoldJitter = 0.1
	// schedulerTime is a guess at how long a scheduler may take to stop a machine
	// that it wants to. AWS gives no figure.
	schedulerTime = 2 * time.Minute
	// usualWarmUp is how long a new machine may run before it counts as healthy.
	// It is Auto Scaling's default, and ECS does not say.
	usualWarmUp = 5 * time.Minute
	// cooldownFactor sets the wait after a yield in which the machine was not stopped:
	// five times the work that was lost. So five sixths of the throughput remain at worst.
	cooldownFactor = 5
)

// cause is a kind of reason to yield, in words for the log.
type cause string

const (
	superseded  cause = "a deployment or an instance refresh is replacing this machine"
	surplus     cause = "the fleet is above its desired size"
	heldTooLong cause = "protection has lasted for MaxHold"
)

// fleetState is what the surveys mean for this machine.
type fleetState struct {
	size          int  // of the fleet; 0 before the first survey
	refusalLikely bool // as in [fleet]
	unreadable    bool // surveys are denied, or keep failing
	reason        reason
	// progressed is when the deployment or scale-in was last seen to advance. While
	// it does, a free machine that has not been stopped is only waiting for its turn.
	progressed time.Time
	warmUp     time.Duration
}

// reason asks this machine to yield, unless it is the zero value.
type reason struct {
	cause   cause
	subject string // the deployment's id, or the desired size
}

// yield is under way unless it is the zero value.
type yield struct {
	reason
	began time.Time
	slots int           // holders when it began
	busy  time.Duration // the time that holders have worked since
}

// cooldown keeps a machine that was not stopped from soon yielding again for the same reason.
type cooldown struct {
	reason       reason
	times        int
	began, until time.Time
}

// maxHoldEnds is when protection will have lasted for MaxHold, or the zero time.
func (s *state) maxHoldEnds() time.Time {
	if s.protectedSince.IsZero() {
		return time.Time{}
	}
	hold := defaultMaxHold
	if s.fleetState.unreadable {
		hold = unreadableMaxHold
	}
	hold = cmp.Or(s.cfg.MaxHold, hold)
	return s.protectedSince.Add(hold - time.Duration(s.holdJitter*float64(hold)))
}

// yieldEnds is when a yielding machine has been free for long enough, or the zero time.
func (s *state) yieldEnds() time.Time {
	if s.yield.cause == "" || s.flag != off || s.holders > 0 {
		return time.Time{}
	}
	free := later(s.offSince, s.yield.began)
	switch {
	case s.yield.cause == superseded:
		return later(free, s.fleetState.progressed).Add(max(usualWarmUp, s.fleetState.warmUp) + schedulerTime)
	case s.yield.cause == surplus:
		return later(free, s.fleetState.progressed).Add(schedulerTime)
	case s.fleetState.unreadable:
		return free.Add(schedulerTime)
	}
	return free.Add(schedulerTime / 2) // surveys show nobody waiting, so this is most likely time lost
}

// updateYield begins or ends a yield, or changes its cause.
func (s *state) updateYield(now time.Time) {
	if reached(now, s.yieldEnds()) {
		s.giveUpYield(now)
	}
	next := s.fleetState.reason
	if next == s.cooldown.reason && now.Before(s.cooldown.until) && !s.fleetState.progressed.After(s.cooldown.began) {
		next = reason{}
	}
	if next.cause == "" && (s.yield.cause == heldTooLong || reached(now, s.maxHoldEnds())) {
		next, s.holdJitter = reason{cause: heldTooLong}, 0
	}
	switch {
	case next.cause == "":
		s.yield = yield{}
	case s.yield.cause == "":
		s.yield = yield{reason: next, began: now, slots: max(1, s.holders)}
	default:
		s.yield.reason = next
	}
}

// giveUpYield ends a yield in which the machine was not stopped, and starts a cooldown.
func (s *state) giveUpYield(now time.Time) {
	y := s.yield
	s.yield = yield{}
	if y.cause == heldTooLong {
		return
	}
	if s.cooldown.reason != y.reason {
		s.cooldown = cooldown{reason: y.reason}
	}
	s.cooldown.times++
	lost := max(now.Sub(y.began)-y.busy/time.Duration(y.slots), now.Sub(later(s.offSince, y.began)))
	s.cooldown.began, s.cooldown.until = now, now.Add(min(lost*cooldownFactor*time.Duration(s.cooldown.times), defaultMaxHold))
}

func reached(now, t time.Time) bool { return !t.IsZero() && !now.Before(t) }
