package main

import (
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testground/sim"
)

// runCrowds runs one crowd at a time, so that the process's time and memory are that crowd's.
func runCrowds(t *testing.T, opts options, v *verdict, stdout, stderr io.Writer) {
	var rows [][]string
	crowds := opts.allCrowds()
	for i, c := range crowds {
		jobs := "long"
		if c.Trickle {
			jobs = "trickle"
		}
		before := cpuTime()
		r := sim.RunCrowd(t, c)
		cpu := cpuTime() - before

		var uses []string
		for _, u := range r.Use {
			uses = append(uses, fmt.Sprintf("%s %.1f of %v", u.Throttle, u.Rate, u.Refill))
		}
		rows = append(rows, []string{
			string(c.Platform), jobs, count(c.Workers), count(r.Finished), count(r.Killed),
			span(r.Deployment.End - r.Deployment.Start), span(r.ScaleIn), strings.Join(uses, "; "),
			fmt.Sprintf("%.0f ms", 1000*cpu.Seconds()/r.Paid.Hours()), fmt.Sprintf("%d KiB", r.Memory/int64(c.Workers)/1024),
		})
		where := fmt.Sprintf("%s, %s, %d workers", c.Platform, jobs, c.Workers)
		v.note(where, r.Broken(), r.Missed())
		fmt.Fprintf(stderr, "[%d/%d] %s\n", i+1, len(crowds), where)
	}
	printTable(stdout, []string{
		"Platform", "Jobs", "Workers", "Done", "Killed", "Deployment", "Scale-in", "Steady calls a second", "CPU per worker-hour", "Memory per worker",
	}, rows)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // which fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
