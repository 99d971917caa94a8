package sim

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/emulator/ledger"
)

// Summary joins the results of one fleet over several seeds.
type Summary struct {
	Fleet
	ledger.Tally // summed

	Cost, WorstCost     float64       // paid ÷ useful time, over all seeds and on the dearest
	DoneTwice           float64       // as a share of the useful work
	Paid                time.Duration // the mean
	MedianWait, P99Wait time.Duration // over all finished jobs
	P99WaitOutside      time.Duration // over those that were sent outside a deployment
	Deployment          time.Duration // the longest
	FailedDeployments   int
	ToZero              time.Duration // the longest
	Calls               int           // the mean

	Starts float64 // the mean
	Left   int     // machines that never stopped, summed

	Bad, BadDeadLettered int           // summed
	SlowestBad           time.Duration // the longest

	Reclaimed   int           // the kills that were Spot's
	SlowestBack time.Duration // the longest [Kill.Back]
}

// Summarize takes at least one result, and all of one fleet.
func Summarize(results []Result) Summary {
	s := Summary{Fleet: results[0].Scenario.Fleet}
	var waits, outside []time.Duration
	var meanUseful, meanRedone time.Duration
	n := len(results)
	for _, r := range results {
		s.Finished += r.Finished
		s.Killed += r.Killed
		s.Moved += r.Moved
		s.Repeated += r.Repeated
		s.Lost += r.Lost
		s.DeadLettered += r.DeadLettered
		s.Starts, s.Left = s.Starts+float64(r.Starts)/float64(n), s.Left+r.Left
		s.Bad, s.BadDeadLettered, s.SlowestBad = s.Bad+r.Bad, s.BadDeadLettered+r.BadDeadLettered, max(s.SlowestBad, r.SlowestBad)
		s.Paid, meanUseful = s.Paid+r.Paid/time.Duration(n), meanUseful+r.Useful/time.Duration(n)
		meanRedone += r.Redone / time.Duration(n)
		s.WorstCost, s.ToZero = max(s.WorstCost, r.Cost()), max(s.ToZero, r.ToZero)
		waits, outside = append(waits, r.Waits...), append(outside, r.WaitsOutside...)
		for _, calls := range r.Calls {
			s.Calls += calls
		}
		for _, d := range r.Deployments {
			s.Deployment = max(s.Deployment, d.End-d.Start)
			if d.Failed {
				s.FailedDeployments++
			}
		}
		for _, k := range r.Kills {
			if k.Spot {
				s.Reclaimed, s.SlowestBack = s.Reclaimed+1, max(s.SlowestBack, k.Back)
			}
		}
	}
	s.Cost, s.Calls = float64(s.Paid)/float64(meanUseful), s.Calls/n
	s.DoneTwice = float64(meanRedone) / float64(meanUseful)
	slices.Sort(waits)
	slices.Sort(outside)
	s.MedianWait, s.P99Wait, s.P99WaitOutside = percentile(waits, 50), percentile(waits, 99), percentile(outside, 99)
	return s
}

// percentile is by nearest rank, and 0 of nothing.
func percentile(sorted []time.Duration, p int) time.Duration {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[(len(sorted)*p+99)/100-1]
}
