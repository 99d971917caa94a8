package sim

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/testground/emulator/ledger"
)

// Holdfast's targets for the reference scenario.
const (
	scalerCost, policyCost = 1.08, 1.20 // at concurrency 1
	deploymentTarget       = 40 * time.Minute
	toZeroTarget           = 3 * time.Minute // under the scaler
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
	f.unless(late == 0, "jobs still hidden when Spot took their machine: %d", late)
	f.unless(r.Stuck == 0, "jobs never done: %d", r.Stuck)
	f.unless(r.Left == 0, "machines never stopped: %d", r.Left)
	f.unless(!r.Deploying, "a deployment never ended")
	f.unless(r.Crash == nil, "a worker failed: %v", r.Crash)
	return f
}

// Missed lists the targets that Holdfast missed. They are set for the reference
// scenario alone, on any platform, at any concurrency and with any seed.
func (r Result) Missed() []string {
	s, reference := r.Scenario, Reference()
	reference.Platform, reference.Setup, reference.Concurrency, reference.Seed = s.Platform, s.Setup, s.Concurrency, s.Seed
	if s != reference || !s.Setup.Holdfast() {
		return nil
	}
	cost := policyCost
	if s.Setup == Scaler {
		cost = scalerCost
	}
	longest, failed := r.LongestDeployment()
	var f faults
	f.unless(s.Concurrency > 1 || r.Cost() <= cost, "paid ÷ useful time is %.3f, above %.2f", r.Cost(), cost)
	f.unless(longest <= deploymentTarget && !failed, "a deployment failed or outlasted %v: the longest took %v", deploymentTarget, longest.Round(time.Second))
	f.unless(s.Setup != Scaler || r.ToZero <= toZeroTarget, "the fleet took %v to reach zero, above %v", r.ToZero.Round(time.Second), toZeroTarget)
	return f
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
