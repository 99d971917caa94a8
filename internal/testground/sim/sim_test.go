package sim_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/internal/testground/sim"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const smallJobs = 12

// small is one burst of the reference's jobs, with a deployment in it.
func small(platform sim.Platform, setup sim.Setup, concurrency int) sim.Scenario {
	s := sim.Reference()
	s.Jobs, s.Span, s.Bursts, s.Deployments, s.Workers = smallJobs, time.Hour, 1, 1, 4
	s.Platform, s.Setup, s.Concurrency = platform, setup, concurrency
	return s
}

func play(t *testing.T, s sim.Scenario) sim.Result {
	t.Helper()
	r, err := sim.Run(t, s)
	require.NoError(t, err)
	return r
}

func TestHoldfastRunsEveryJobOnceThroughADeploymentAndScaleIn(t *testing.T) {
	for i, s := range []sim.Scenario{
		small(sim.ECS, sim.Scaler, 1), small(sim.ECS, sim.Policy, 8), small(sim.StrictECS, sim.Policy, 1), small(sim.ASG, sim.Scaler, 8),
		small(sim.HarshECS, sim.Scaler, 1),
	} {
		t.Run(fmt.Sprint(s.Platform, " ", s.Setup, " ", s.Concurrency), func(t *testing.T) {
			if i > 0 {
				testenv.Slow(t)
			}
			r := play(t, s)
			assert.Equal(t, ledger.Tally{Finished: smallJobs}, r.Tally)
			assert.Empty(t, r.Broken())
			assert.Len(t, r.Waits, smallJobs)
			assert.Greater(t, r.Cost(), 1.0)

			longest, failed := r.LongestDeployment()
			assert.False(t, failed)
			assert.Greater(t, longest, 5*time.Minute, "it waited for running jobs")
			assert.Less(t, longest, 40*time.Minute)
			assert.True(t, slices.ContainsFunc(r.Timeline, func(s sim.Sample) bool { return s.Protected > 0 }))
			assert.Zero(t, r.Timeline[len(r.Timeline)-1].Workers)
			if s.Setup == sim.Scaler {
				assert.Less(t, r.ToZero, 3*time.Minute)
			}
		})
	}
}

func TestJobsThatCheckpointMoveInsteadOfDelayingADeployment(t *testing.T) {
	for i, platform := range []sim.Platform{sim.ECS, sim.HarshECS, sim.ASG} {
		t.Run(string(platform), func(t *testing.T) {
			if i > 0 {
				testenv.Slow(t)
			}
			s := small(platform, sim.Policy, 8)
			s.Checkpoint = 30 * time.Second
			r := play(t, s)
			assert.Positive(t, r.Moved)
			assert.Equal(t, ledger.Tally{Finished: smallJobs, Moved: r.Moved}, r.Tally)
			assert.Zero(t, r.DoneTwice())
			assert.Empty(t, r.Broken())
			longest, _ := r.LongestDeployment()
			assert.Less(t, longest, 8*time.Minute)
		})
	}
}

// No new task may work until the last old job has moved, so each move leaves fewer messages in flight and more waiting.
func TestTheLastJobsMoveTooThoughNoNewTaskMayWork(t *testing.T) {
	s := small(sim.HarshECS, sim.Scaler, 1)
	s.Jobs, s.Workers, s.Checkpoint = 16, 5, 30*time.Second
	s.Shortest, s.Longest = 25*time.Minute, 25*time.Minute
	r := play(t, s)
	assert.Equal(t, ledger.Tally{Finished: s.Jobs, Moved: r.Moved}, r.Tally)
	longest, _ := r.LongestDeployment()
	assert.Less(t, longest, 8*time.Minute)
}

func TestAnOutageDeadLettersOnlyTheBadJobsAndTheFleetReturnsToZero(t *testing.T) {
	for i, s := range []sim.Scenario{small(sim.ECS, sim.Scaler, 8), small(sim.ASG, sim.Policy, 1)} {
		t.Run(string(s.Platform), func(t *testing.T) {
			if i > 0 {
				testenv.Slow(t)
			}
			s.Outage, s.BadShare = 30*time.Minute, 2.0/smallJobs
			r := play(t, s)
			assert.Equal(t, ledger.Tally{Finished: smallJobs - 2}, r.Tally)
			assert.Equal(t, 2, r.BadDeadLettered)
			assert.Greater(t, r.SlowestBad, time.Hour)
			assert.Positive(t, r.DoneTwice(), "the outage ended running jobs")
			assert.Empty(t, r.Broken())
		})
	}
}

func TestWithoutProtectionTheSameJobsAreKilled(t *testing.T) {
	for _, platform := range []sim.Platform{sim.ECS, sim.ASG} {
		r := play(t, small(platform, sim.Unprotected, 1))
		assert.Positive(t, r.Killed, platform)
		assert.Len(t, r.Kills, r.Killed, platform)
		assert.Equal(t, r.Killed, r.Repeated+r.Exhausted, "%s: a killed job runs again while it has attempts", platform)
		assert.Empty(t, r.Broken(), "it promises nothing")
	}
}

