package scalingemu

import (
	"math"
	"slices"
	"time"
)

// fleet is what target tracking needs of a service or a group.
type fleet interface {
	Desired() int
	SetDesired(n int)
	Running() int
}

// tracking applies the target-tracking policies of one fleet.
type tracking struct {
	fleet    fleet
	trackers map[string]*tracker // by the policy's name
	growth   []growth            // the scale-outs that are still settling, oldest first
	shrinkAt time.Time           // when the scale-in cooldown ends
}

func newTracking(f fleet) tracking { return tracking{fleet: f, trackers: map[string]*tracker{}} }

type growth struct {
	from  int
	until time.Time
}

// limits is what a fleet allows at one moment.
type limits struct {
	min, max int
	out, in  bool
}

// track evaluates the alarms and acts on them. Any policy can scale out, all
// must agree to scale in, and the largest capacity wins.
func (s *Service) track(t *tracking, allowed limits) {
	now := time.Now()
	desired, running := t.fleet.Desired(), t.fleet.Running()
	base := running
	if t.settling() { // what a scale-out added is not multiplied again
		base = min(base, t.growth[0].from)
	}

	var grower, shrinker *tracker
	grown, shrunk, agreed := 0, 0, true
	for _, p := range t.trackers {
		s.evaluate(p)
		if p.high.State == InAlarm {
			agreed = false
			n := p.capacity(max(base, 1), p.high)
			if base == 0 && s.opts.StepFromZero {
				n = 1
			}
			if n > grown {
				grower, grown = p, n
			}
		}
		if p.disableScaleIn {
			continue
		}
		if p.low.State != InAlarm {
			agreed = false
		} else if n := p.capacity(running, p.low); n >= shrunk {
			shrinker, shrunk = p, n
		}
	}

	grown, shrunk = min(grown, allowed.max), max(shrunk, allowed.min)
	if s.opts.GradualScaleIn {
		shrunk = max(shrunk, desired*9/10)
	}
	switch {
	case allowed.out && grown > desired:
		t.growth, t.shrinkAt = append(t.growth, growth{running, now.Add(grower.settling)}), now
		t.fleet.SetDesired(grown)
	case allowed.in && agreed && shrinker != nil && shrunk < desired && !now.Before(t.shrinkAt):
		t.shrinkAt = now.Add(shrinker.inCooldown)
		t.fleet.SetDesired(shrunk)
	}
}

// settling reports whether a scale-out is still in its cooldown or warm-up.
func (t *tracking) settling() bool {
	t.growth = slices.DeleteFunc(t.growth, func(g growth) bool { return !time.Now().Before(g.until) })
	return len(t.growth) > 0
}

// capacity is the size at which the alarm's newest value would meet the target.
func (t *tracker) capacity(from int, a Alarm) int {
	const roundingError = 1e-9
	return int(math.Ceil(float64(from)*a.newest()/t.target - roundingError))
}
