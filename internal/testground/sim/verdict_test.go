package sim

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
)

func at(minute int) time.Time { return time.Date(2026, 1, 1, 0, minute, 0, 0, time.UTC) }

func TestEachBrokenPromiseIsNamed(t *testing.T) {
	for want, r := range map[string]Result{
		"jobs killed, other than by Spot: 1":                {Tally: ledger.Tally{Killed: 2}, Kills: []Kill{{Spot: true}, {}}},
		"jobs repeated, other than for Spot: 1":             {Tally: ledger.Tally{Repeated: 1}},
		"jobs lost: 1":                                      {Tally: ledger.Tally{Lost: 1}},
		"jobs dead-lettered with an attempt wasted: 1":      {Tally: ledger.Tally{DeadLettered: 2}, Exhausted: 1},
		"jobs still hidden when Spot took their machine: 1": {Kills: []Kill{{Spot: true, Late: true}}},
		"jobs never done: 1":                                {Stuck: 1},
		"machines never stopped: 1":                         {Left: 1},
		"a deployment never ended":                          {Deploying: true},
		"a worker failed: boom":                             {Crash: errors.New("boom")},
	} {
		r.Scenario = Reference()
		assert.Equal(t, []string{want}, r.Broken())
	}
}

func TestTargetsBindOnlyTheReference(t *testing.T) {
	r := Result{Scenario: Reference(), Paid: 109, Useful: 100, ToZero: 4 * time.Minute, Deployments: []Deployment{{End: 41 * time.Minute}}}
	assert.Len(t, r.Missed(), 3)
	r.Scenario.Setup = Policy
	assert.Len(t, r.Missed(), 1, "the policy has a looser cost, and no time to zero")
	r.Scenario.Jobs++
	assert.Empty(t, r.Missed())
}

func TestJobsThatCheckpointHaveTargetsOfTheirOwn(t *testing.T) {
	r := Result{Scenario: Reference(), Paid: 153, Useful: 100, Redone: 1, Deployments: []Deployment{{End: 9 * time.Minute}}}
	r.Scenario.Concurrency = 8
	assert.Empty(t, r.Missed())
	r.Scenario.Checkpoint = 30 * time.Second
	assert.Equal(t, []string{"paid ÷ useful time is 1.530, above 1.52", "a deployment failed or outlasted 8m0s: the longest took 9m0s"}, r.Missed())
	r.Scenario.SpotEvery = 30 * time.Minute
	assert.Equal(t, []string{"1.00% of the work was done twice, above 0.5%"}, r.Missed())
}

func TestWaitsInADeploymentAreExcusedOnlyWhereItBlocksNewWorkers(t *testing.T) {
	r := Result{Scenario: Reference(), Waits: []time.Duration{11 * time.Minute}}
	r.Scenario.Concurrency = 8
	assert.Empty(t, r.Missed())
	r.Scenario.Platform = ASG
	assert.Equal(t, []string{"the p99 wait is 11m0s, above 10m0s"}, r.Missed())
}

func TestACrowdAnswersForKillsAndForPublishedThrottles(t *testing.T) {
	r := CrowdResult{Tally: ledger.Tally{Finished: 9, Killed: 1}, Use: []Use{{"a", 39, 80, true}, {"b", 10, 20, true}, {"c", 19, 20, false}}}
	assert.Equal(t, []string{"jobs killed: 1, repeated: 0, lost: 0, dead-lettered: 0"}, r.Broken())
	assert.Equal(t, []string{"b took 10.0 calls a second, of the account's 20"}, r.Missed())
}

func TestTimeToZeroIsTheWorstOfEveryEmptySpell(t *testing.T) {
	jobs := []sqsemu.Fate{{SentAt: at(0), SettledAt: at(10)}, {SentAt: at(30), SettledAt: at(40)}}
	toZero := func(firstStop, secondStop time.Time) time.Duration {
		return longestToZero(jobs, []machine{{launched: at(1), stopped: firstStop}, {launched: at(31), stopped: secondStop}}, at(90))
	}
	assert.Equal(t, 7*time.Minute, toZero(at(17), at(42)))
	assert.Equal(t, 20*time.Minute, toZero(at(41), at(42)), "a spell ends with the next message")
	assert.Equal(t, 50*time.Minute, toZero(at(11), time.Time{}), "a machine never stopped")
}

func TestOnlyAStopExcusesAReceiveThatRanNothing(t *testing.T) {
	machines := []machine{{id: "stopping", stopped: at(1)}, {id: "killed", stopped: at(1)}, {id: "stays", stopped: at(9)}, {id: "alive"}}
	runs := []ledger.Run{{Job: "job", Machine: "killed", Start: at(1)}}
	for caller, want := range map[string]int{"stopping": 1, "killed": 0, "stays": 0, "alive": 0} {
		job := sqsemu.Fate{ID: "job", Receives: []sqsemu.Receive{{Caller: caller, At: at(1)}}}
		assert.Equal(t, want, lostToStops(job, runs, machines), caller)
	}
}
