package protect

import (
	"cmp"
	"time"
)

const (
	// crashLoopWindow is how long the new machines must run without a crash before
	// old machines yield to them again.
	crashLoopWindow = 10 * time.Minute
	// afterWarmUp is how long a refresh gets to notice that a new instance is warm.
	afterWarmUp = 30 * time.Second
)

// rollout is what the surveys of one deployment have shown about its new machines.
type rollout struct {
	deployment string
	failed     bool      // ECS says so
	peak       int       // the most new machines seen running at once
	crashed    time.Time // when most of them were last seen to have gone

	newSince  time.Time // when a new machine was first seen running
	freeSince time.Time // since when every survey has shown an unprotected old machine
	newWorked bool      // a new machine has been seen with work
	oldLeft   bool      // an old machine has been stopped
}

// observe takes in a survey, given the number of peers at the last one. It reports
// whether this is the first to show a new machine running, or one with work.
func (r *rollout) observe(now time.Time, f fleet, lastPeers int) (firstSign bool) {
	// A refresh stops counting an instance as old a moment before it leaves service, so it can pass for a new one.
	departed := max(0, lastPeers-f.old)
	if f.deployment != r.deployment {
		*r = rollout{deployment: f.deployment}
	} else if departed > 0 {
		r.oldLeft = true
	}

	// The tasks of a crash loop count as running for a moment each. ECS's own
	// count of failed tasks does not show it, since it stops at the first that starts.
	r.failed, r.peak = f.failed, min(max(r.peak, f.current-departed), f.desired)
	if 2*f.current < r.peak {
		r.peak = f.current
		if max(f.old, lastPeers) <= f.desired { // or else a scale-in took them, being the only ones unprotected
			r.crashed = now
		}
	}

	firstSign = f.current > 0 && r.newSince.IsZero() || f.newIsBusy && !r.newWorked
	r.newWorked = r.newWorked || f.newIsBusy
	if f.current > 0 {
		r.newSince = cmp.Or(r.newSince, now)
	}
	if r.freeSince = cmp.Or(r.freeSince, now); !f.oldIsFree {
		r.freeSince = time.Time{}
	}
	return firstSign
}

// works is false for a rollout that has failed, or has crashed lately.
func (r *rollout) works(now time.Time) bool {
	return !r.failed && now.Sub(r.crashed) >= crashLoopWindow
}

// inDoubt reports whether this old machine has yet to learn if the rollout can replace it.
func (r *rollout) inDoubt(f fleet) bool { return f.superseded && !r.newWorked && !r.oldLeft }

// stalled is how a crash loop shows in a group, whose instances stay in service
// while their program crashes: the new ones are warm and have taken no work, and
// the refresh has left an unprotected old one running.
func (r *rollout) stalled(now time.Time, f fleet) bool {
	return r.inDoubt(f) && !r.newSince.IsZero() && !r.freeSince.IsZero() &&
		now.Sub(r.newSince) >= cmp.Or(f.warmUp, usualWarmUp)+afterWarmUp && now.Sub(r.freeSince) >= schedulerTime
}
