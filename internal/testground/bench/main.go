// Command bench measures Holdfast beside three other SQS consumers. Each is a
// process of its own that empties a queue of the emulator, over loopback. It also
// measures the producer beside a loop of SendMessage.
//
// It takes the names of the scenarios to run, or runs them all. It needs Linux.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"

	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func main() {
	log.SetFlags(0)
	rounds := flag.Int("rounds", 3, "trials of each consumer in each scenario")
	flag.Parse()
	testenv.Seal()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	chosen, err := choose(flag.Args())
	if err == nil {
		err = run(ctx, os.Stdout, chosen, max(1, *rounds))
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func choose(names []string) (chosen []scenario, _ error) {
	var known []string
	for _, s := range scenarios {
		known = append(known, s.name)
		if len(names) == 0 || slices.Contains(names, s.name) {
			chosen = append(chosen, s)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no scenario %q: want some of %v", name, known)
		}
	}
	return chosen, nil
}

func run(ctx context.Context, out io.Writer, chosen []scenario, rounds int) error {
	dir, err := os.MkdirTemp("", "holdfast-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if text, err := exec.CommandContext(ctx, "go", "build", "-o", dir, "./consumer/...").CombinedOutput(); err != nil {
		return fmt.Errorf("building the consumers: %w\n%s", err, text)
	}

	printHeader(out)
	for _, s := range chosen {
		if s.name == sendScenario {
			if err := compareSenders(ctx, out, s, rounds); err != nil {
				return err
			}
			continue
		}
		results := map[consumer][]result{}
		for round := 0; round < rounds && (round == 0 || !s.once); round++ {
			for _, c := range s.consumers { // in turn, so that a machine that drifts slows them all alike
				r, err := trial(ctx, dir, s, c)
				if err != nil {
					return err
				}
				results[c] = append(results[c], r)
			}
		}
		for _, c := range s.consumers {
			printRow(out, s, c.name, results[c])
		}
	}
	return nil
}
