package protect

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// maxListed is one page of ECS's task list. Among more machines than that,
	// a random draw picks about the right number and needs no call.
	maxListed = 100
	// minYield keeps a superseded machine yielding while replacements are starting,
	// which do not count yet. One job taken in that gap would prolong the deployment.
	minYield = 6 * time.Minute
	// redrawInterval is how long the chosen machines get before more are drawn: time for a
	// half-hour job, and well inside the hour that an instance refresh waits.
	redrawInterval = 35 * time.Minute
)

// chooser decides whether this machine is one of those that should yield.
// Machines cannot talk to one another, so each applies the same rule to the
// same survey: the first in [yieldOrder] go, or, where ids are not known, a random draw decides.
type chooser struct {
	rollout rollout

	current, desired, peers int // as of the last survey

	chosen     time.Time // when this machine was last chosen as superseded, or a replacement then arrived
	progressed time.Time // when the deployment or scale-in was last seen to advance
	waiting    time.Time // since when some machine could have been stopped, and none was

	drawn  time.Time // when ticket was drawn
	ticket float64   // this machine is chosen if that is below the odds
	won    bool
}

// choose returns the reason to yield that a survey gives, if any. It calls list only if the choice depends on it.
func (c *chooser) choose(now time.Time, f fleet, list func() []string) reason {
	firstSign := c.rollout.observe(now, f, c.peers)
	works := c.rollout.works(now)
	n, peers := f.stoppable(works)
	// A scheduler that is chasing a rising desired count cannot spare an old machine yet.
	scalingOut := f.superseded && f.desired > c.desired && f.current > c.current
	// A bake counts as progress, so an old machine stays free for as long as surveys show one.
	if peers < c.peers || firstSign || scalingOut || works && f.replaced() {
		c.progressed, c.waiting = now, now
	}
	if n == 0 || c.waiting.IsZero() {
		c.waiting = now
	}
	if f.current > c.current && now.Sub(c.chosen) < minYield {
		c.chosen = now
	}
	c.current, c.desired, c.peers = f.current, f.desired, peers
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

// isChosen reports whether this machine is one of the n peers that should yield.
func (c *chooser) isChosen(now time.Time, self string, n, peers int, list func() []string) bool {
	share := float64(n) / float64(peers)
	var ids []string
	if peers <= maxListed {
		ids = list()
	}
	if rank := slices.Index(ids, self); rank >= 0 {
		// Those chosen may have very long jobs, or not run a guard.
		overdue := now.Sub(c.waiting) >= redrawInterval
		return rank*peers < n*len(ids) || c.won || overdue && c.draw(now, share)
	}
	// Two standard deviations more, since too few would have to wait for the next draw.
	return c.draw(now, share+2*math.Sqrt(share*(1-share)/float64(peers)))
}

// draw draws a random number once in each redrawInterval. A win stands, since the odds fall as other winners leave.
func (c *chooser) draw(now time.Time, odds float64) bool {
	if now.Sub(c.drawn) >= redrawInterval {
		c.drawn, c.ticket = now, rand.Float64()
	}
	c.won = c.won || c.ticket < odds
	return c.won
}

// yieldOrder sorts machines so that each is in the fullest Availability Zone once
// those before it have gone. Scale-in prefers that zone, and zone rebalancing
// stops a machine in no other. If any zone is unknown, the order is by id.
func yieldOrder(ids []string, zones map[string]string) []string {
	ids = slices.Sorted(slices.Values(ids))
	if slices.ContainsFunc(ids, func(id string) bool { return zones[id] == "" }) {
		return ids
	}
	inZone, sizeAtTurn := map[string]int{}, map[string]int{}
	for _, id := range slices.Backward(ids) {
		inZone[zones[id]]++
		sizeAtTurn[id] = inZone[zones[id]]
	}
	slices.SortFunc(ids, func(a, b string) int {
		return cmp.Or(cmp.Compare(sizeAtTurn[b], sizeAtTurn[a]), cmp.Compare(zones[a], zones[b]))
	})
	return ids
}
