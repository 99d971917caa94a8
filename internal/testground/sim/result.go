package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/moment"
)

// Result is what became of a scenario. Times of day count from its start.
type Result struct {
	Scenario Scenario
	// Tally is of the healthy jobs, and leaves out the runs that an outage ended.
	ledger.Tally
	// Bad counts the jobs that always fail, and BadDeadLettered those that SQS dead-lettered.
	// SlowestBad is the longest that one took from its first receive until then.
	Bad, BadDeadLettered int
	SlowestBad           time.Duration
	// Starts counts the machines that were launched.
	Starts int
	// Exhausted counts the dead-lettered jobs that were cut short, and wasted no
	// receive but the one that a machine's stop may cost.
	Exhausted int
	Stuck     int   // messages still in the queue at the end
	Left      int   // machines still there at the end
	Deploying bool  // a deployment was still under way at the end
	Crash     error // the first failure of a Holdfast program that had not been told to stop

	// Paid is the machines' time from launch to stop. Useful is the finished jobs' time ÷ concurrency.
	Paid, Useful time.Duration
	// Redone is the time spent on work that had been done before, ÷ concurrency.
	Redone time.Duration
	// Waits has, for each finished job, the time from its arrival to its end, less the time that it needs.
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
		Scenario: d.scenario, Tally: d.tally(), Starts: len(machines),
		Stuck: d.queue.Depth().Unsettled(), Left: d.census().Workers, Deploying: d.fleet.Deploying(), Crash: d.crash(),
		Paid: paid(machines), ToZero: longestToZero(fates, machines, time.Now()), Calls: map[string]int{},
		Redone: ledger.Redone(runs) / time.Duration(d.cfg.Concurrency), Deployments: d.deployments, Timeline: d.timeline,
	}
	for action, n := range d.Calls() {
		if !isLocal(action) {
			r.Calls[action] = n
		}
	}
	jobs := records(fates, runs)
	for _, run := range runs {
		switch {
		case d.trouble.ended(run):
			r.Killed, r.Repeated = r.Killed-1, r.Repeated-1
		case run.Killed():
			r.Kills = append(r.Kills, d.kill(run, jobs[run.Job]))
		}
	}
	for body, job := range jobs {
		if isBad(body) {
			r.countBad(job)
		}
		if job.exhausted(machines) {
			r.Exhausted++
		}
		i := slices.IndexFunc(job.runs, func(run ledger.Run) bool { return run.Finished })
		if i < 0 {
			continue
		}
		run, sent := job.runs[i], job.messages[0].SentAt
		wait := run.End.Sub(sent) - run.Length
		r.Useful, r.Waits = r.Useful+run.Length/time.Duration(d.cfg.Concurrency), append(r.Waits, wait)
		if !d.deployingAt(sent.Sub(d.began)) {
			r.WaitsOutside = append(r.WaitsOutside, wait)
		}
	}
	return r
}

// countBad takes a bad job out of the tally of healthy ones.
func (r *Result) countBad(job *record) {
	r.Bad++
	for _, m := range job.messages {
		if m.State == sqsemu.DeadLettered {
			r.DeadLettered, r.BadDeadLettered = r.DeadLettered-1, r.BadDeadLettered+1
			r.SlowestBad = max(r.SlowestBad, m.SettledAt.Sub(job.messages[0].Receives[0].At))
		}
	}
}

// record is one job's history: its message and any copies, and its runs, each in order.
type record struct {
	messages []sqsemu.Fate
	runs     []ledger.Run
}

func records(fates []sqsemu.Fate, runs []ledger.Run) map[string]*record {
	jobs := map[string]*record{}
	for _, f := range fates {
		if jobs[f.Body] == nil {
			jobs[f.Body] = &record{}
		}
		jobs[f.Body].messages = append(jobs[f.Body].messages, f)
	}
	for _, run := range runs {
		jobs[run.Job].runs = append(jobs[run.Job].runs, run)
	}
	return jobs
}

// exhausted reports whether the job counts in [Result.Exhausted].
func (job *record) exhausted(machines []machine) bool {
	last, cut := job.messages[len(job.messages)-1], 0
	for _, run := range job.runs {
		if run.Killed() {
			cut++
		}
	}
	return last.State == sqsemu.DeadLettered && cut > 0 && cut+lostToStops(last, job.runs, machines) >= maxReceives
}

func (d *day) deployingAt(at time.Duration) bool {
	return slices.ContainsFunc(d.deployments, func(d Deployment) bool { return d.Start <= at && at < d.End })
}

// lostToStops counts the receives that started no run because they came as their
// machine stopped, given the runs of f's job. SQS may answer a poll that a stopped machine left behind.
func lostToStops(f sqsemu.Fate, runs []ledger.Run, machines []machine) (n int) {
	for _, receive := range f.Receives {
		ran := slices.ContainsFunc(runs, func(r ledger.Run) bool {
			return r.Machine == receive.Caller && !r.Start.Before(receive.At)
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

func (d *day) kill(run ledger.Run, job *record) Kill {
	k := Kill{At: run.End.Sub(d.began)}
	warned, ok := d.notices[run.Machine]
	if !ok || run.End.Before(warned) {
		return k
	}
	// A return does not count if a poll that the same machine left behind takes the message again.
	from := run.End
	for _, m := range job.messages {
		for _, receive := range m.Receives {
			if receive.Caller == run.Machine && !receive.At.Before(from) {
				from = receive.At.Add(time.Nanosecond)
			}
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	back := time.Now()
	if i := slices.IndexFunc(d.offered[run.Job], func(t time.Time) bool { return !t.Before(from) }); i >= 0 {
		back = d.offered[run.Job][i]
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
		emptied = moment.Later(emptied, cmp.Or(f.SettledAt, end))
		refilled := end
		if i+1 < len(fates) {
			refilled = fates[i+1].SentAt
		}
		for ; len(machines) > 0 && machines[0].launched.Before(refilled); machines = machines[1:] {
			stopped = moment.Later(stopped, cmp.Or(machines[0].stopped, end))
		}
		if refilled.After(emptied) {
			longest = max(longest, min(stopped.Sub(emptied), refilled.Sub(emptied)))
		}
	}
	return longest
}

// Cost is the paid time ÷ the useful time.
func (r Result) Cost() float64 { return float64(r.Paid) / float64(r.Useful) }

// DoneTwice is the work that was done again, as a share of the useful work.
func (r Result) DoneTwice() float64 { return float64(r.Redone) / float64(r.Useful) }

// LongestDeployment returns the longest, and whether any failed.
func (r Result) LongestDeployment() (longest time.Duration, failed bool) {
	for _, d := range r.Deployments {
		longest, failed = max(longest, d.End-d.Start), failed || d.Failed
	}
	return longest, failed
}
