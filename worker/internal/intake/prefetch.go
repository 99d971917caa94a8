package intake

import (
	"time"

	"github.com/holdfast/holdfast/worker/internal/queue"
	"github.com/holdfast/holdfast/worker/internal/settle"
)

const (
	// prefetchRoundTrips covers a message's time outside its handler: one round trip to
	// receive it, one to delete it, and one spent filling those two batches.
	prefetchRoundTrips = 3
	// However quick the jobs, at most this many messages for each slot, and bytes of
	// bodies in all, are prefetched. More would gain nothing before the CPU runs out.
	maxPrefetchPerSlot, maxPrefetchBytes = 4, 16 << 20
	// longJob is the mean job time from which prefetching would gain a few
	// percent at best, and keep work from idle workers.
	longJob = time.Second
)

// prefetch decides how many messages to hold beyond the slots. It does no I/O and reads no clock.
type prefetch struct {
	jobTime  time.Duration // the mean of the successes; zero until there is one
	bodySize int           // the mean in the last reply

	// successes is how many first deliveries have succeeded since the backlog began, or since
	// the last failure or redelivery. No more than that are prefetched. Quick failures say
	// nothing of how long the jobs take, and a redelivered message may have no receive to spare.
	successes int
}

// size is as many messages as so many slots finish in prefetchRoundTrips.
func (p *prefetch) size(slots int, roundTrip time.Duration) int {
	if p.jobTime >= longJob {
		return 0
	}
	finishing := float64(slots) * float64(prefetchRoundTrips*min(max(roundTrip, queue.MinRoundTrip), queue.MaxRoundTrip)) / float64(max(p.jobTime, time.Microsecond))
	most := max(maxPrefetchPerSlot*slots, 2*queue.MaxBatch) // a lone slot may fill a batch while it deletes another
	return int(min(finishing, float64(min(p.successes, most, maxPrefetchBytes/max(1, p.bodySize)))))
}

// jobsAreShort reports whether jobs are known to take under longJob.
func (p *prefetch) jobsAreShort() bool { return p.jobTime > 0 && p.jobTime < longJob }

// received notes a reply, and whether the queue still has a backlog.
func (p *prefetch) received(messages []*settle.Message, backlog bool) {
	if !backlog {
		p.end() // the next backlog may be of another kind of job
	}
	bytes := 0
	for _, m := range messages {
		bytes += len(m.Body)
		if m.ReceiveCount() > 1 {
			p.end()
		}
	}
	if len(messages) > 0 {
		p.bodySize = bytes / len(messages)
	}
}

// succeeded notes a job that succeeded after took.
func (p *prefetch) succeeded(took time.Duration, redelivered bool) {
	if !redelivered {
		p.successes++
	}
	took = min(max(took, time.Microsecond), 2*longJob) // so that one long job is forgotten in time
	if p.jobTime == 0 {
		p.jobTime = took
	}
	p.jobTime += (took - p.jobTime) / queue.Smoothing
}

// end stops prefetching until successes have earned it again.
func (p *prefetch) end() { p.successes = 0 }
