package sim

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// trickleEvery makes one job in ten arrive outside the bursts.
	trickleEvery = 10
	// burstLength is short beside a job, so a burst is felt all at once.
	burstLength = 10 * time.Minute
)

// Each use of a seed has its own stream, so that changing one leaves the others as they were.
const (
	burstStream = iota
	jobStream
	deploymentStream
	spotStream
	badStream
)

// Workload is what happens to a fleet.
type Workload struct {
	Jobs              int
	Shortest, Longest time.Duration // job times are uniform between these
	Span              time.Duration // over which the jobs arrive
	Bursts            int           // with none, jobs arrive at a steady rate
	Deployments       int
	SpotEvery         time.Duration // the time between Spot reclaims; 0 for none

	Outage   time.Duration // for which every job fails, from the height of a burst; 0 for none
	BadShare float64       // of the jobs, which always fail
	Defer    time.Duration // after its sending, until which every job asks to be deferred

	trace *[]Job // in place of drawn jobs; a pointer keeps a Workload comparable
}

// Replaying returns w with the given jobs in place of drawn ones. There must be
// at least one, and their times may be in any order and count from any moment.
func (w Workload) Replaying(jobs []Job) Workload {
	jobs = slices.Clone(jobs)
	slices.SortFunc(jobs, func(a, b Job) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Length, b.Length)) })
	first := jobs[0]
	w.Shortest, w.Longest = first.Length, first.Length
	for i, job := range jobs {
		jobs[i].At -= first.At
		w.Shortest, w.Longest = min(w.Shortest, job.Length), max(w.Longest, job.Length)
	}
	w.Jobs, w.Span, w.Bursts, w.trace = len(jobs), jobs[len(jobs)-1].At, 0, &jobs
	return w
}

// Plan is a workload drawn for one seed. Times count from the start, and are in order.
type Plan struct {
	Jobs        []Job
	Bursts      []time.Duration
	Deployments []time.Duration
	Outage      time.Duration // its start, if there is one
}

// Job is one message.
type Job struct {
	At, Length time.Duration
	Bad        bool // it always fails
}

// Plan draws the workload. One seed always gives the same plan.
func (w Workload) Plan(seed uint64) Plan {
	var p Plan
	random := rand.New(rand.NewPCG(seed, burstStream))
	for k := range w.Bursts {
		p.Bursts = append(p.Bursts, w.inPart(random, k, w.Bursts))
	}

	p.Jobs = w.jobs(seed, p.Bursts)
	random = rand.New(rand.NewPCG(seed, badStream))
	for _, i := range random.Perm(len(p.Jobs))[:int(math.Ceil(w.BadShare*float64(len(p.Jobs))))] {
		p.Jobs[i].Bad = true
	}
	p.Outage = w.Span / 2
	if w.Bursts > 0 { // as its last job arrives, when most are running or waiting
		p.Outage = p.Bursts[w.Bursts/2] + burstLength
	}

	// Two deployments in three come at the worst time: as a burst arrives, or just after.
	random = rand.New(rand.NewPCG(seed, deploymentStream))
	for k := range w.Deployments {
		at := w.inPart(random, k, w.Deployments)
		if w.Bursts > 0 && k%3 != 1 {
			nearest := slices.MinFunc(p.Bursts, func(a, b time.Duration) int { return cmp.Compare((a - at).Abs(), (b - at).Abs()) })
			at = min(nearest+between(random, burstLength/2, 2*burstLength), w.Span)
		}
		p.Deployments = append(p.Deployments, at)
	}
	slices.Sort(p.Deployments)
	return p
}

func (w Workload) jobs(seed uint64, bursts []time.Duration) (jobs []Job) {
	if w.trace != nil {
		return slices.Clone(*w.trace)
	}
	random := rand.New(rand.NewPCG(seed, jobStream))
	for k := range w.Jobs {
		at := between(random, 0, w.Span)
		if w.Bursts > 0 && k%trickleEvery != 0 {
			at = min(bursts[random.IntN(w.Bursts)]+between(random, 0, burstLength), w.Span)
		}
		jobs = append(jobs, Job{At: at, Length: between(random, w.Shortest, w.Longest)})
	}
	slices.SortFunc(jobs, func(a, b Job) int { return cmp.Compare(a.At, b.At) })
	return jobs
}

// inPart returns a time in the middle half of the kth of n equal parts of the span.
func (w Workload) inPart(random *rand.Rand, k, n int) time.Duration {
	part := w.Span / time.Duration(n)
	return time.Duration(k)*part + between(random, part/4, part*3/4)
}

// MeanJob is the job time that the policy and the scaler are told to expect.
func (w Workload) MeanJob() time.Duration {
	if w.trace == nil {
		return (w.Shortest + w.Longest) / 2
	}
	var total float64 // a million long jobs would overflow a Duration
	for _, job := range *w.trace {
		total += float64(job.Length)
	}
	return time.Duration(total / float64(w.Jobs))
}

func between(random *rand.Rand, low, high time.Duration) time.Duration {
	return low + time.Duration(random.Int64N(int64(high-low)+1))
}
