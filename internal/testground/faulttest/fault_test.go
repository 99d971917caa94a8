package faulttest_test

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/testground/testenv"
)

var (
	first = flag.Uint64("first", 1, "the first seed")
	seeds = flag.Uint64("seeds", 10, "how many seeds to run")
	logs  = flag.Bool("logs", false, "print the workers' logs for a seed that fails")
	show  = flag.String("show", "", "fail each seed that needs an excuse with this text in it, to see a case")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // a seed's heap is small, and collecting it would take a fifth of the time
	testenv.Main(m)
}

func TestPromisesHoldUnderSeededFaults(t *testing.T) { runSeeds(t, *first, *seeds) }

func TestPromisesHoldOnMoreSeeds(t *testing.T) {
	testenv.Slow(t)
	runSeeds(t, *first+*seeds, 64)
}

// runSeeds runs every seed, whether or not others fail, and logs what they saw in all.
func runSeeds(t *testing.T, first, n uint64) {
	var (
		mu      sync.Mutex
		total   = tally{}
		running errgroup.Group
	)
	running.SetLimit(runtime.GOMAXPROCS(0))
	for seed := first; seed < first+n; seed++ {
		running.Go(func() error {
			if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
				seen := tally{}
				defer func() { // even if the seed fails
					mu.Lock()
					defer mu.Unlock()
					total.add(seen)
				}()
				runSeed(t, seed, seen)
			}) {
				fmt.Println("seed", seed, "failed") // at once, since the details wait for the last seed
			}
			return nil
		})
	}
	_ = running.Wait() // failures go through t
	t.Logf("%d seeds saw:\n%v", n, total)
	checkCaps(t, total, int(n))
}

func runSeed(t *testing.T, seed uint64, seen tally) {
	defer func() {
		if p := recover(); p != nil { // synctest's way to say that goroutines remain
			t.Errorf("no goroutine remains: %v", p)
		}
	}()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("seed %d: %+v", seed, newPlan(seed))
		}
	})
	synctest.Test(t, func(t *testing.T) { newTrial(t, seed, seen).run() })
}

// tally counts what happened, to show that the faults bite and how often each excuse was needed.
type tally map[string]int

func (t tally) add(more tally) {
	for what, n := range more {
		t[what] += n
	}
}

func (t tally) String() string {
	var text strings.Builder
	for _, what := range slices.Sorted(maps.Keys(t)) {
		fmt.Fprintf(&text, "%9d  %s\n", t[what], what)
	}
	return text.String()
}
