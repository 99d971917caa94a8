package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/testground/emulator/ledger"
	"github.com/holdfast/holdfast/internal/testground/emulator/sqsemu"
)

// Result is what became of a scenario. Times of day count from its start.
type Result struct {
	Scenario Scenario
	ledger.Tally
	// Exhausted counts the dead-lettered jobs that were cut short, and wasted no
	// receive but the one that a machine's stop may cost.
	Exhausted int
	Stuck     int   // messages still in the queue at the end
	Left      int   // machines still there at the end
	Crash     error // the first failure of a Holdfast program that had not been told to stop

	// Paid is the machines' time from launch to stop. Useful is the finished jobs' time ÷ concurrency.
	Paid, Useful time.Duration
	// Waits has, for each finished job, the time from its arrival to the start of the run that finished it.
	Waits []time.Duration
	// WaitsOutside has the waits of the jobs that were sent while no deployment was under way.
	WaitsOutside []time.Duration
	// ToZero is the longest that any machine outlasted the queue's last job.
	ToZero time.Duration
	// Calls counts those that leave a machine, by action.
	Calls map[string]int

	Deployments []Deployment
	Kills       []Kill
	Timeline    []Sample
}

// Deployment is one replacement of the fleet.
type Deployment struct {
	Start, End time.Duration
	Failed     bool // it was given up, or never ended
}

// Kill is a run that was cut short.
type Kill struct {
	At time.Duration
	// Spot says that the machine had been reclaimed. Then Back is the time from its
	// warning until another could receive the job, and Late says that it was gone by then.
	Spot, Late bool
	Back       time.Duration
}

// Sample is the state of the queue and the fleet at one moment.
type Sample struct {
	At                          time.Duration
	Backlog, Workers, Protected int
}

func (d *day) result() Result {
	machines, fates, runs := d.fleet.machines(), d.queue.Fates(), d.ledger.Runs()
	r := Result{
		Scenario: d.scenario, Tally: d.ledger.Tally(d.queue),
		Stuck: d.queue.Depth().Unsettled(), Left: d.census().Workers, Crash: d.crash(),
		Paid: paid(machines), ToZero: longestToZero(fates, machines, time.Now()), Calls: map[string]int{},
		Deployments: d.deployments, Timeline: d.timeline,
	}
	for action, n := range d.Calls() {
		if !isLocal(action) {
			r.Calls[action] = n
		}
	}
	finished, cut := map[string]bool{}, map[string]int{}
	for _, run := range runs {
		switch {
		case run.Finished && !finished[run.Job]:
			finished[run.Job] = true
			r.Useful += run.Length / time.Duration(d.cfg.Concurrency)
			sent := d.queue.Fate(run.Job).SentAt
			r.Waits = append(r.Waits, run.Start.Sub(sent))
			if !d.deployingAt(sent.Sub(d.began)) {
				r.WaitsOutside = append(r.WaitsOutside, run.Start.Sub(sent))
			}
		case !run.Finished && !run.End.IsZero():
			r.Kills = append(r.Kills, d.kill(run))
			cut[run.Job]++
		}
	}
	for _, f := range fates {
		if f.State == sqsemu.DeadLettered && cut[f.ID] > 0 && cut[f.ID]+lostToStops(f, runs, machines) >= maxReceives {
			r.Exhausted++
		}
	}
	return r
}

func (d *day) deployingAt(at time.Duration) bool {
	return slices.ContainsFunc(d.deployments, func(d Deployment) bool { return d.Start <= at && at < d.End })
}

// lostToStops counts the receives that started no run because they came as their
// machine stopped. SQS may answer a poll that a stopped machine left behind.
func lostToStops(f sqsemu.Fate, runs []ledger.Run, machines []machine) (n int) {
	for _, receive := range f.Receives {
		ran := slices.ContainsFunc(runs, func(r ledger.Run) bool {
			return r.Job == f.ID && r.Machine == receive.Caller && !r.Start.Before(receive.At)
		})
		stopping := slices.ContainsFunc(machines, func(m machine) bool {
			return m.id == receive.Caller && m.stopped.Sub(receive.At).Abs() <= stopTimeout
		})
		if stopping && !ran {
			n++
		}
	}
	return n
}

func paid(machines []machine) (total time.Duration) {
	for _, m := range machines {
		total += cmp.Or(m.stopped, time.Now()).Sub(m.launched)
	}
	return total
}

func (d *day) kill(run ledger.Run) Kill {
	k := Kill{At: run.End.Sub(d.began)}
	warned, ok := d.notices[run.Machine]
	if !ok || run.End.Before(warned) {
		return k
	}
	// A return does not count if a poll that the same machine left behind takes the message again.
	from := run.End
	for _, receive := range d.queue.Fate(run.Job).Receives {
		if receive.Caller == run.Machine && !receive.At.Before(from) {
			from = receive.At.Add(time.Nanosecond)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	back := time.Now()
	if i := slices.IndexFunc(d.returned[run.Job], func(t time.Time) bool { return !t.Before(from) }); i >= 0 {
		back = d.returned[run.Job][i]
	}
	k.Spot, k.Back = true, back.Sub(warned)
	k.Late = k.Back >= d.fleet.notice()
	return k
}

// longestToZero looks at every spell in which the queue was empty, and not only
// the last. Both lists are in the order that their members began.
func longestToZero(fates []sqsemu.Fate, machines []machine, end time.Time) (longest time.Duration) {
	var emptied, stopped time.Time
	for i, f := range fates {
		emptied = later(emptied, cmp.Or(f.SettledAt, end))
		refilled := end
		if i+1 < len(fates) {
			refilled = fates[i+1].SentAt
		}
		for ; len(machines) > 0 && machines[0].launched.Before(refilled); machines = machines[1:] {
			stopped = later(stopped, cmp.Or(machines[0].stopped, end))
		}
		if refilled.After(emptied) {
			longest = max(longest, min(stopped.Sub(emptied), refilled.Sub(emptied)))
		}
	}
	return longest
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Cost is the paid time ÷ the useful time.
func (r Result) Cost() float64 { return float64(r.Paid) / float64(r.Useful) }

// LongestDeployment returns the longest, and whether any failed.
func (r Result) LongestDeployment() (longest time.Duration, failed bool) {
	for _, d := range r.Deployments {
		longest, failed = max(longest, d.End-d.Start), failed || d.Failed
	}
	return longest, failed
}
