package scaling

import (
	"slices"
	"time"
)

// A rival is suspected after so many changes against the scaler in so long. One
// or two are a person or a release, and a rival on a schedule of ten minutes shows.
const (
	rivalChanges = 3
	rivalWindow  = 30 * time.Minute
)

// changes follows a fleet's desired count, whoever sets it.
type changes struct {
	known   bool
	desired int         // as last seen or set
	shrunk  time.Time   // when it last fell
	against []time.Time // when something else recently moved it away from what the scaler wanted
}

// set records that the desired count is now n.
func (c *changes) set(now time.Time, n int) {
	if n < c.desired {
		c.shrunk = now
	}
	c.known, c.desired = true, n
}

// see records a reading, and reports whether it shows a rival at work. A change toward
// wanted is no sign of one: overlapping steps make those, and so do bounds that move.
func (c *changes) see(now time.Time, desired, wanted int) (rival bool) {
	against := c.known && (desired < c.desired && c.desired <= wanted || desired > c.desired && c.desired >= wanted)
	c.set(now, desired)
	if !against {
		return false
	}
	c.against = append(slices.DeleteFunc(c.against, func(at time.Time) bool { return now.Sub(at) > rivalWindow }), now)
	return len(c.against) >= rivalChanges
}
