package fleettest

import (
	"maps"
	"slices"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
)

// Report says what became of the jobs. Each list holds message bodies, sorted, with one
// entry for each job. A job may be in several. Later releases may add fields.
type Report struct {
	// Finished has the jobs whose handler succeeded, or discarded the message, as a tracker does
	// with a duplicate and with a job that was cancelled.
	Finished []string
	// Killed has the jobs that were cut short during [Fleet.Work], at least once.
	Killed []string
	// RanTwice has the jobs that began again from their start, or from a checkpoint
	// that they had resumed from before. A job that moves and carries on is not here.
	RanTwice []string
	// DeadLettered has the jobs in a dead-letter queue. One that keeps failing gets there after [worker.Config.RetryFor].
	DeadLettered []string
}

func (f *Fleet) report() (r Report) {
	f.mu.Lock()
	defer f.mu.Unlock()
	type start struct{ job, checkpoint string }
	var (
		first         = map[start]delivery{}
		killed, twice = map[string]string{}, map[string]string{} // each job's body
		finished      = map[string]int{}                         // jobs, by body
	)
	for _, s := range f.steps {
		if d, ok := first[start{s.job, s.checkpoint}]; !ok {
			first[start{s.job, s.checkpoint}] = s.delivery
		} else if d != s.delivery {
			twice[s.job] = s.body
		}
		if !s.cutAt.IsZero() {
			killed[s.job] = s.body
		}
		if s.lost() {
			finished[s.body]--
		}
	}
	for _, q := range f.queues {
		r.DeadLettered = append(r.DeadLettered, q.count(finished)...)
	}
	for body, n := range finished {
		r.Finished = append(r.Finished, slices.Repeat([]string{body}, max(0, n))...)
	}
	r.Killed, r.RanTwice = slices.Sorted(maps.Values(killed)), slices.Sorted(maps.Values(twice))
	slices.Sort(r.Finished)
	slices.Sort(r.DeadLettered)
	return r
}

// count adds the queue's finished jobs to finished, and returns its dead-lettered ones. A worker
// also deletes a message after it has sent a copy, to either queue, so each copy cancels a delete.
func (q queue) count(finished map[string]int) (deadLettered []string) {
	seen := map[string]bool{}
	for _, fate := range q.main.Fates() {
		if fate.State == sqsemu.Deleted {
			finished[fate.Body]++
		}
		// The attribute alone does not prove a copy, since handlers forward attributes.
		if _, marked := fate.Attributes[attribute.Copy]; marked && seen[fate.Body] {
			finished[fate.Body]--
		}
		seen[fate.Body] = true
	}
	for _, fate := range q.dead.Fates() {
		deadLettered = append(deadLettered, fate.Body)
		if q.main.Fate(fate.ID).ID == "" { // sent by a worker, and not moved by SQS
			finished[fate.Body]--
		}
	}
	return deadLettered
}

// lost reports whether a stop cut the step short, and its message was then deleted with no copy.
func (s *step) lost() bool {
	if !s.cutByStop() {
		return false
	}
	fate := s.queue.main.Fate(s.messageID)
	return fate.State == sqsemu.Deleted && len(fate.Receives) == s.receive &&
		!slices.ContainsFunc(append(s.queue.main.Fates(), s.queue.dead.Fates()...), func(other sqsemu.Fate) bool {
			return other.SentBy == s.process.ID && other.Body == fate.Body && !other.SentAt.Before(s.cutAt)
		})
}
