package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/emulator/ledger"
)

// Holdfast's targets for the reference scenario.
const (
	scalerCost, policyCost = 1.08, 1.20 // at concurrency 1
	deploymentTarget       = 40 * time.Minute
	toZeroTarget           = 3 * time.Minute  // under the scaler
	waitTarget             = 10 * time.Minute // the p99, under the scaler at concurrency 8
)

// The scaler's targets when the reference's jobs checkpoint.
const (
	targetCheckpoint              = 30 * time.Second
	movingCost, movingCostAtEight = 1.09, 1.52
	movingDeploymentTarget        = 8 * time.Minute
	targetSpot                    = 30 * time.Minute
	doneTwiceTarget               = 0.005 // with targetSpot
)

// faults collects sentences.
type faults []string

func (f *faults) unless(ok bool, format string, args ...any) {
	if !ok {
		*f = append(*f, fmt.Sprintf(format, args...))
	}
}

// Broken lists the promises that Holdfast broke. The other set-ups make none.
func (r Result) Broken() []string {
	if !r.Scenario.Setup.Holdfast() {
		return nil
	}
	var reclaimed, late int
	for _, k := range r.Kills {
		if k.Spot {
			reclaimed++
		}
		if k.Late {
			late++
		}
	}
	var f faults
	f.unless(r.Killed <= reclaimed, "jobs killed, other than by Spot: %d", r.Killed-reclaimed)
	f.unless(r.Repeated <= reclaimed, "jobs repeated, other than for Spot: %d", r.Repeated-reclaimed)
	f.unless(r.Lost == 0, "jobs lost: %d", r.Lost)
	f.unless(r.DeadLettered <= r.Exhausted, "jobs dead-lettered with an attempt wasted: %d", r.DeadLettered-r.Exhausted)
	f.unless(r.BadDeadLettered == r.Bad, "%d bad jobs left %d dead letters", r.Bad, r.BadDeadLettered)
	f.unless(late == 0, "jobs still hidden when Spot took their machine: %d", late)
	f.unless(r.Stuck == 0, "jobs never done: %d", r.Stuck)
	f.unless(r.Left == 0, "machines never stopped: %d", r.Left)
	f.unless(!r.Deploying, "a deployment never ended")
	f.unless(r.Crash == nil, "a worker failed: %v", r.Crash)
	return f
}

// Missed lists the targets that Holdfast missed. They are set for the reference scenario
// on any platform and seed, and for it with targetCheckpoint, and then also with targetSpot.
func (r Result) Missed() []string {
	s, reference := r.Scenario, Reference()
	reference.Platform, reference.Setup, reference.Concurrency, reference.Seed = s.Platform, s.Setup, s.Concurrency, s.Seed
	checkpointing := reference
	checkpointing.Checkpoint = targetCheckpoint
	onSpot := checkpointing
	onSpot.SpotEvery = targetSpot

	var f faults
	switch {
	case s == reference && s.Setup == Policy:
		r.checkCost(&f, map[int]float64{1: policyCost})
		r.checkDeployments(&f, deploymentTarget)
	case s.Setup != Scaler:
	case s == reference:
		r.checkCost(&f, map[int]float64{1: scalerCost})
		r.checkDeployments(&f, deploymentTarget)
		f.unless(r.ToZero <= toZeroTarget, "the fleet took %v to reach zero, above %v", r.ToZero.Round(time.Second), toZeroTarget)
		waits := r.Waits
		if s.Platform == ECS || s.Platform == HarshECS { // where a deployment keeps new workers from working
			waits = r.WaitsOutside
		}
		p99 := percentile(slices.Sorted(slices.Values(waits)), 99)
		f.unless(s.Concurrency != 8 || p99 <= waitTarget, "the p99 wait is %v, above %v", p99.Round(time.Second), waitTarget)
	case s == checkpointing:
		r.checkCost(&f, map[int]float64{1: movingCost, 8: movingCostAtEight})
		r.checkDeployments(&f, movingDeploymentTarget)
	case s == onSpot:
		f.unless(r.DoneTwice() <= doneTwiceTarget, "%.2f%% of the work was done twice, above %v%%", 100*r.DoneTwice(), 100*doneTwiceTarget)
		f.unless(r.DeadLettered == 0, "jobs dead-lettered: %d", r.DeadLettered)
	}
	return f
}

// checkCost takes the target for each concurrency that has one.
func (r Result) checkCost(f *faults, targets map[int]float64) {
	target, ok := targets[r.Scenario.Concurrency]
	f.unless(!ok || r.Cost() <= target, "paid ÷ useful time is %.3f, above %.2f", r.Cost(), target)
}

func (r Result) checkDeployments(f *faults, target time.Duration) {
	longest, failed := r.LongestDeployment()
	f.unless(longest <= target && !failed, "a deployment failed or outlasted %v: the longest took %v", target, longest.Round(time.Second))
}

// Broken lists the promises that Holdfast broke in a crowd.
func (r CrowdResult) Broken() []string {
	var f faults
	f.unless(r.Finished > 0, "no job was done")
	f.unless(r.Tally == ledger.Tally{Finished: r.Finished},
		"jobs killed: %d, repeated: %d, lost: %d, dead-lettered: %d", r.Killed, r.Repeated, r.Lost, r.DeadLettered)
	f.unless(!r.Deployment.Failed, "the deployment failed or never ended")
	f.unless(r.Surplus == 0, "surplus machines never stopped: %d", r.Surplus)
	f.unless(r.Crash == nil, "a worker failed: %v", r.Crash)
	return f
}

// Missed lists the published throttles of which a steady crowd used half or more.
func (r CrowdResult) Missed() []string {
	var f faults
	for _, u := range r.Use {
		f.unless(!u.Published || u.Rate < u.Refill/2, "%s took %.1f calls a second, of the account's %v", u.Throttle, u.Rate, u.Refill)
	}
	return f
}
