package fate_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker/internal/fate"
	"github.com/holdfast/holdfast/worker/internal/queue"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

const day = 24 * time.Hour

// given changes the usual case: the first receive of a new message, on a standard queue
// with a maxReceiveCount of 3 and four days' retention, under the default Config, with no jitter.
type given func(*fate.Case)

func newCase(reason fate.Reason, changes ...given) fate.Case {
	c := fate.Case{
		Rules:   fate.Rules{Queue: &queue.Attributes{ReadAt: now, MaxReceives: 3, Retention: 4 * day}, RetryFor: time.Hour},
		Message: fate.Message{Receives: 1, Sent: now, FirstReceived: now, HiddenUntilAtMost: now.Add(queue.MaxHidden), History: fate.History{FirstSent: now}},
		Verdict: fate.Verdict{Reason: reason}, Now: now, Jitter: 1, CanCopy: true, CanKeep: true, CanSendToDeadLetters: true,
	}
	for _, change := range changes {
		change(&c)
	}
	return c
}

func receive(n int) given             { return func(c *fate.Case) { c.Receives = n } }
func maxReceives(n int) given         { return func(c *fate.Case) { c.Queue.MaxReceives = n } }
func retention(d time.Duration) given { return func(c *fate.Case) { c.Queue.Retention = d } }
func asks(d time.Duration) given      { return func(c *fate.Case) { c.Delay, c.OwnBackoff = d, true } }
func onClock(d time.Duration) given   { return func(c *fate.Case) { c.FailingSince = now.Add(-d) } }
func dueIn(d time.Duration) given     { return func(c *fate.Case) { c.NotBefore = now.Add(d) } }
func restarts(n int) given            { return func(c *fate.Case) { c.Restarts = n } }
func age(d time.Duration) given {
	return func(c *fate.Case) { c.Sent, c.FirstSent = now.Add(-d), now.Add(-d) }
}
func heldFor(d time.Duration) given {
	return func(c *fate.Case) { c.HiddenUntilAtMost = now.Add(queue.MaxHidden - d) }
}
func ownPollFor(d time.Duration) given { return func(c *fate.Case) { c.OwnPollsEnd = now.Add(d) } }

func noCopy(c *fate.Case)        { c.CanCopy, c.CanSendToDeadLetters = false, false }
func fifo(c *fate.Case)          { c.CanCopy = false }
func copyFailed(c *fate.Case)    { c.CanCopy, c.CopyFailed = false, true }
func stopping(c *fate.Case)      { c.StopBegan, c.CanKeep = now, false }
func unreadable(c *fate.Case)    { c.Queue = &queue.Attributes{} }
func noRetryFor(c *fate.Case)    { c.RetryFor = -1 }
func toldLast(c *fate.Case)      { c.LastAttempt = true }
func progressed(c *fate.Case)    { c.HasCheckpoint, c.Progressed, c.Unsaved = true, true, true }
func unsaved(c *fate.Case)       { c.HasCheckpoint, c.Unsaved = true, true }
func tracked(c *fate.Case)       { c.Stored, c.Unsaved = true, false }
func leaseLost(c *fate.Case)     { c.LeaseLost = true }
func awaitsRetry(c *fate.Case)   { c.AwaitsRetry = true }
func mayStay(c *fate.Case)       { c.CanStay = true }
func overBudget(c *fate.Case)    { c.OverBudget = true }
func recentFailure(c *fate.Case) { c.RecentFailure = true }

// describe gives a fate's action and its wait, any other time for which SQS hides it, and how long its clock has run.
func describe(f fate.Fate) string {
	text := [...]string{fate.Run: "run", fate.Delete: "delete", fate.Release: "release", fate.Copy: "copy", fate.Keep: "keep", fate.DeadLetter: "dead-letter", fate.Lapse: "lapse"}[f.Action]
	if f.NextRun.IsZero() {
		return text
	}
	wait := f.NextRun.Sub(now)
	if text += fmt.Sprint(" ", wait); f.HideFor != wait && f.HideFor > 0 {
		text += fmt.Sprint(", hidden ", f.HideFor)
	}
	if since := f.History.FailingSince; !since.IsZero() {
		text += fmt.Sprint(", clock ", now.Sub(since))
	}
	return text
}

