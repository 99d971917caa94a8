package protect

import (
	"cmp"
	"slices"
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

	// minLongJob is how long a job must run to count as long on a machine of short
	// jobs. With the minute that follows a drain, it keeps their waits under 10 minutes.
	minLongJob = 5 * time.Minute
	// maxHoldRetry lets the backlog clear after a yield that a long job made futile.
	maxHoldRetry = 30 * time.Minute
)

// holders records when each current holder began, and how long recent ones took.
type holders struct {
	began  []time.Time       // oldest first
	recent [32]time.Duration // a ring
	ended  int
}

func (h *holders) count() int { return len(h.began) }

func (h *holders) add(now time.Time) { h.began = append(h.began, now) }

func (h *holders) remove(began, now time.Time) {
	i, _ := slices.BinarySearchFunc(h.began, began, time.Time.Compare)
	h.began = slices.Delete(h.began, i, i+1)
	h.recent[h.ended%len(h.recent)] = now.Sub(began)
	h.ended++
}

// oldestIsLong is when the oldest holder will count as a long job, or the zero time.
// A long job has run for twice the median, so that a drain for it would hold up many others.
func (h *holders) oldestIsLong() time.Time {
	if h.count() == 0 {
		return time.Time{}
	}
	var median time.Duration
	if n := min(h.ended, len(h.recent)); n > 0 {
		median = slices.Sorted(slices.Values(h.recent[:n]))[(n-1)/2]
	}
	return h.began[0].Add(max(minLongJob, 2*median))
}

// protectedFor is when protection will have lasted for d without a break, or the zero time.
func (s *state) protectedFor(d time.Duration) time.Time {
	if s.protectedSince.IsZero() {
		return time.Time{}
	}
	return s.protectedSince.Add(d - time.Duration(s.holdJitter*float64(d)))
}

func (s *state) maxHoldEnds() time.Time {
	if s.fleetState.unreadable {
		return s.protectedFor(cmp.Or(s.cfg.MaxHold, unreadableMaxHold))
	}
	return s.protectedFor(cmp.Or(s.cfg.MaxHold, defaultMaxHold))
}

// yieldsForMaxHold reports whether the machine should begin or continue a yield for MaxHold.
func (s *state) yieldsForMaxHold(now time.Time) bool {
	switch {
	case s.yield.cause != heldTooLong && !reached(now, s.maxHoldEnds()):
		return false
	case s.cfg.MaxHold > 0 || s.fleetState.unreadable || reached(now, s.protectedFor(finalMaxHold)):
		return true
	}
	// Surveys show nobody waiting for this machine, so the yield is not worth a long stall.
	return !now.Before(s.nextMaxHoldTry) && !reached(now, s.holders.oldestIsLong())
}

// maxHoldChanges returns the times at which yieldsForMaxHold may change its answer.
func (s *state) maxHoldChanges() []time.Time {
	times := []time.Time{s.maxHoldEnds(), s.protectedFor(finalMaxHold), s.nextMaxHoldTry}
	if s.yield.cause == heldTooLong {
		times = append(times, s.holders.oldestIsLong())
	}
	return times
}
