package sim

import (
	"context"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ledger"
)

const (
	// settling lets every machine start and learn the size of its fleet.
	settling = 6 * time.Minute
	// steadySpell is a whole round of surveys in a group of a thousand.
	steadySpell = 5 * time.Minute
	// A trickle comes at random, and gives a worker one shortJob per trickleGap. That is
	// about the guard's linger, at which protection is turned on and off most often.
	shortJob, trickleGap = time.Second, 50 * time.Second
)

// Crowd is a large Holdfast fleet, alone in its account, with one job at a time
// on each worker. It works steadily, is deployed, and is then cut by half.
type Crowd struct {
	Platform Platform
	Workers  int
	// Trickle feeds it short jobs. Otherwise it has an endless backlog of the reference's long ones.
	Trickle bool
	Seed    uint64
}

// CrowdResult is what became of a crowd.
type CrowdResult struct {
	Crowd
	ledger.Tally
	Crash error // as in [Result]

	Deployment Deployment
	ScaleIn    time.Duration
	Surplus    int // machines that the scale-in never removed

	Use  []Use
	Paid time.Duration
	// Memory is the heap and stacks of the steady fleet, with the emulator's share, in bytes.
	// It means something only if the process does nothing else.
	Memory int64
}

// Use is how fast a steady fleet drew on one of the account's throttles, in calls a second.
type Use struct {
	Throttle     string
	Rate, Refill float64
	Published    bool // otherwise Refill is the emulator's guess
}

// RunCrowd is [Run] for a crowd.
func RunCrowd(t *testing.T, c Crowd) (r CrowdResult) {
	before := liveMemory()
	synctest.Test(t, func(*testing.T) {
		cfg := Reference().Fleet
		cfg.Platform, cfg.Workers = c.Platform, c.Workers
		w := newWorld(cfg)
		defer w.Close()

		ctx, cancel := context.WithCancel(context.Background())
		var feeder sync.WaitGroup
		defer feeder.Wait()
		defer cancel()
		w.fleet.SetDesired(c.Workers)
		feeder.Go(func() { c.feed(ctx, w) })

		time.Sleep(settling)
		r = CrowdResult{Crowd: c, Use: w.steadyUse(), Memory: liveMemory() - before}

		deploying, giveUp := context.WithTimeout(ctx, patience)
		defer giveUp()
		r.Deployment = w.deploy(deploying)
		r.ScaleIn, r.Surplus = w.cutTo(c.Workers / 2)
		r.Tally, r.Crash, r.Paid = w.tally(), w.crash(), paid(w.fleet.machines())
	})
	return r
}

func (c Crowd) feed(ctx context.Context, w *world) {
	random, jobs := rand.New(rand.NewPCG(c.Seed, jobStream)), Reference().Workload
	if c.Trickle {
		time.Sleep(w.cfg.Startup)
		for backoff.Sleep(ctx, time.Duration(random.ExpFloat64()*float64(trickleGap)/float64(c.Workers))) {
			w.send(Job{Length: shortJob})
		}
		return
	}
	for backoff.Sleep(ctx, checkInterval) {
		for range c.Workers - w.queue.Depth().Visible {
			w.send(Job{Length: between(random, jobs.Shortest, jobs.Longest)})
		}
	}
}

// steadyUse watches the fleet's calls for a spell. Calls that were throttled count too.
func (w *world) steadyUse() []Use {
	before := w.Calls()
	time.Sleep(steadySpell)
	rate := func(prefixes ...string) (perSecond float64) {
		for action, n := range w.Calls() {
			for _, prefix := range prefixes {
				if strings.HasPrefix(action, prefix) {
					perSecond += float64(n-before[action]) / steadySpell.Seconds()
				}
			}
		}
		return perSecond
	}
	if w.cfg.Platform == ASG {
		return []Use{
			{"protection", rate("autoscaling:Set", "autoscaling:Record", "autoscaling:Complete"), asgemu.DefaultPerSecond, false},
			{"reads", rate("autoscaling:Describe"), asgemu.DefaultPerSecond, false},
		}
	}
	return []Use{
		{"protection", rate("ecs:UpdateTaskProtection", "ecs:GetTaskProtection"), 80, true},
		{"service reads", rate("ecs:DescribeServices"), 20, true},
		{"task reads", rate("ecs:DescribeTasks", "ecs:ListTasks"), 20, true},
	}
}

// cutTo scales in, and returns once the surplus has gone or patience has run out.
func (w *world) cutTo(n int) (took time.Duration, surplus int) {
	began := time.Now()
	w.fleet.SetDesired(n)
	for w.census().Workers > n && time.Since(began) < patience {
		time.Sleep(checkInterval)
	}
	return time.Since(began), max(0, w.census().Workers-n)
}

func liveMemory() int64 {
	runtime.GC()
	runtime.GC() // the first only moves what is pooled to a second list
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc + m.StackInuse)
}
