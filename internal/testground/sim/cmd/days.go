package main

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/testground/sim"
)

// runDays plays every seed on every fleet.
func runDays(t *testing.T, opts options, v *verdict, stdout, stderr io.Writer) error {
	printWorkload(stdout, opts)
	results, err := playAll(t, opts.scenarios(), stderr)
	if err != nil {
		return err
	}
	var summaries []sim.Summary
	for ofFleet := range slices.Chunk(results, opts.seeds) {
		summaries = append(summaries, sim.Summarize(ofFleet))
	}
	for _, r := range results {
		v.note(describe(r.Scenario), r.Broken(), r.Missed())
	}
	printDays(stdout, opts.base, summaries)
	if opts.svg == "" {
		return nil
	}
	// The first fleets differ only in their set-up.
	days := slices.Compact([]*sim.Result{&results[0], &results[(len(opts.setups)-1)*opts.seeds]})
	if err := drawDays(opts.svg, days); err != nil {
		return fmt.Errorf("drawing the day: %w", err)
	}
	fmt.Fprintln(stderr, "Drew", opts.svg)
	return nil
}

// playAll returns the results in the order of the scenarios.
func playAll(t *testing.T, scenarios []sim.Scenario, progress io.Writer) ([]sim.Result, error) {
	results := make([]sim.Result, len(scenarios))
	var mu sync.Mutex
	done := 0
	g, ctx := errgroup.WithContext(t.Context())
	g.SetLimit(runtime.GOMAXPROCS(0))
	for i, s := range scenarios {
		g.Go(func() (err error) {
			if ctx.Err() != nil {
				return nil
			}
			t.Run(describe(s), func(t *testing.T) { results[i], err = sim.Run(t, s) })
			if err != nil {
				return fmt.Errorf("%s: %w", describe(s), err)
			}
			mu.Lock()
			defer mu.Unlock()
			done++
			fmt.Fprintf(progress, "[%d/%d] %s\n", done, len(scenarios), describe(s))
			return nil
		})
	}
	return results, g.Wait()
}

func describe(s sim.Scenario) string {
	return fmt.Sprintf("%s, %s, concurrency %d, seed %d", s.Platform, s.Setup, s.Concurrency, s.Seed)
}

func printWorkload(w io.Writer, opts options) {
	s := opts.base
	fmt.Fprintf(w, "%d jobs of %v to %v (mean %v) over %v, with %d deployments, on up to %d workers; seeds %d to %d.\n",
		s.Jobs, s.Shortest, s.Longest, s.MeanJob().Round(time.Millisecond), s.Span, s.Deployments, s.Workers, s.Seed, s.Seed+uint64(opts.seeds-1))
	fmt.Fprint(w, "Job counts are sums over the seeds. Worker-hours and calls are means.\n\n")
}

func printDays(w io.Writer, day sim.Scenario, summaries []sim.Summary) {
	header := []string{
		"Platform", "Slots", "Set-up", "Killed", "Repeated", "Lost", "Dead-lettered", "Work done twice",
		"Paid ÷ useful (worst)", "Worker-hours", "Median wait", "p99 wait", "p99 outside deployments", "Longest deployment", "To zero", "AWS calls",
	}
	if day.Checkpoint > 0 {
		header = append(header, "Moves")
	}
	if day.SpotEvery > 0 {
		header = append(header, "Killed by Spot", "Slowest return")
	}
	var rows [][]string
	for _, s := range summaries {
		deployment := span(s.Deployment)
		if s.FailedDeployments > 0 {
			deployment += fmt.Sprintf(" (%d failed)", s.FailedDeployments)
		}
		row := []string{
			string(s.Platform), count(s.Concurrency), string(s.Setup),
			count(s.Killed), count(s.Repeated), count(s.Lost), count(s.DeadLettered), fmt.Sprintf("%.2f%%", 100*s.DoneTwice),
			fmt.Sprintf("%.3f (%.3f)", s.Cost, s.WorstCost), fmt.Sprintf("%.1f", s.Paid.Hours()),
			span(s.MedianWait), span(s.P99Wait), span(s.P99WaitOutside), deployment, span(s.ToZero), count(s.Calls),
		}
		if day.Checkpoint > 0 {
			row = append(row, count(s.Moved))
		}
		if day.SpotEvery > 0 {
			row = append(row, count(s.Reclaimed), span(s.SlowestBack))
		}
		rows = append(rows, row)
	}
	printTable(w, header, rows)
}
