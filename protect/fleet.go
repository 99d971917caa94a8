package protect

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

const (
	// maxListed is one page of ECS's task list. Among more machines than that,
	// a random draw picks about the right number and needs no call.
	maxListed = 100
	// crashLoopWindow is how long a release must run without a crash before
	// old machines yield to it again.
	crashLoopWindow = 10 * time.Minute
	// minYield keeps a superseded machine yielding while replacements are starting,
	// which do not count yet. One job taken in that gap would prolong the deployment.
	minYield = 6 * time.Minute
	// redrawInterval is how long the chosen machines get before more are drawn: time for a
	// half-hour job, and well inside the hour that an instance refresh waits.
	redrawInterval = 35 * time.Minute
)

// fleet is one survey of a service or group, in machines.
type fleet struct {
	self    string // this machine's id
	desired int
	size    int // running or starting

	deployment          string // the id of the newest deployment or refresh
	old, current        int    // running machines that it replaces, and that it keeps
	superseded          bool   // this machine is among the old
	minHealthy, maxSize int    // the bounds that the deployment keeps the fleet within
	headroom            int    // replacements that it may launch only once an old machine is unprotected
	// refusalLikely means that old machines may hold all the protection that ECS allows the service.
	refusalLikely bool
	warmUp        time.Duration // before a new machine counts, if the deployment says
}

// stoppable returns how many machines of this one's deployment the scheduler would
// stop if they were unprotected, and out of how many peers.
func (f fleet) stoppable(releaseWorks bool) (n, peers int) {
	if !f.superseded {
		return max(0, f.current-f.desired), f.current
	}
	old := max(1, f.old)
	if !releaseWorks {
		return max(0, old-f.minHealthy), old
	}
	// Where the bounds allow a second fleet, and all that fits has started or waits
	// only for old machines, the rest will start as soon as those make way.
	replacements := f.current + f.headroom
	if f.maxSize-f.minHealthy >= f.desired && replacements >= min(f.desired, f.maxSize-old) {
		return old, old
	}
	return min(max(0, old+replacements-f.minHealthy), old), old
}

func (f fleet) reason() reason {
	if f.superseded {
		return reason{superseded, f.deployment}
	}
	return reason{surplus, strconv.Itoa(f.desired)}
}

// chooser decides whether this machine is one of those that should yield.
// Machines cannot talk to one another, so each applies the same rule to the
// same survey: the first by id go, or, where ids are not known, a random draw decides.
type chooser struct {
	deployment string
	peak       int       // the most new machines seen running at once
	crashed    time.Time // when most of them were last seen to have gone
	sawNew     bool      // a new machine has been seen running

	current, desired, peers int // as of the last survey

	chosen     time.Time // when this machine was last chosen as superseded, or a replacement then arrived
	progressed time.Time // when the first new machine ran, a peer was stopped, or the deployment scaled out
	waiting    time.Time // since when some machine could have been stopped, and none was

	drawn time.Time // when lot was drawn
	lot   float64   // this machine is chosen if that is below the odds
	won   bool
}

// choose returns the reason to yield that a survey gives, if any. It calls list only if the choice depends on it.
func (c *chooser) choose(now time.Time, f fleet, list func() []string) reason {
	works := c.releaseWorks(now, f)
	n, peers := f.stoppable(works)
	// A scheduler that is chasing a rising desired count cannot spare an old machine yet.
	scalingOut := f.superseded && f.desired > c.desired && f.current > c.current
	if peers < c.peers || !c.sawNew && f.current > 0 || scalingOut {
		c.progressed, c.waiting = now, now
	}
	if n == 0 || c.waiting.IsZero() {
		c.waiting = now
	}
	if f.current > c.current && now.Sub(c.chosen) < minYield {
		c.chosen = now
	}
	c.current, c.desired = f.current, f.desired
	c.peers, c.sawNew = peers, c.sawNew || f.current > 0
	if n == 0 {
		c.drawn, c.won = time.Time{}, false
	}

	switch {
	case n > 0 && (n == peers || c.isChosen(now, f.self, n, peers, list)):
		if f.superseded {
			c.chosen = now
		}
		return f.reason()
	case f.superseded && works && now.Sub(c.chosen) < minYield:
		return f.reason()
	}
	return reason{}
}

// releaseWorks watches for a crash loop, whose tasks count as running for a
// moment each. ECS's own count of failed tasks stops at the first that starts.
func (c *chooser) releaseWorks(now time.Time, f fleet) bool {
	if f.deployment != c.deployment {
		c.deployment, c.sawNew, c.peak, c.crashed = f.deployment, false, 0, time.Time{}
	}
	// A refresh stops counting an instance as old a moment before it leaves service, so it can pass for a new one.
	departed := max(0, c.peers-f.old)
	c.peak = min(max(c.peak, f.current-departed), f.desired)
	if 2*f.current < c.peak {
		c.peak = f.current
		if max(f.old, c.peers) <= f.desired { // or else a scale-in took them, being the only ones unprotected
			c.crashed = now
		}
	}
	return now.Sub(c.crashed) >= crashLoopWindow
}

// isChosen reports whether this machine is one of the n peers that should yield.
func (c *chooser) isChosen(now time.Time, self string, n, peers int, list func() []string) bool {
	share := float64(n) / float64(peers)
	var ids []string
	if peers <= maxListed {
		ids = slices.Sorted(slices.Values(list()))
	}
	if rank, listed := slices.BinarySearch(ids, self); listed {
		// Those chosen may have very long jobs, or not run a guard.
		stalled := now.Sub(c.waiting) >= redrawInterval
		return rank*peers < n*len(ids) || c.won || stalled && c.draw(now, share)
	}
	// Two standard deviations more, since too few would have to wait for the next draw.
	return c.draw(now, share+2*math.Sqrt(share*(1-share)/float64(peers)))
}

// draw draws a random number once in each redrawInterval. A win stands, since the odds fall as other winners leave.
func (c *chooser) draw(now time.Time, odds float64) bool {
	if now.Sub(c.drawn) >= redrawInterval {
		c.drawn, c.lot = now, rand.Float64()
	}
	c.won = c.won || c.lot < odds
	return c.won
}

func percentUp(n int, percent int32) int { return (n*int(percent) + 99) / 100 }
