package scaling

import (
	"cmp"
	"slices"
	"time"
)

const (
	// emptyDelay is the least time for which a queue must read empty before its
	// last worker goes. SQS's counts can take this long to settle, and a mistake
	// here costs the next message a whole start-up.
	emptyDelay = time.Minute

	// parkedDelay takes emptyDelay's place while messages are delayed. A worker parks a
	// failing job for up to 4 minutes, and the fleet would else stop and start for each
	// retry. It is a limit, so that a job deferred for days does not keep a machine.
	parkedDelay = 5 * time.Minute

	// scaleInGap is the least time between scale-ins while messages are in flight.
	// SQS goes on filling the poll that a stopped worker dropped, for up to 20 s, and
	// what that takes is hidden for a worker's default lease of a minute. With stops
	// any closer, one message could lose a receive to each, and be dead-lettered unrun.
	scaleInGap = 90 * time.Second

	// maxGap is the longest pause over which earlier readings still say something
	// about the time between: two runs of a once-a-minute schedule, and some slack.
	maxGap = 150 * time.Second
)

// reading is the number of workers wanted at one moment.
type reading struct {
	at      time.Time
	wanted  int
	delayed bool          // a queue had delayed messages
	asleep  bool          // the fleet was at zero, and no worker was wanted
	slept   time.Duration // how long messages were delayed at the end of the fleet's latest sleep
}

// sleptAfter is r's slept, given the reading before it.
func (r reading) sleptAfter(last reading) time.Duration {
	switch {
	case !r.asleep:
		return last.slept
	case last.asleep && r.delayed:
		return last.slept + r.at.Sub(last.at)
	}
	return 0
}

// history is an unbroken run of readings, oldest first.
type history []reading

// record adds a reading to h, and forgets those that no decision can need.
func (s settings) record(h history, r reading) history {
	if len(h) > 0 && r.at.Sub(h[len(h)-1].at) > s.Interval+maxGap {
		h = nil
	}
	if len(h) > 0 {
		r.slept = r.sleptAfter(h[len(h)-1])
	}
	h = append(h, r)
	return h[max(0, h.reaching(max(s.ScaleInDelay, parkedDelay))):]
}

// reaching returns the index of the newest reading that is at least span older than the last, or -1.
func (h history) reaching(span time.Duration) int {
	for i, r := range slices.Backward(h) {
		if h[len(h)-1].at.Sub(r.at) >= span {
			return i
		}
	}
	return -1
}

// peak is the most workers wanted over the last span. If the readings do not go
// back that far, it is as many as there are.
func (h history) peak(span time.Duration, desired int) int {
	from := h.reaching(span)
	if from < 0 {
		return desired
	}
	return slices.MaxFunc(h[from:], func(a, b reading) int { return a.wanted - b.wanted }).wanted
}

// delayFor is how long the readings must agree before the fleet shrinks to n.
func (s settings) delayFor(n int) time.Duration {
	if n == 0 {
		return max(s.ScaleInDelay, emptyDelay)
	}
	return s.ScaleInDelay
}

// lastWorkerDelay is how long no reading may have wanted a worker before the last one
// goes. A parked message can be missing from every count as it changes state, so one
// recent reading with a delayed message is enough for the longer delay. But if the fleet
// last slept for longer than that, its job is deferred, and the wait would save no start.
func (s settings) lastWorkerDelay(h history) time.Duration {
	delayed := slices.ContainsFunc(h[max(0, h.reaching(emptyDelay)):], func(r reading) bool { return r.delayed })
	if delayed && h[len(h)-1].slept < parkedDelay {
		return max(s.ScaleInDelay, parkedDelay)
	}
	return s.delayFor(0)
}

// decide returns the desired count after the last reading in h. It rises at
// once, and falls to the most that any recent reading wanted, unless it must hold.
func (s settings) decide(h history, c capacity, hold bool) int {
	kept := min(c.desired, h.peak(s.ScaleInDelay, c.desired))
	if hold {
		kept = c.desired
	} else if kept == 0 {
		kept = min(1, c.desired, h.peak(s.lastWorkerDelay(h), c.desired))
	}
	return s.bound(max(kept, h[len(h)-1].wanted), c)
}

// bound applies the fleet's bounds last, so that a schedule which moves them always has its way.
func (s settings) bound(n int, c capacity) int {
	n = min(max(n, s.Min), cmp.Or(s.Max, maxCount))
	if c.bounded {
		n = min(max(n, c.min), c.max)
	}
	return n
}
