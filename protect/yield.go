package protect

import "time"

const (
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
	size                      int  // of the fleet; 0 before the first survey
	superseded, refusalLikely bool // as in [fleet]

	unreadable bool // surveys are denied, or keep failing
	stalled    bool // the deployment's new machines do no work, and it stops no old one
	reason     reason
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

// yieldEnds is when a yielding machine has been free for long enough, or the zero time.
func (s *state) yieldEnds() time.Time {
	if s.yield.cause == "" || s.flag != off || s.holders.count() > 0 {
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
	// A stalled deployment ends only the first yield early, in case it is merely slow.
	stalled := s.fleetState.stalled && s.yield.cause == superseded && s.cooldown.reason != s.yield.reason
	if stalled || reached(now, s.yieldEnds()) {
		s.giveUpYield(now)
	}
	next := s.fleetState.reason
	if next == s.cooldown.reason && now.Before(s.cooldown.until) && !s.fleetState.progressed.After(s.cooldown.began) {
		next = reason{}
	}
	if next.cause == "" && s.yieldsForMaxHold(now) {
		next, s.holdJitter = reason{cause: heldTooLong}, 0
	} else if next.cause == "" && s.yield.cause == heldTooLong {
		s.nextMaxHoldTry = now.Add(maxHoldRetry)
	}
	switch {
	case next.cause == "":
		s.yield = yield{}
	case s.yield.cause == "":
		s.yield = yield{reason: next, began: now, slots: max(1, s.holders.count())}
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
