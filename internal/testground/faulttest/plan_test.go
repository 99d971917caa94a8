package faulttest_test

import (
	"cmp"
	"math"
	"time"

	"github.com/holdfast/holdfast/worker"
)

// slowestCall is the most latency that a worker promises to bear. A reply that is later counts as lost.
const slowestCall = 15 * time.Second

// plan is all that a seed decides up front.
type plan struct {
	Platform        string
	Machines        int
	SDK, BestEffort bool
	Queues          []queuePlan

	MinLease, JobTimeout, StallTimeout, Grace        time.Duration
	FailureThreshold                                 int
	Slots                                            int // that a machine's workers share; 0 for none
	RetryFor                                         time.Duration
	NoCopies, SendsDenied, AttributesDenied, Tracked bool

	Storm                   time.Duration // how long faults last
	Bursts                  int           // in which each queue's messages are sent
	Checkpoints, Crowded    float64       // shares of the jobs: those that checkpoint, and those with no room for an attribute
	Poison, Bad, Breakdowns int           // jobs that kill the process, jobs that always fail, and periods in which many do

	Fails, Defers, Rejects, Discards, Panics, Deaf, GivesWay float64       // chances for each run of a handler
	LongestWait                                              time.Duration // that Defer and RetryAfter ask for
	StoreErrors                                              float64       // the chance for each call of the tracker's store
	StoreOutages                                             int

	Latency                                           time.Duration // of a call to SQS
	Errors, Throttles, Stalls, Late, Lost, BadEntries float64       // chances for each call or entry
	CrashesAfterSend                                  float64       // the chance for each send
	Outages, Duplicates, Upsets, Turnovers            int           // in the whole storm
	LogBlocks, Pauses, LimitChanges                   int           // likewise
	OnlySQSFails                                      bool
	OtherReading                                      bool // of the points that AWS leaves unsettled
}

// queuePlan is one queue, its jobs, and the settings of the workers that serve it.
type queuePlan struct {
	FIFO                          bool
	Messages, Groups, MaxReceives int
	Lengths                       lengths
	Retention                     time.Duration // zero for SQS's default
	Concurrency, Priority         int
	Batch                         worker.BatchConfig // zero for a handler of single messages
}

// lengths says how long jobs take: from Shortest to Longest, with each order of magnitude
// as likely as the next, but for a share of outliers that take up to Outlier.
type lengths struct {
	Shortest, Longest, Outlier time.Duration
	Outliers                   float64
}

func (l lengths) roll(d *dice) time.Duration {
	if d.chance(l.Outliers) {
		return d.upTo(l.Outlier)
	}
	return time.Duration(float64(l.Shortest) * math.Pow(float64(l.Longest)/float64(l.Shortest), d.float()))
}

func newPlan(seed uint64) plan {
	d := newDice(seed, 0)
	p := plan{
		Platform: pick(d, "bare", "bare", "ecs", "asg"), Machines: pick(d, 2, 2, 3, 4),
		SDK: d.chance(0.04), BestEffort: d.chance(0.2),

		MinLease:         pick(d, 2*time.Second, 10*time.Second, time.Minute, time.Minute),
		JobTimeout:       pick(d, 0, 0, 0, 90*time.Second),
		StallTimeout:     pick(d, 0, 0, 0, 0, time.Minute),
		Grace:            pick(d, 0, time.Second),
		FailureThreshold: pick(d, 0, 0, 0, 3, -1),
		RetryFor:         pick(d, 0, 0, 0, -1, 2*time.Minute, 10*time.Minute),
		NoCopies:         d.chance(0.15), SendsDenied: d.chance(0.08), AttributesDenied: d.chance(0.08), Tracked: d.chance(0.25),

		Storm: 6 * time.Minute, Bursts: pick(d, 1, 3, 30),
		Checkpoints: pick(d, 0, 0.5, 1), Crowded: d.rate(0.1),
		Poison: pick(d, 0, 0, 0, 0, 0, 1), Breakdowns: pick(d, 0, 0, 1, 1, 3),
		Fails: d.rate(0.4), Rejects: d.rate(0.1), Discards: d.rate(0.1), Panics: d.rate(0.1), Deaf: d.rate(0.2), GivesWay: d.rate(0.5),
		Defers: d.rate(0.3), LongestWait: pick(d, 20*time.Second, 2*time.Minute),

		Latency: pick(d, 0, 20*time.Millisecond, 200*time.Millisecond), CrashesAfterSend: d.rate(0.1),
		Upsets: pick(d, 0, 3, 12), LogBlocks: pick(d, 0, 0, 0, 2), Pauses: pick(d, 0, 0, 4), OtherReading: d.chance(0.5),
	}
	if d.chance(0.15) {
		p.Storm = 30 * time.Minute
	}
	cheapHours := p.Platform == "bare" && !p.SDK
	if cheapHours && d.chance(0.25) {
		p.LongestWait = 40 * time.Minute
	}
	if p.RetryFor != 0 && d.chance(0.4) {
		p.Bad = pick(d, 1, 5)
	}
	if p.Tracked && d.chance(0.7) {
		p.StoreErrors, p.StoreOutages = d.rate(0.5), pick(d, 0, 1, 3)
	}
	if d.chance(0.2) { // a slow link wants the default lease
		p.Latency, p.MinLease = pick(d, 1500*time.Millisecond, 5*time.Second, 12*time.Second, slowestCall), time.Minute
	}
	if p.Platform != "bare" {
		p.Turnovers, p.OnlySQSFails = pick(d, 0, 3, 3, 5), d.chance(0.4)
	}
	if d.chance(0.75) {
		p.Errors, p.Throttles, p.Stalls, p.Late = d.rate(0.4), d.rate(0.2), d.rate(0.1), d.rate(0.2)
		p.Lost, p.BadEntries = d.rate(0.2), d.rate(0.3)
		p.Outages, p.Duplicates = pick(d, 0, 1, 3), pick(d, 0, 0, 5)
	}
	queues := pick(d, 1, 1, 1, 1, 2, 3)
	if p.SDK { // whose polls cost the most
		p.Machines, queues = 2, 1
	}
	if cheapHours && d.chance(0.12) { // idle polls are most of a seed's cost, so few workers sit out the longest waits
		p.Machines, queues, p.Bad, p.LongestWait = 2, 1, pick(d, 0, 1, 2), pick(d, p.LongestWait, 2*time.Hour, 30*time.Hour)
	}
	if d.chance(0.15) || queues > 1 && d.chance(0.85) {
		p.Slots, p.LimitChanges = pick(d, 1, 2, 8, 16), pick(d, 0, 3, 10)
	}
	for range queues {
		p.Queues = append(p.Queues, p.newQueue(d, cheapHours, queues == 1))
	}
	return p
}