// A release with no wait is that of a last receive, which SQS dead-letters.
func TestEveryFate(t *testing.T) {
	const minute, hour = time.Minute, time.Hour
	type when = []given
	for reason, rows := range map[fate.Reason][]struct {
		name string
		when when
		want string
	}{
		fate.Finished: {{"a job that is done", nil, "delete"}},
		fate.Arrived: {
			{"a new message", nil, "run"},
			{"a message that is not due", when{dueIn(10 * minute)}, "copy 10m0s"},
			{"one that is due after SQS's longest delay", when{dueIn(day)}, "copy 24h0m0s, hidden 15m0s"},
			{"the same on a FIFO queue", when{dueIn(hour), fifo}, "keep 1h0m0s"},
			{"a retry that is due after the retention", when{dueIn(day), awaitsRetry, retention(20 * minute)}, "copy 10m0s"},
			{"a parked job", when{onClock(minute)}, "run"},
			{"a parked job, over the budget", when{onClock(minute), overBudget}, "copy 2m0s, clock 1m0s"},
			{"the same past its deadline", when{onClock(hour), overBudget}, "run"},
			{"the same where waiting would spend a receive", when{onClock(minute), overBudget, noCopy, stopping}, "run"},
			{"one that came due while its copy failed", when{dueIn(-time.Second), copyFailed}, "keep 1s"},
			{"the same where waiting would spend a receive", when{dueIn(-time.Second), copyFailed, stopping}, "run"},
			{"a new message, over the budget", when{overBudget}, "run"},
		},
		fate.Waited: {
			{"a message that is still hidden", nil, "run"},
			{"one whose lease is lost", when{leaseLost}, "lapse"},
		},
		fate.Failed: {
			{"a first failure", nil, "release 5s"},
			{"a third of five", when{receive(3), maxReceives(5)}, "release 20s"},
			{"with one receive left", when{receive(2)}, "copy 10s, clock 0s"},
			{"with none left, though it was not told", when{receive(3)}, "copy 20s, clock 0s"},
			{"a parked job", when{onClock(minute)}, "copy 2m0s, clock 1m0s"},
			{"one that has been parked for long", when{onClock(30 * minute)}, "copy 4m0s, clock 30m0s"},
			{"one whose deadline is near", when{onClock(hour - 200*time.Second)}, "copy 3m20s, clock 56m40s"},
			{"one that is past it", when{onClock(hour)}, "release 3m0s, clock 1h0m0s"},
			{"its last attempt", when{receive(3), onClock(hour), toldLast}, "release"},
			{"a last attempt with a new checkpoint", when{receive(3), toldLast, progressed}, "release"},

			{"with a backoff of its own", when{asks(time.Second)}, "release 1s"},
			{"which a park only lengthens", when{asks(time.Second), onClock(minute)}, "copy 2m0s, clock 1m0s"},
			{"and which may pass the deadline", when{receive(2), asks(2 * hour)}, "copy 2h0m0s, hidden 15m0s, clock 0s"},
			{"but not SQS's 12 hours", when{asks(day), heldFor(hour)}, "release 11h0m0s"},

			{"with a new checkpoint", when{progressed, onClock(30 * minute)}, "copy 5s"},
			{"after 100 such restarts", when{progressed, restarts(100)}, "copy 5s, clock 0s"},
			{"with a checkpoint that is only in memory", when{unsaved, noCopy}, "keep 5s, clock 0s"},

			{"where no copy can be sent", when{receive(2), noCopy}, "keep 10s, hidden 1h0m0s, clock 0s"},
			{"the same on its last receive", when{receive(3), noCopy}, "keep 20s, clock 0s"},
			{"the same in a stop", when{receive(2), noCopy, stopping}, "release 1h0m0s, clock 0s"},
			{"the same near SQS's 12 hours", when{receive(2), noCopy, heldFor(11*hour + 30*minute)}, "release 30m0s, clock 0s"},

			{"with a negative RetryFor", when{receive(2), noRetryFor}, "release 10s"},
			{"with no redrive policy", when{receive(50), maxReceives(0)}, "release 4m0s"},
			{"with a policy that cannot be read", when{receive(2), unreadable}, "copy 10s, clock 0s"},
			{"and no copy either", when{receive(7), unreadable, noCopy}, "keep 4m0s, clock 0s"},
			{"a first failure there", when{unreadable}, "release 5s"},
			{"the same with a backoff that may outlast the retention", when{unreadable, asks(hour)}, "copy 1h0m0s, hidden 4m0s, clock 0s"},
			{"with a policy that has been raised", when{receive(4), onClock(hour)}, "release 3m0s, clock 1h0m0s"},

			{"with short retention", when{receive(2), noCopy, retention(40 * minute)}, "keep 10s, hidden 30m0s, clock 0s"},
			{"in the last quarter of it", when{receive(2), retention(40 * minute), age(30 * minute)}, "release 10s"},
			{"a delay that would outlast it", when{asks(hour), retention(40 * minute)}, "release 20m0s"},
		},
		fate.Rejected: {
			{"DeadLetter", nil, "dead-letter"},
			{"which cannot be sent", when{receive(2), noCopy}, "release 10s"},
		},
		fate.Deferred: {
			{"Defer", when{asks(minute), onClock(minute)}, "copy 1m0s"},
			{"for no time", when{asks(-1)}, "copy 1s"},
			{"with short retention", when{asks(8 * minute), retention(10 * minute)}, "copy 8m0s, hidden 5m0s"},
			{"with retention unknown", when{asks(hour), unreadable}, "copy 1h0m0s, hidden 4m0s"},
			{"on a FIFO queue", when{asks(hour), fifo}, "keep 1h0m0s"},
			{"there, beyond SQS's 12 hours", when{asks(day), fifo}, "release 12h0m0s"},
			{"there, beyond the retention", when{asks(5 * day), fifo}, "dead-letter"},
			{"the same with no send at all", when{asks(5 * day), noCopy}, "release 0s"},
		},
		fate.Interrupted: {
			{"with receives to spare", when{stopping}, "release 0s"},
			{"beside the worker's own open poll", when{stopping, ownPollFor(6 * time.Second)}, "release 6s"},
			{"with a checkpoint", when{stopping, progressed, onClock(minute)}, "copy 1s"},
			{"with one receive left", when{stopping, receive(2)}, "copy 1s"},
			{"the same with no copy", when{stopping, receive(2), noCopy}, "release 23s"},
			{"the same while jobs are failing", when{stopping, receive(2), noCopy, recentFailure}, "release 1h0m0s, clock 0s"},
			{"with none left and no copy", when{stopping, receive(3), noCopy}, "release"},
			{"a move that fails", when{progressed, mayStay, noCopy}, "run"},
			{"a tracked job's, with receives to spare", when{progressed, tracked, mayStay, fifo}, "release 0s"},
			{"the same with one left", when{receive(2), progressed, tracked, mayStay, fifo}, "run"},
		},
		fate.Unstarted: {
			{"with receives to spare", nil, "release 3s"},
			{"on its last receive", when{receive(3)}, "copy 3s"},
			{"the same with no copy", when{receive(3), noCopy}, "run"},
			{"on what may be its last, with no copy", when{receive(2), unreadable, noCopy}, "keep 3s"},
			{"the same in a stop", when{receive(2), unreadable, noCopy, stopping}, "release 23s"},
		},
		fate.Stranded: {
			{"with receives to spare", nil, "release 3s"},
			{"on its last receive", when{receive(3)}, "copy 3s"},
			{"the same with no copy", when{receive(3), noCopy}, "keep 1s"},
			{"the same in a stop", when{receive(3), noCopy, stopping}, "run"},
		},
		fate.Evicted: {
			{"a parked job that can be copied by now", when{stopping, receive(2), onClock(minute), dueIn(minute)}, "copy 1m0s, clock 1m0s"},
			{"one that cannot", when{stopping, receive(2), onClock(minute), dueIn(minute), fifo}, "release 59m0s, clock 1m0s"},
			{"one that is due after the retention", when{stopping, dueIn(hour), awaitsRetry, fifo, retention(10 * minute)}, "release 5m0s"},
			{"a deferred job", when{stopping, dueIn(minute), fifo}, "release 1m0s"},
		},
		fate.Overdue: {
			{"a job that can be copied by now", when{age(3 * day), receive(3)}, "copy 1s"},
			{"one that cannot", when{age(3 * day), receive(2), onClock(minute), fifo}, "release 0s, clock 1m0s"},
			{"the same on its last receive", when{age(4*day - minute), receive(3), fifo}, "dead-letter"},
			{"but not before its last minute", when{age(3 * day), receive(3), fifo}, "keep 1s"},
			{"the same with no send at all", when{age(4*day - minute), receive(3), noCopy}, "release"},
			{"with retention unknown", when{receive(2), unreadable}, "copy 1s"},
			{"the same with no copy", when{receive(2), unreadable, noCopy}, "keep 1s"},
			{"the same once it is known to be long", when{receive(2), fifo}, "keep 1s"},
			{"near SQS's 12 hours", when{receive(2), fifo, heldFor(11*hour + minute)}, "release 1s"},
		},
		fate.Abandoned: {
			{"with receives to spare", when{stopping, asks(minute)}, "lapse"},
			{"with one left", when{stopping, asks(minute), receive(2)}, "copy 1m0s"},
			{"with a checkpoint", when{stopping, asks(minute), progressed}, "copy 1m0s"},
			{"with none left and no copy", when{stopping, asks(minute), receive(3), noCopy}, "lapse"},
		},
		fate.Hung: {{"with a checkpoint, and no receive left", when{stopping, receive(3), progressed}, "lapse"}},
	} {
		for _, row := range rows {
			assert.Equal(t, row.want, describe(fate.Decide(newCase(reason, row.when...))), "reason %d: %s", reason, row.name)
		}
	}
}

