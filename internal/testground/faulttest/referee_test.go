package faulttest_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// referee checks the promises, each kind in a file of its own. A queue calls it
// under the queue's lock, so it never calls a queue under mu.
type referee struct {
	t     *testing.T
	trial *trial

	mu       sync.Mutex
	seen     tally
	jobs     map[string]*job      // by name
	messages map[string]*message  // by id
	traces   map[string]*receive  // by the trace header that the link gave it
	groups   map[group][]*message // in the order sent

	dropped   []*poll         // whose callers left while SQS could still fill them
	disturbed map[string]bool // machines hit by something that overrides protection
}

func newReferee(t *testing.T, tr *trial, seen tally) *referee {
	return &referee{
		t: t, trial: tr, seen: seen,
		jobs: map[string]*job{}, messages: map[string]*message{}, traces: map[string]*receive{}, groups: map[group][]*message{},
		disturbed: map[string]bool{},
	}
}

// check fails the seed unless ok, and reports only the first breach of each promise. It needs r.mu held.
// Each detail is printed, with its job's history if it is a receive.
func (r *referee) check(ok bool, promise string, details ...any) {
	if ok {
		return
	}
	key := "seeds that broke: " + promise
	if r.seen[key] > 0 {
		return
	}
	r.seen[key]++
	var text strings.Builder
	for _, detail := range details {
		fmt.Fprintln(&text, detail)
		if about, ok := detail.(*receive); ok {
			fmt.Fprintln(&text, about.job.history())
		}
	}
	r.t.Helper()
	r.t.Errorf("%s: broken at %s: %s", promise, clock(time.Now()), &text)
}

// expect is [referee.check] for a caller that does not hold r.mu.
func (r *referee) expect(ok bool, promise string, details ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.check(ok, promise, details...)
}

func (r *referee) created(q *queue, j *job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	j.name, j.queue = fmt.Sprint("job-", len(r.jobs)+1), q
	r.jobs[j.name] = j
	r.seen["jobs"]++
}

func (r *referee) reported(by *consumer, e worker.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if died := by.machine.died.get(); !died.IsZero() && e.Time.After(died) {
		return // a killed process only winds down
	}
	r.seen["event "+string(e.Kind)]++
	m := r.messages[e.MessageID]
	if m != nil {
		m.job.events = append(m.job.events, event{e, by})
	}
	switch e.Kind {
	case worker.EventUnprotected:
		r.check(r.trial.BestEffort || slices.ContainsFunc(m.job.receives, (*receive).last), "a job starts unprotected only in the two exceptions", e)
	case worker.EventAbandoned:
		by.machine.abandoned.mark()
	case worker.EventLeaseLost:
		by.lostLeases = append(by.lostLeases, e.Time)
	case worker.EventBreakerOpened, worker.EventBreakerClosed:
		by.breakerOpen = e.Kind == worker.EventBreakerOpened
		r.check(r.trial.FailureThreshold >= 0, "a negative FailureThreshold never opens the breaker", by)
	}
}

// atRest is called when the faults are long over.
func (r *referee) atRest() {
	newest := r.newestActivity()
	r.expect(r.trial.unsettled() == 0, "once faults end, the queue empties", newest)
	r.expect(!r.trial.platform.deploying(), "once faults end, every deployment ends")
	r.expect(!r.trial.platform.flagged(), "once idle, no flag stays set", newest)
	for _, m := range r.trial.living() {
		for _, c := range m.consumers {
			health := c.Health()
			r.mu.Lock()
			r.check(health == nil || c.breakerOpen, "once faults end, a worker is healthy unless its breaker is open", c, health)
			r.mu.Unlock()
		}
	}
}

// newestActivity returns the history of the job that was last sent or run, which is the likeliest to have disturbed the rest.
func (r *referee) newestActivity() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	latest := func(m *message) (at time.Time) {
		at = m.SentAt
		for _, this := range m.receives {
			if this.run != nil && this.run.began.After(at) {
				at = this.run.began
			}
		}
		return at
	}
	return slices.MaxFunc(slices.Collect(maps.Values(r.messages)), func(a, b *message) int { return latest(a).Compare(latest(b)) }).job.history()
}

// finish makes the checks that wait for events, which workers report in their own time.
func (r *referee) finish() {
	r.checkHooks()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.messages {
		r.accountFor(m)
		for _, this := range m.receives {
			r.checkLease(this)
			r.checkSafety(this)
			r.checkHoarding(this)
			r.checkCopy(this)
		}
	}
	for _, j := range r.jobs {
		kept := slices.ContainsFunc(j.messages, func(m *message) bool { return m.succeeded != nil || m.State != sqsemu.Deleted })
		r.check(kept || j.deadLettered, "no job is lost", j.name) // accountFor has judged those that expired
	}
	if r.t.Failed() && *logs {
		r.t.Log(r.trial.logs.String())
	}
}