func (p plan) newQueue(d *dice, cheapHours, only bool) queuePlan {
	const ms = time.Millisecond
	q := queuePlan{
		FIFO: d.chance(0.25), Messages: pick(d, 10, 30, 60), Groups: pick(d, 1, 3, 20), MaxReceives: pick(d, 0, 3, 3, 5, 10),
		Concurrency: pick(d, 1, 2, 5, 16),
		Lengths: pick(d,
			lengths{Shortest: ms, Longest: 20 * ms},
			lengths{Shortest: ms, Longest: 2 * ms, Outlier: time.Minute, Outliers: 0.2},
			lengths{Shortest: ms, Longest: 10 * ms, Outlier: 10 * time.Minute, Outliers: 0.02},
			lengths{Shortest: 100 * ms, Longest: 20 * time.Second},
			lengths{Shortest: 20 * time.Second, Longest: 3 * time.Minute}),
	}
	switch {
	case p.Platform != "bare" && d.chance(0.4): // only a job that outlasts a stop's grace needs protection or a hook
		q.Lengths, q.Messages = lengths{Shortest: 20 * time.Second, Longest: 3 * time.Minute}, min(q.Messages, 30)
	case cheapHours && d.chance(0.35):
		q.Lengths = pick(d,
			lengths{Shortest: ms, Longest: 3 * time.Hour},
			lengths{Shortest: 5 * time.Minute, Longest: 30 * time.Minute},
			lengths{Shortest: 5 * time.Minute, Longest: 30 * time.Minute})
		q.Messages *= pick(d, 1, 4)
		if only && d.chance(0.12) { // some outlast the 12 hours for which SQS can hide a message
			q.Lengths.Outlier, q.Lengths.Outliers = 40*time.Hour, 0.3
		}
	case q.Lengths.Shortest == ms:
		q.Messages *= 4 // enough for the worker to prefetch
	}
	if d.chance(0.2) {
		q.Retention = pick(d, 5*time.Minute, 10*time.Minute, 30*time.Minute)
	}
	if p.Slots > 0 {
		q.Concurrency, q.Priority = pick(d, 0, 0, q.Concurrency), pick(d, 0, 0, 1, 2)
	}
	if d.chance(0.2) {
		q.Batch = worker.BatchConfig{Size: pick(d, 2, 10, 25), Wait: pick(d, 100*ms, 5*time.Second, 3*time.Minute)}
		if q.FIFO { // where few groups fill no batch
			q.Batch.Wait = min(q.Batch.Wait, 20*time.Second)
		}
	}
	return q
}

// capacityFor is the most handlers that a queue's worker may run, whatever the limit of its Slots.
func (p plan) capacityFor(q queuePlan) int { return cmp.Or(q.Concurrency, 2*p.Slots) }

// capacity is how many handlers a machine runs when every queue has a backlog.
func (p plan) capacity() (n int) {
	for _, q := range p.Queues {
		n += p.capacityFor(q)
	}
	return min(n, cmp.Or(p.Slots, n))
}

// calm reports whether every call succeeds, so that any lost lease or second run is the worker's fault.
func (p plan) calm() bool {
	return p.Errors+p.Throttles+p.Stalls+p.Late+p.Lost+p.BadEntries == 0 && p.Outages+p.Duplicates == 0
}

// steady reports whether every call to the platform succeeds, so that protection and hooks must hold.
func (p plan) steady() bool { return p.calm() || p.OnlySQSFails }