func TestAJobThatIsKeptAfterItsCopyFailedIsParkedIfItHasBeenFailing(t *testing.T) {
	assert.True(t, fate.Decide(newCase(fate.Arrived, copyFailed, onClock(time.Minute))).Parked)
	assert.False(t, fate.Decide(newCase(fate.Arrived, copyFailed)).Parked)
}

func TestReceiveCountGrowsOnlyWithFailures(t *testing.T) {
	next := func(reason fate.Reason, changes ...given) int {
		c := newCase(reason, append(changes, receive(2))...)
		f := fate.Decide(c)
		if c.History = f.History; f.Action == fate.Copy {
			c.Receives = 1
		}
		return c.ReceiveCount()
	}
	assert.Equal(t, 3, next(fate.Failed))
	assert.Equal(t, 3, next(fate.Failed, noCopy))
	assert.Equal(t, 2, next(fate.Deferred))
	assert.Equal(t, 2, next(fate.Deferred, noCopy))
	assert.Equal(t, 1, next(fate.Interrupted), "no failure is known to have spent the first receive")
}

// A message that always fails is followed from its first receive until SQS would dead-letter it.
func TestABadMessageGetsItsRetriesAndEndsBeforeItExpires(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		kept := []time.Duration{5 * time.Minute, 30 * time.Minute, 4 * day}[random.IntN(3)]
		c := newCase(fate.Failed, maxReceives(1+random.IntN(5)), retention(kept))
		c.CanCopy = random.IntN(2) == 0
		for calls := 1; ; calls++ {
			require.Less(t, calls, 50)
			require.Less(t, c.Now.Sub(c.Sent), kept, "it expired")
			c.Jitter, c.LastAttempt = 1-random.Float64()/2, c.IsLastAttempt(c.Message, c.Now)
			require.Equal(t, calls, c.ReceiveCount())
			f := fate.Decide(c)
			if require.Equal(t, c.LastAttempt, f.NextRun.IsZero()); c.LastAttempt {
				break
			}
			switch c.Now, c.History = f.NextRun, f.History; f.Action {
			case fate.Copy:
				c.Receives, c.Sent, c.FirstReceived = 1, c.Now.Add(-f.HideFor), c.Now
			case fate.Release:
				c.Receives++
			}
		}
		assert.GreaterOrEqual(t, c.Now.Sub(now), min(time.Hour, kept/4*3))
		assert.Less(t, c.Now.Sub(now), 75*time.Minute)
	}
}

