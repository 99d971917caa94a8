package faulttest_test

import (
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/testground/emulator"
)

// dice is a seeded source of choices that is safe for concurrent use.
type dice struct {
	mu  sync.Mutex
	rng *rand.Rand
}

func newDice(seed, stream uint64) *dice { return &dice{rng: rand.New(rand.NewPCG(seed, stream))} }

func (d *dice) float() float64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rng.Float64()
}

func (d *dice) chance(p float64) bool { return d.float() < p }
func (d *dice) upTo(most time.Duration) time.Duration {
	return time.Duration(d.float() * float64(most))
}

// rate is zero half the time, so that each fault is also seen without the others.
func (d *dice) rate(most float64) float64 { return max(0, 2*d.float()-1) * most }

func pick[T any](d *dice, choices ...T) T { return choices[int(d.float()*float64(len(choices)))] }

// stormLength is how long faults last.
const stormLength = 6 * time.Minute

// plan is all that a seed decides up front.
type plan struct {
	Platform              string
	FIFO, SDK, BestEffort bool
	Workers, Concurrency  int
	MinLease, JobTimeout  time.Duration
	Grace                 time.Duration

	Messages, Bursts, Groups, MaxReceives int
	Longest                               []time.Duration // a job takes up to one of these
	Fails, Discards, Panics, Deaf, Saves  float64         // chances for each run of a handler

	Latency                                           time.Duration
	Errors, Throttles, Stalls, Late, Lost, BadEntries float64 // chances for each call or entry
	Outages, Duplicates, Upsets, Turnovers            int     // in the whole storm
	OnlySQSFails                                      bool
	OtherReading                                      bool // of the points that AWS leaves unsettled
}

func newPlan(seed uint64) plan {
	d := newDice(seed, 0)
	p := plan{
		Platform: pick(d, "bare", "bare", "ecs", "asg"),
		FIFO:     d.chance(0.3), SDK: d.chance(0.1), BestEffort: d.chance(0.2),
		Workers: pick(d, 2, 3, 4), Concurrency: pick(d, 1, 2, 5, 16),
		MinLease:   pick(d, 2*time.Second, 10*time.Second, time.Minute, time.Minute),
		JobTimeout: pick(d, 0, 0, 90*time.Second),
		Grace:      pick(d, 0, time.Second),

		Messages: pick(d, 10, 30, 60), Bursts: pick(d, 1, 3, 30), Groups: pick(d, 1, 3, 20), MaxReceives: pick(d, 0, 0, 3, 10),
		Longest: pick(d,
			[]time.Duration{20 * time.Millisecond},
			[]time.Duration{time.Millisecond, time.Millisecond, time.Millisecond, time.Millisecond, time.Minute},
			[]time.Duration{time.Second, 20 * time.Second},
			[]time.Duration{3 * time.Minute}),
		Fails: d.rate(0.4), Discards: d.rate(0.1), Panics: d.rate(0.1), Deaf: d.rate(0.2), Saves: d.rate(0.5),

		Latency: pick(d, 0, 10*time.Millisecond, 100*time.Millisecond),
		Upsets:  pick(d, 0, 3, 12), OtherReading: d.chance(0.5),
	}
	if p.Platform != "bare" {
		p.Turnovers, p.OnlySQSFails = pick(d, 0, 3, 3, 5), d.chance(0.4)
		if d.chance(0.4) { // only a job that outlasts a stop's grace needs protection or a hook
			p.Longest, p.Messages = []time.Duration{3 * time.Minute}, min(p.Messages, 30)
		}
	}
	if p.Longest[0] < time.Second {
		p.Messages *= 4 // enough for polls to widen and fetch ahead
	}
	if d.chance(0.8) {
		p.Errors, p.Throttles, p.Stalls, p.Late = d.rate(0.4), d.rate(0.2), d.rate(0.1), d.rate(0.2)
		p.Lost, p.BadEntries = d.rate(0.2), d.rate(0.3)
		p.Outages, p.Duplicates = pick(d, 0, 1, 3), pick(d, 0, 0, 5)
	}
	return p
}

// calm reports whether every call succeeds, so that any lost lease or second run is the worker's fault.
func (p plan) calm() bool {
	return p.Errors+p.Throttles+p.Stalls+p.Late+p.Lost+p.BadEntries == 0 && p.Outages+p.Duplicates == 0
}

// steady reports whether every call to the platform succeeds, so that protection and hooks must hold.
func (p plan) steady() bool { return p.calm() || p.OnlySQSFails }

// spares reports whether a call is safe from the plan's faults.
func (p plan) spares(c emulator.Call) bool {
	return p.OnlySQSFails && !strings.HasPrefix(c.Action, "sqs:")
}