func TestHandWrittenProtectionIsNoStrawMan(t *testing.T) {
	r := play(t, small(sim.ASG, sim.HandWritten, 1))
	assert.Positive(t, r.Calls["autoscaling:SetInstanceProtection"])
	assert.Less(t, r.Killed, play(t, small(sim.ASG, sim.Unprotected, 1)).Killed)
}

func TestScalingInOnlyWhenIdleLeavesDeploymentsAsTheOnlyKiller(t *testing.T) {
	s := small(sim.ECS, sim.WhenIdle, 1)
	s.Jobs, s.Workers = 40, 40
	assert.Positive(t, play(t, s).Killed)

	s.Deployments = 0
	r := play(t, s)
	assert.Equal(t, ledger.Tally{Finished: s.Jobs}, r.Tally)
	assert.Zero(t, r.Left)

	s.Setup = sim.Unprotected
	r = play(t, s)
	assert.Positive(t, r.Killed, "target tracking scales in under running jobs")
	assert.Positive(t, r.DoneTwice())
}

func TestOnlyAWorkerThatReadsTheRefusalSurvivesTheHarshestECS(t *testing.T) {
	testenv.Slow(t)
	s := small(sim.HarshECS, sim.HandChecked, 1)
	s.Jobs = 30
	assert.Zero(t, play(t, s).Killed)
	s.Setup = sim.HandWritten
	assert.Positive(t, play(t, s).Killed)
}

func TestADayWaitsForABakeThatOutlastsItsJobs(t *testing.T) {
	testenv.Slow(t)
	s := small(sim.ECS, sim.Policy, 8)
	s.Strategy, s.Bake = sim.BlueGreen, 2*time.Hour
	r := play(t, s)
	assert.Empty(t, r.Broken())
	longest, failed := r.LongestDeployment()
	assert.False(t, failed)
	assert.InDelta(t, 122, longest.Minutes(), 3)
}

func TestAJobThatSpotInterruptsIsBackBeforeItsMachineIsGone(t *testing.T) {
	testenv.Slow(t)
	for _, platform := range []sim.Platform{sim.ECS, sim.ASG} {
		s := small(platform, sim.Policy, 1)
		s.Deployments, s.SpotEvery = 0, 4*time.Minute
		r := play(t, s)
		require.NotEmpty(t, r.Kills, platform)
		for _, k := range r.Kills {
			assert.True(t, k.Spot && !k.Late, "%s: %+v", platform, k)
		}
		assert.Empty(t, r.Broken(), platform)

		s.Setup = sim.Unprotected
		assert.True(t, slices.ContainsFunc(play(t, s).Kills, func(k sim.Kill) bool { return k.Late }), "%s: a plain worker's job stays hidden", platform)
	}
}

func TestACrowdIsDeployedAndHalvedWithoutAKill(t *testing.T) {
	testenv.Slow(t)
	for _, c := range []sim.Crowd{{Platform: sim.ECS, Workers: 4}, {Platform: sim.ASG, Workers: 4, Trickle: true}} {
		r := sim.RunCrowd(t, c)
		assert.Empty(t, r.Broken(), c)
		assert.Empty(t, r.Missed(), c)
		assert.Greater(t, r.Deployment.End, r.Deployment.Start, c)
		assert.Positive(t, r.ScaleIn, c)
		assert.Positive(t, r.Use[1].Rate, "%v: the workers survey their fleet", c)
	}
}

func TestASeedFixesThePlan(t *testing.T) {
	load := sim.Reference().Workload
	first := load.Plan(1)
	assert.Equal(t, first, load.Plan(1))
	assert.NotEqual(t, first, load.Plan(2))
}

func TestTheReferenceHasBurstsATrickleAndTwoDeploymentsInBursts(t *testing.T) {
	load := sim.Reference().Workload
	for seed := range uint64(20) {
		plan := load.Plan(seed)
		inBurst := func(at, length time.Duration) bool {
			return slices.ContainsFunc(plan.Bursts, func(b time.Duration) bool { return at >= b && at <= b+length })
		}
		trickle := slices.DeleteFunc(slices.Clone(plan.Jobs), func(j sim.Job) bool { return inBurst(j.At, 10*time.Minute) })
		assert.InDelta(t, 90, len(trickle), 10)
		quiet := slices.DeleteFunc(plan.Deployments, func(at time.Duration) bool { return inBurst(at, 20*time.Minute) })
		assert.LessOrEqual(t, len(quiet), 1)
		assert.False(t, slices.ContainsFunc(plan.Jobs, func(j sim.Job) bool {
			return j.At > load.Span || j.Length < load.Shortest || j.Length > load.Longest
		}))
	}
}