func TestAWorkerHoldsAMessageUnstartedForHalfOfWhatIsLeftOfItsRetention(t *testing.T) {
	maxWait := func(changes ...given) time.Duration {
		c := newCase(fate.Arrived, append([]given{retention(time.Hour), age(20 * time.Minute)}, changes...)...)
		return c.MaxWait(c.Message, now)
	}
	assert.Equal(t, 20*time.Minute, maxWait())
	assert.Equal(t, 39*time.Minute, maxWait(receive(3)), "no other worker could get it")
	assert.Equal(t, 5*time.Hour, maxWait(retention(day), heldFor(2*time.Hour)), "the job needs SQS's other hours")
	assert.Zero(t, maxWait(age(day)))
	assert.Equal(t, 4*time.Minute, maxWait(unreadable))
}

func TestABatchShrinksAsItsMessagesFail(t *testing.T) {
	limit := func(changes ...given) int {
		c := newCase(fate.Arrived, append(changes, maxReceives(5))...)
		return c.BatchLimit(c.Message, 1000)
	}
	assert.Equal(t, []int{1000, 250, 62, 15, 1, 1}, []int{limit(), limit(receive(2)), limit(receive(3)), limit(receive(4)), limit(receive(5)), limit(onClock(0))})
}

func TestAJobMovesOnlyBehindAShortBacklogThatWasJustCounted(t *testing.T) {
	short := func(waiting int, age time.Duration) bool {
		return fate.Rules{Queue: &queue.Attributes{ReadAt: now, Waiting: waiting, InFlight: 10}}.BacklogIsShort(now.Add(age), 0)
	}
	assert.True(t, short(30, 29*time.Second))
	assert.False(t, short(31, 0))
	assert.False(t, short(0, 30*time.Second))
}

func TestABacklogThatIsShortForTheFleetStaysSoAsItsJobsMove(t *testing.T) {
	for moved := range 10 {
		short := func(waiting int) bool {
			return fate.Rules{Queue: &queue.Attributes{ReadAt: now, Waiting: waiting + moved, InFlight: 10 - moved}}.BacklogIsShort(now, 10)
		}
		assert.True(t, short(30), "%d moved", moved)
		assert.False(t, short(31), "%d moved", moved)
	}
}

func ExampleDecide() {
	for n := 1; n <= 2; n++ {
		fmt.Println(describe(fate.Decide(newCase(fate.Failed, receive(n)))))
	}
	// Output:
	// release 5s
	// copy 10s, clock 0s
}
