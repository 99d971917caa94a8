// Command sim runs the fleet simulation, prints its results as Markdown tables,
// and draws one day. Run it with `make sim`; docs/simulation.md explains it.
//
// It exits with 1 if Holdfast broke a promise or the simulation failed, and with 2 for a bad flag.
package main

import (
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"testing"

	"github.com/holdfast/holdfast/internal/testground/testenv"
)

const (
	exitBroken = 1
	exitUsage  = 2

	// gcPercent trades memory for time: a day makes much garbage and keeps little.
	gcPercent = 400
)

func main() {
	testenv.Seal()
	debug.SetGCPercent(gcPercent)
	args := os.Args[1:]
	os.Args = os.Args[:1]
	// Virtual time is only to be had inside a test, so the command runs as one.
	testing.Main(nil, []testing.InternalTest{{Name: "Simulation", F: func(t *testing.T) {
		if code := run(t, args, os.Stdout, os.Stderr); !t.Failed() {
			os.Exit(code)
		}
	}}}, nil, nil)
}

func run(t *testing.T, args []string, stdout, stderr io.Writer) int {
	opts, err := parse(args, stdout)
	if err != nil {
		fmt.Fprintf(stderr, "sim: %v\n", err)
		return exitUsage
	}
	if opts == nil {
		return 0
	}
	var v verdict
	if len(opts.crowds) > 0 {
		runCrowds(t, *opts, &v, stdout, stderr)
		return v.announce(stdout)
	}
	if opts.days {
		err = runDays(t, *opts, &v, stdout, stderr)
	}
	if opts.trouble && err == nil {
		err = runTrouble(t, *opts, &v, stdout, stderr)
	}
	if err != nil {
		fmt.Fprintf(stderr, "sim: %v\n", err)
		return exitBroken
	}
	return v.announce(stdout)
}

// verdict collects what went wrong. A missed target is reported, and only a broken promise fails the run.
type verdict struct{ broken, missed []string }

func (v *verdict) note(where string, broken, missed []string) {
	for _, what := range broken {
		v.broken = append(v.broken, where+": "+what)
	}
	for _, what := range missed {
		v.missed = append(v.missed, where+": "+what)
	}
}

func (v *verdict) announce(w io.Writer) (exitCode int) {
	fmt.Fprintln(w)
	for _, line := range v.missed {
		fmt.Fprintln(w, "Missed target:", line)
	}
	for _, line := range v.broken {
		fmt.Fprintln(w, "BROKEN PROMISE:", line)
	}
	if len(v.broken) > 0 {
		return exitBroken
	}
	fmt.Fprintln(w, "Holdfast broke no promise. Every figure is simulated.")
	return 0
}
