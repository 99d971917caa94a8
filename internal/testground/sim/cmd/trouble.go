package main

import (
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testground/sim"
)

// troubleCase is one workload of the table.
type troubleCase struct {
	name  string
	load  sim.Workload
	alone bool // it has one job, so the slots change nothing and the cost has no base
}

func troubleCases(day sim.Workload) []troubleCase {
	day.Outage, day.BadShare = 30*time.Minute, 0.01
	one := sim.Workload{Jobs: 1, Shortest: day.MeanJob(), Longest: day.MeanJob()}
	bad, deferred := one, one
	bad.BadShare, deferred.Defer = 1, 72*time.Hour
	return []troubleCase{{"an outage, 1% bad", day, false}, {"one bad message", bad, true}, {"one Defer of 3 days", deferred, true}}
}

// runTrouble plays each case on Holdfast's set-ups.
func runTrouble(t *testing.T, opts options, v *verdict, stdout, stderr io.Writer) error {
	opts.setups = slices.DeleteFunc(slices.Clone(opts.setups), func(s sim.Setup) bool { return !s.Holdfast() })
	var rows [][]string
	for _, c := range troubleCases(opts.base.Workload) {
		each := opts
		each.base.Workload = c.load
		if c.alone {
			each.concurrencies = opts.concurrencies[:1]
		}
		results, err := playAll(t, each.scenarios(), stderr)
		if err != nil {
			return err
		}
		for _, r := range results {
			v.note(c.name+", "+describe(r.Scenario), r.Broken(), nil)
		}
		for ofFleet := range slices.Chunk(results, opts.seeds) {
			rows = append(rows, c.row(sim.Summarize(ofFleet)))
		}
	}
	fmt.Fprint(stdout, "\nThe outage lasts 30 minutes. Job counts are sums over the seeds. Worker-hours and starts are means.\n\n")
	printTable(stdout, []string{
		"Trouble", "Platform", "Slots", "Set-up", "Done", "Healthy dead-lettered", "Bad dead-lettered", "Slowest dead letter",
		"Paid ÷ useful", "Worker-hours", "Machine starts", "Machines left", "Longest deployment",
	}, rows)
	return nil
}

func (c troubleCase) row(s sim.Summary) []string {
	cost := fmt.Sprintf("%.3f", s.Cost)
	if c.alone {
		cost = ""
	}
	return []string{
		c.name, string(s.Platform), count(s.Concurrency), string(s.Setup), count(s.Finished), count(s.DeadLettered),
		fmt.Sprint(s.BadDeadLettered, " of ", s.Bad), span(s.SlowestBad),
		cost, fmt.Sprintf("%.1f", s.Paid.Hours()), fmt.Sprintf("%.0f", s.Starts), count(s.Left), span(s.Deployment),
	}
}
