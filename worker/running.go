package worker

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"
)

// runningJobs has the handler calls that are under way, and numbers them in the order in which they start.
type runningJobs struct {
	mu      sync.Mutex
	started uint64
	calls   map[*call]struct{}
}

func (r *runningJobs) add(c *call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.started++
	c.number = r.started
	r.calls[c] = struct{}{}
}

func (r *runningJobs) remove(c *call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.calls, c)
}

func (r *runningJobs) nextNumber() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.started + 1
}

// around returns the nearest numbers of running jobs on each side of a finished one.
func (r *runningJobs) around(job uint64) (before, after uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	after = math.MaxUint64
	for c := range r.calls {
		if c.number < job {
			before = max(before, c.number)
		} else {
			after = min(after, c.number)
		}
	}
	return before, after
}

func (r *runningJobs) messageIDs() (ids []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.calls {
		for _, d := range c.deliveries {
			ids = append(ids, d.id)
		}
	}
	return ids
}

func (r *runningJobs) status() (jobs []JobStatus) {
	r.mu.Lock()
	calls := slices.Collect(maps.Keys(r.calls))
	r.mu.Unlock()
	slices.SortFunc(calls, func(a, b *call) int { return cmp.Compare(a.number, b.number) })
	for _, c := range calls {
		for _, d := range c.deliveries {
			jobs = append(jobs, JobStatus{MessageID: d.id, ReceiveCount: d.count, Started: c.began, Progressed: c.progress.last()})
		}
	}
	return jobs
}
