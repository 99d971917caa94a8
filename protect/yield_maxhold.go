package protect

import (
	"cmp"
	"time"
)

const (
	// defaultMaxHold makes way for what no survey shows, such as a maximum instance
	// lifetime. It is long, because a machine with many slots idles most of them while it drains.
	defaultMaxHold = 6 * time.Hour
	// finalMaxHold is when the default stops waiting for a good moment, so that no
	// machine stays protected for good. It is the shortest maximum instance lifetime.
	finalMaxHold = 24 * time.Hour
	// unreadableMaxHold is the only reason to yield that a guard has without surveys.
	// It lets a deployment end well inside CloudFormation's three hours.
	unreadableMaxHold = time.Hour
	// maxHoldJitter spreads the first such yields of machines that started together.
	maxHoldJitter = 0.1
	// maxHoldRetry lets the backlog clear after a yield that a long job made futile.
	maxHoldRetry = 30 * time.Minute
)

// protectedFor is when protection will have lasted for d without a break, or the zero time.
func (y *yieldState) protectedFor(d time.Duration, u usage) time.Time {
	if u.protectedSince.IsZero() {
		return time.Time{}
	}
	return u.protectedSince.Add(d - time.Duration(y.holdJitter*float64(d)))
}

func (y *yieldState) maxHoldEnds(u usage) time.Time {
	if y.blind() {
		return y.protectedFor(cmp.Or(y.maxHold, unreadableMaxHold), u)
	}
	return y.protectedFor(cmp.Or(y.maxHold, defaultMaxHold), u)
}

// yieldsForMaxHold reports whether the machine should begin or continue a yield for MaxHold.
func (y *yieldState) yieldsForMaxHold(now time.Time, u usage) bool {
	switch {
	case y.current.cause != heldTooLong && !reached(now, y.maxHoldEnds(u)):
		return false
	case y.maxHold > 0 || y.blind() || reached(now, y.protectedFor(finalMaxHold, u)):
		return true
	}
	// Surveys show nobody waiting for this machine, so the yield is not worth a long stall.
	return !now.Before(y.nextMaxHoldTry) && !reached(now, u.holders.oldestIsLong())
}

// maxHoldChanges returns the times at which yieldsForMaxHold may change its answer.
func (y *yieldState) maxHoldChanges(u usage) []time.Time {
	times := []time.Time{y.maxHoldEnds(u), y.protectedFor(finalMaxHold, u), y.nextMaxHoldTry}
	if y.current.cause == heldTooLong {
		times = append(times, u.holders.oldestIsLong())
	}
	return times
}
