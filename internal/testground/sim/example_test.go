package sim_test

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/internal/testground/sim"
)

// Every set-up meets the same jobs and deployments, since the seed alone draws them.
func ExampleWorkload_Plan() {
	plan := sim.Reference().Plan(1)
	fmt.Println(len(plan.Jobs), "jobs in", len(plan.Bursts), "bursts")
	for _, at := range plan.Deployments {
		fmt.Println("deployment at", at.Round(time.Minute))
	}
	// Output:
	// 1000 jobs in 8 bursts
	// deployment at 4h7m0s
	// deployment at 13h8m0s
	// deployment at 20h6m0s
}

// The results would come from [sim.Run], one for each seed.
func ExampleSummarize() {
	s := sim.Summarize([]sim.Result{
		{Tally: ledger.Tally{Killed: 1}, Paid: 11 * time.Hour, Useful: 10 * time.Hour, Waits: []time.Duration{time.Minute, time.Hour}},
		{Tally: ledger.Tally{Killed: 2}, Paid: 39 * time.Hour, Useful: 30 * time.Hour, Waits: []time.Duration{2 * time.Minute}},
	})
	fmt.Println("killed:", s.Killed)
	fmt.Println("paid ÷ useful:", s.Cost, "and at worst", s.WorstCost)
	fmt.Println("median wait:", s.MedianWait, "p99:", s.P99Wait)
	// Output:
	// killed: 3
	// paid ÷ useful: 1.25 and at worst 1.3
	// median wait: 2m0s p99: 1h0m0s
}
