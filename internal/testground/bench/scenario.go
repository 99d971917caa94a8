package main

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// consumer is one contestant.
type consumer struct {
	name    string
	program string // its folder under consumer/
	guarded bool
	tracked bool // in the emulator's DynamoDB
}

var (
	holdfast  = consumer{name: "Holdfast", program: "holdfast"}
	guarded   = consumer{name: "Holdfast, guard on", program: "holdfast", guarded: true}
	tracked   = consumer{name: "Holdfast, tracked", program: "holdfast", tracked: true}
	gocloud   = consumer{name: "gocloud", program: "gocloud"}
	batchLoop = consumer{name: "batching loop", program: "batchloop"}
	loop      = consumer{name: "plain loop", program: "loop"}

	alone    = []consumer{holdfast}
	four     = []consumer{holdfast, gocloud, batchLoop, loop}
	everyone = []consumer{holdfast, guarded, tracked, gocloud, batchLoop, loop}
)

// scenario is a queue full of jobs, and who is to empty it.
type scenario struct {
	name                  string
	consumers             []consumer
	messages, concurrency int
	job                   time.Duration // the mean
	heavyTail             bool
	latency               time.Duration // of every call: 10 ms if zero
	bodySize              int           // 256 if zero
	groups                int           // of a FIFO queue; zero for a standard one
	queues                int           // that share the slots, for Holdfast alone: 1 if zero
	batch                 int           // the size of a batch handler's batches, for Holdfast alone
	once                  bool          // it is slow and not about speed, so one round will do
}

const (
	ms  = time.Millisecond
	mib = 1 << 20
)

// sendScenario is the name of the one scenario that fills a queue.
const sendScenario = "send"

var scenarios = []scenario{
	{name: "fast", consumers: everyone, messages: 30_000, concurrency: 256},
	{name: "fast-1ms", consumers: four, messages: 30_000, concurrency: 256, latency: ms},
	{name: "fast-50ms", consumers: four, messages: 20_000, concurrency: 256, latency: 50 * ms},
	{name: "medium", consumers: everyone, messages: 5000, concurrency: 100, job: 100 * ms},
	{name: "medium-50ms", consumers: four, messages: 5000, concurrency: 100, job: 100 * ms, latency: 50 * ms},
	{name: "heavy-tail", consumers: four, messages: 5000, concurrency: 100, job: 100 * ms, heavyTail: true},
	{name: "fifo", consumers: four, messages: 3000, concurrency: 100, job: 100 * ms, groups: 300},
	{name: "batches", consumers: alone, messages: 30_000, concurrency: 4, job: 20 * ms, batch: 100},
	{name: "3-queues", consumers: alone, messages: 5000, concurrency: 100, job: 100 * ms, queues: 3},
	{name: "fast-10x", consumers: alone, messages: 300_000, concurrency: 256, once: true},
	{name: "long", consumers: alone, messages: 6, concurrency: 2, job: 3 * time.Second, once: true},
	{name: "crowd", consumers: alone, messages: 10_000, concurrency: 10_000, job: 70 * time.Second, once: true},
	{name: "large-16", consumers: alone, messages: 600, concurrency: 16, job: ms, bodySize: mib, once: true},
	{name: "large-64", consumers: alone, messages: 600, concurrency: 64, job: 900 * ms, bodySize: mib, once: true},
	{name: "large-256", consumers: alone, messages: 1000, concurrency: 256, job: 4 * time.Second, bodySize: mib, once: true},
	{name: sendScenario, messages: 1000},
}

// lengths returns the time of each job. A heavy tail is log-normal: at a mean
// of 100 ms, half the jobs take under 33 ms and one in a hundred over a second.
func (s scenario) lengths() []time.Duration {
	const sigma = 1.5
	lengths := slices.Repeat([]time.Duration{s.job}, s.messages)
	if s.heavyTail {
		random := rand.New(rand.NewPCG(1, 1))
		for i := range lengths {
			factor := math.Exp(sigma*random.NormFloat64() - sigma*sigma/2)
			lengths[i] = time.Duration(float64(s.job) * min(factor, 50)).Round(time.Microsecond)
		}
	}
	return lengths
}

// mark is the number of deletes at which the clock stops. The rest would only
// time the longest job among the last few, which no consumer can shorten.
func (s scenario) mark() int { return cmp.Or(s.messages*95/100, s.messages) }

// limit is the time to the mark if calls took no time and no slot ever stood idle.
func (s scenario) limit() time.Duration {
	if s.job == 0 || s.batch > 0 {
		return 0
	}
	free := make([]time.Duration, s.concurrency) // when each slot is, soonest first
	var ends []time.Duration
	for _, length := range s.lengths() {
		end := free[0] + length
		at, _ := slices.BinarySearch(free[1:], end)
		free, ends = slices.Insert(free[1:], at, end), append(ends, end)
	}
	slices.Sort(ends)
	return ends[s.mark()-1]
}
