package scaling

import "math"

// depth is one reading of the queue.
type depth struct{ visible, inFlight int }

// waiting is how many waiting messages one worker starts within Wait.
func (s settings) waiting() float64 {
	return hundredths(float64(s.Concurrency) * float64(s.Wait) / float64(s.Job))
}

// target is the work that one worker is good for: those messages, and the jobs that it is running.
func (s settings) target() float64 { return hundredths(s.waiting() + float64(s.Concurrency)) }

// needed is the number of workers that the queue calls for.
func (s settings) needed(d depth) int {
	// Whole hundredths divide exactly, where 11 ÷ 1.1 would round up to 11.
	n := int(math.Ceil(100 * float64(d.visible+d.inFlight) / math.Round(100*s.target())))
	switch {
	case s.Groups > 0:
		return min(n, s.workersFor(s.Groups))
	case s.queue.FIFO():
		// SQS does not say how many groups are waiting. Each one being served has
		// a message in flight, so more workers help only while those keep rising.
		return min(n, s.workersFor(2*d.inFlight)+1)
	}
	return n
}

// wanted is needed, except that it never calls for busy workers to go. They are
// why the backlog is low, and are protected in any case. Messages that await a
// retry are in flight too, so that count alone never adds workers.
func (s settings) wanted(d depth, desired int) int {
	return max(s.needed(d), min(desired, s.workersFor(d.inFlight)))
}

// workersFor is the fewest workers that can run so many jobs at once.
func (s settings) workersFor(jobs int) int { return (jobs + s.Concurrency - 1) / s.Concurrency }

// hundredths rounds to the precision at which a figure is worth reading.
func hundredths(x float64) float64 { return math.Round(x*100) / 100 }
