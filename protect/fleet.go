package protect

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

const (
	// maxCohort is one page of ECS's task list. Among more machines than that,
	// lots pick about the right number and cost nothing.
	maxCohort = 100
	// distrust is how long a release must go without a crash to count again.
	distrust = 10 * time.Minute
	// resolve keeps a superseded machine yielding while replacements are starting,
	// which do not count yet. One job taken in that gap would prolong the deployment.
	resolve = 6 * time.Minute
	// round is how long the chosen machines get before more are drawn: time for a
	// half-hour job, and well inside the hour that an instance refresh waits.
	round = 35 * time.Minute
)

// fleet is one survey of a service or group, in machines.
type fleet struct {
	self    string // this machine's id
	desired int
	size    int // running or starting

	rollout        string // the id of the newest deployment or refresh
	old, current   int    // running machines that it replaces, and that it keeps
	superseded     bool   // this machine is among the old
	floor, ceiling int    // the bounds that the rollout keeps the fleet within
	headroom       int    // replacements that it may launch only once an old machine is unprotected
	// contested means that old machines may hold all the protection that ECS allows the service.
	contested bool
	warmUp    time.Duration // before a new machine counts, if the rollout says
}

// takeable returns how many machines of this one's cohort the scheduler would
// stop if they were unprotected, and out of how many.
func (f fleet) takeable(releaseWorks bool) (n, cohort int) {
	if !f.superseded {
		return max(0, f.current-f.desired), f.current
	}
	old := max(1, f.old)
	if !releaseWorks {
		return max(0, old-f.floor), old
	}
	// Where the bounds allow a second fleet, and all that fits has started or waits
	// only for old machines, the rest will start as soon as those make way.
	replacements := f.current + f.headroom
	if f.ceiling-f.floor >= f.desired && replacements >= min(f.desired, f.ceiling-old) {
		return old, old
	}
	return min(max(0, old+replacements-f.floor), old), old
}

func (f fleet) verdict() verdict {
	if f.superseded {
		return verdict{superseded, f.rollout}
	}
	return verdict{surplus, strconv.Itoa(f.desired)}
}

// chooser decides whether this machine is one of those that should yield.
// Machines cannot talk to one another, so each applies the same rule to the
// same survey: the first by id go, or, where ids are not known, those drawn by lot.
type chooser struct {
	rollout string
	peak    int       // the most machines of the rollout seen running at once
	crashed time.Time // when most of them were last seen to have gone

	chosen           time.Time // when this machine was last chosen as superseded, or a replacement then arrived
	current, desired int       // as of the last survey

	cohort     int
	released   bool      // a machine of the rollout has been seen running
	progressed time.Time // when that was, or when the cohort last shrank or the rollout scaled out
	waiting    time.Time // since when some machine could have been taken, and none was
	drawn      time.Time
	lot        float64
	won        bool
}

// choose returns the verdict of a survey. It calls list only if the choice depends on it.
func (c *chooser) choose(now time.Time, f fleet, list func() []string) verdict {
	works := c.releaseWorks(now, f)
	n, cohort := f.takeable(works)
	// A scheduler that is chasing a rising desired count cannot spare an old machine yet.
	scalingOut := f.superseded && f.desired > c.desired && f.current > c.current
	if cohort < c.cohort || !c.released && f.current > 0 || scalingOut {
		c.progressed, c.waiting = now, now
	}
	if n == 0 || c.waiting.IsZero() {
		c.waiting = now
	}
	if f.current > c.current && now.Sub(c.chosen) < resolve {
		c.chosen = now
	}
	c.current, c.desired = f.current, f.desired
	c.cohort, c.released = cohort, c.released || f.current > 0
	if n == 0 {
		c.drawn, c.won = time.Time{}, false
	}

	switch {
	case n > 0 && (n == cohort || c.among(now, f.self, n, cohort, list)):
		if f.superseded {
			c.chosen = now
		}
		return f.verdict()
	case f.superseded && works && now.Sub(c.chosen) < resolve:
		return f.verdict()
	}
	return verdict{}
}

// releaseWorks watches for a crash loop, whose tasks count as running for a
// moment each. ECS's own count of failed tasks stops at the first that starts.
func (c *chooser) releaseWorks(now time.Time, f fleet) bool {
	if f.rollout != c.rollout {
		c.rollout, c.released, c.peak, c.crashed = f.rollout, false, 0, time.Time{}
	}
	// A refresh stops counting an instance as old a moment before it leaves service, so it can pass for a new one.
	departed := max(0, c.cohort-f.old)
	c.peak = min(max(c.peak, f.current-departed), f.desired)
	if 2*f.current < c.peak {
		c.peak = f.current
		if max(f.old, c.cohort) <= f.desired { // or else a scale-in took them, being the only ones unprotected
			c.crashed = now
		}
	}
	return now.Sub(c.crashed) >= distrust
}

// among reports whether this machine is one of n to go out of cohort.
func (c *chooser) among(now time.Time, self string, n, cohort int, list func() []string) bool {
	share := float64(n) / float64(cohort)
	var ids []string
	if cohort <= maxCohort {
		ids = slices.Sorted(slices.Values(list()))
	}
	if rank, listed := slices.BinarySearch(ids, self); listed {
		// Those chosen may have very long jobs, or not run a guard.
		stalled := now.Sub(c.waiting) >= round
		return rank*cohort < n*len(ids) || c.won || stalled && c.draw(now, share)
	}
	// Two standard deviations more, since too few would cost a whole round.
	return c.draw(now, share+2*math.Sqrt(share*(1-share)/float64(cohort)))
}

// draw casts a lot in each round. A win stands, since the odds fall as other winners leave.
func (c *chooser) draw(now time.Time, odds float64) bool {
	if now.Sub(c.drawn) >= round {
		c.drawn, c.lot = now, rand.Float64()
	}
	c.won = c.won || c.lot < odds
	return c.won
}

func percentUp(n int, percent int32) int { return (n*int(percent) + 99) / 100 }
