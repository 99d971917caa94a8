package intake

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker/internal/slots"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// idle is a worker with 100 free slots and no poll open.
func idle() facts {
	return facts{
		learned: learned{pace: pace{maxPolls: 1}, lastPoll: now}, now: now, slots: slots.Counts{Size: 100, Limit: 100},
		roundTrip: 10 * time.Millisecond, hasDeadLetters: true, receiveToSpare: true,
	}
}

func (f facts) describe() string {
	switch p := f.plan(); {
	case p.fromKept:
		return fmt.Sprint("take ", p.messages, " kept")
	case p.demand.Most > 0:
		return fmt.Sprint("poll for ", p.messages, ", prefetch ", p.demand.Prefetch, ", wait ", f.wait(slots.Reservation{}))
	case !p.recheck.IsZero():
		return fmt.Sprint("look again in ", p.recheck.Sub(now))
	}
	return "nothing"
}

func TestEveryPlan(t *testing.T) {
	in := now.Add
	open := func(f *facts, nextProbe time.Duration) {
		f.breaker, f.lastFailure = breaker{openedAt: now, pacedUntil: in(time.Minute), nextProbe: in(nextProbe)}, now
	}
	backlog := func(f *facts) {
		f.pace.maxPolls, f.polls, f.prefetch = 4, 1, prefetch{jobTime: 100 * time.Millisecond, successes: 1000}
	}
	for name, c := range map[string]struct {
		change func(*facts)
		want   string
	}{
		"idle":                       {func(*facts) {}, "poll for 10, prefetch 0, wait 20s"},
		"a poll is open":             {func(f *facts) { f.polls = 1 }, "nothing"},
		"paused":                     {func(f *facts) { f.halted, f.nextKept = true, now }, "nothing"},
		"beside long jobs":           {func(f *facts) { f.slots.Own.Active = 1 }, "poll for 10, prefetch 0, wait 5s"},
		"FIFO":                       {func(f *facts) { f.fifo = true }, "poll for 1, prefetch 0, wait 20s"},
		"small batches":              {func(f *facts) { f.batchSize = 3 }, "poll for 3, prefetch 0, wait 20s"},
		"a backlog of short jobs":    {backlog, "poll for 10, prefetch 30, wait 1s"},
		"with no receive to spare":   {func(f *facts) { backlog(f); f.receiveToSpare = false }, "poll for 10, prefetch 0, wait 1s"},
		"polls are failing":          {func(f *facts) { f.pace.notBefore = in(3 * time.Second) }, "look again in 3s"},
		"a job failed lately":        {func(f *facts) { f.lastFailure = in(-7 * time.Minute) }, "poll for 10, prefetch 0, wait 1s"},
		"a job has just run alone":   {func(f *facts) { f.slots.AloneEnded = now }, "poll for 1, prefetch 0, wait 20s"},
		"the breaker is open":        {func(f *facts) { open(f, 5*time.Second) }, "look again in 5s"},
		"its probe is due":           {func(f *facts) { open(f, 0) }, "poll for 1, prefetch 0, wait 1s"},
		"messages are old":           {func(f *facts) { open(f, 5*time.Second); f.breaker.urgentUntil = f.now.Add(time.Minute) }, "poll for 10, prefetch 0, wait 1s"},
		"no dead-letter queue":       {func(f *facts) { open(f, 5*time.Second); f.hasDeadLetters = false }, "poll for 10, prefetch 0, wait 1s"},
		"a kept message is due":      {func(f *facts) { open(f, 5*time.Second); f.nextKept = now }, "take 1 kept"},
		"but polls have had no turn": {func(f *facts) { f.nextKept, f.keptSince = now, in(-keptTurn) }, "poll for 10, prefetch 0, wait 1s"},
		"one is due soon":            {func(f *facts) { f.nextKept = in(7 * time.Second) }, "poll for 10, prefetch 0, wait 7s"},
	} {
		f := idle()
		c.change(&f)
		assert.Equal(t, c.want, f.describe(), name)
	}
}

func TestTheBreakerExcusesAFailureForEachRunningJobAndClosesOnANewSuccess(t *testing.T) {
	b, failure := breaker{threshold: 10}, Result{Err: errors.New("down"), FirstFailures: 1}
	failures := 1
	for !b.failed(failure, 3, now) {
		failures++
	}
	assert.Equal(t, 13, failures)
	assert.False(t, b.succeeded(now.Add(-time.Second)))
	assert.True(t, b.succeeded(now))
}

func TestTheBudgetAllowsAboutOneQuickFailureASecond(t *testing.T) {
	var b budget
	for range 1000 {
		b.charge(time.Millisecond, 8, now)
	}
	assert.True(t, b.spent(now.Add(49*time.Second)))
	assert.False(t, b.spent(now.Add(50*time.Second)), "the debt is a minute at most")
}

func ExamplePause() {
	var pause Pause
	pause.Set(true)
	f := idle()
	f.halted = pause.IsOn()
	fmt.Println(idle().describe())
	fmt.Println(f.describe())
	// Output:
	// poll for 10, prefetch 0, wait 20s
	// nothing
}
