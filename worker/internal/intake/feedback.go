package intake

import "time"

// Result is how a call of the handler went.
type Result struct {
	Took                 time.Duration
	Succeeded, Discarded bool  // any of its messages
	Err                  error // the failure of one, or nil
	FirstFailures        int   // messages that failed at their first attempt
	Retry, Parked        bool  // a message had failed before, or was parked
}

// Finished takes in a job's result. It is called before the job's slot is freed.
func (in *Intake) Finished(r Result) {
	now := time.Now()
	in.mu.Lock()
	defer in.mu.Unlock()
	if r.Err != nil {
		in.lastFailure = now
	}
	switch {
	case r.Succeeded:
		in.prefetch.succeeded(r.Took, r.Retry)
		if opened := in.breaker.openedAt; in.breaker.succeeded(now.Add(-r.Took)) {
			in.OnBreakerClosed(now.Sub(opened), in.breaker.lastErr)
			in.Slots.Wake()
		}
	case r.Err != nil:
		counts := in.Slots.Counts()
		in.prefetch.end()
		if in.breaker.failed(r, counts.Own.Running-1, now) {
			in.OnBreakerOpened(r.Err)
		}
		if r.Parked {
			in.budget.charge(r.Took, counts.Size, now)
		}
	case !r.Discarded:
		in.prefetch.end()
	}
}

// FoundNoSlot notes that a prefetched message waited in vain: the jobs have turned slow.
func (in *Intake) FoundNoSlot() {
	in.locked(func() { in.prefetch = prefetch{jobTime: 2 * longJob} })
}

// State is what an intake is doing at one moment.
type State struct {
	Polls                             int
	LastPoll, ReadySince, LastFailure time.Time
	RecentFailure, OverBudget         bool

	BreakerOpened time.Time // zero while it is closed
	BreakerErr    error
	Paced         bool
}

// State returns it as it stands.
func (in *Intake) State() State {
	now := time.Now()
	in.mu.Lock()
	defer in.mu.Unlock()
	return State{
		Polls: len(in.open), LastPoll: in.lastPoll, ReadySince: in.readySince, LastFailure: in.lastFailure,
		RecentFailure: in.inTrouble(now), OverBudget: in.budget.spent(now),
		BreakerOpened: in.breaker.openedAt, BreakerErr: in.breaker.lastErr, Paced: in.breaker.paces(now),
	}
}
