package scaling

import (
	"math"

	"github.com/holdfast/holdfast/internal/queueinfo"
)

// waiting is how many waiting messages one worker starts within the wait.
func (q queueSettings) waiting() float64 {
	return hundredths(float64(q.slots) * float64(q.wait) / float64(q.job))
}

// target is the work that one worker is good for: those messages, and the jobs that it is running.
func (q queueSettings) target() float64 { return hundredths(q.waiting() + float64(q.slots)) }

// fill is how many workers so many jobs keep busy.
func (q queueSettings) fill(jobs float64) float64 { return jobs / float64(q.slots) }

// workers is how many the queue calls for, before rounding.
func (q queueSettings) workers(visible int, inFlight float64) float64 {
	n := (float64(visible) + inFlight) / q.target()
	switch {
	case q.groups > 0:
		return min(n, q.fill(float64(q.groups)))
	case q.FIFO():
		// SQS does not say how many groups are waiting. Each one being served has
		// a message in flight, so more workers help only while those keep rising.
		return min(n, q.fill(2*inFlight)+1)
	}
	return n
}

// wanted is the number of workers that the queues call for. depths is in the order of s.queues.
//
// It never calls for busy workers to go. They are why the backlog is low, and are
// protected in any case. Messages that await a retry are in flight too, so that
// count alone never adds workers.
func (s settings) wanted(depths []queueinfo.Depth, desired int, d deployment) int {
	busy := roundUp(float64(queueinfo.Total(depths).InFlight) / float64(s.Concurrency))
	return max(s.needed(depths, 1), min(desired, busy), s.neededBesideLongJobs(depths), s.neededBesideDraining(depths, d))
}

// needed adds up the queues' work and rounds once. It counts the given share of the messages in flight.
func (s settings) needed(depths []queueinfo.Depth, share float64) int {
	var n float64
	for i, q := range s.queues {
		n += q.workers(depths[i].Visible, share*float64(depths[i].InFlight))
	}
	return roundUp(n)
}

// neededBesideLongJobs gives a queue's waiting messages room beside the other queues'
// jobs that outlast their wait. The sum alone could leave every slot to those. None
// is counted on to end in time: the jobs of a burst start together, and end together.
func (s settings) neededBesideLongJobs(depths []queueinfo.Depth) (most int) {
	for i, q := range s.queues {
		if depths[i].Visible == 0 {
			continue
		}
		n := q.workers(depths[i].Visible, float64(depths[i].InFlight))
		for j, other := range s.queues {
			if j != i && other.job > q.wait {
				n += q.fill(float64(depths[j].InFlight))
			}
		}
		most = max(most, roundUp(n))
	}
	return most
}

// neededBesideDraining counts draining workers apart, and sizes the rest for the
// waiting messages. A draining worker takes no new job, and yet no other takes
// its place until its last job has ended, unless the desired count leaves room.
//
// AWS does not show which old workers are draining. But while messages wait, only
// those have free slots, and each of them has a job left.
func (s settings) neededBesideDraining(depths []queueinfo.Depth, d deployment) int {
	inFlight := queueinfo.Total(depths).InFlight
	draining := min(d.old, d.busy*s.Concurrency-inFlight, inFlight)
	if draining <= 0 {
		return 0
	}
	elsewhere := min((d.busy-draining)*s.Concurrency, inFlight-draining)
	return draining + s.needed(depths, float64(elsewhere)/float64(inFlight))
}

// roundUp ignores the error of floating point, by which 11 ÷ 1.1 is just over 10.
func roundUp(workers float64) int { return int(math.Ceil(workers * (1 - 1e-12))) }

// hundredths rounds to the precision at which a figure is worth reading.
func hundredths(x float64) float64 { return math.Round(x*100) / 100 }
