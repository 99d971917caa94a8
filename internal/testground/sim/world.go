package sim

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/internal/emulator/scalingemu"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

const (
	// maxReceives leaves little room for wasted attempts.
	maxReceives = 3

	// A call takes between these times in each direction, as within one Region.
	// One in slowEvery takes up to slowest more, which opens the races.
	fastest, usual, slowest = 5 * time.Millisecond, 40 * time.Millisecond, 2 * time.Second
	slowEvery               = 100
)

var silent = slog.New(slog.DiscardHandler)

// world is an account with one queue and one fleet, which starts at zero.
type world struct {
	*emulator.Cloud
	cfg     Fleet
	began   time.Time
	sqs     *sqsemu.Service
	queue   *sqsemu.Queue
	metrics *scalingemu.Service
	fleet   fleet
	ledger  ledger.Ledger
	trouble trouble
	sent    int // jobs so far

	mu      sync.Mutex
	offered map[string][]time.Time // when each job became visible
	crashes []error                // what Holdfast's programs failed with, unasked
	scaler  error
}

func newWorld(cfg Fleet) *world {
	w := &world{Cloud: emulator.New(), cfg: cfg, began: time.Now(), offered: map[string][]time.Time{}}
	w.Inject(latency)
	w.sqs = sqsemu.New(w.Cloud)
	w.queue = w.sqs.Create("jobs", sqsemu.QueueConfig{Visibility: plainLease, MaxReceives: maxReceives, Observe: w.observe})
	w.metrics = scalingemu.New(w.Cloud, scalingemu.Options{GradualScaleIn: cfg.ScaleIn == Gradual})
	w.metrics.AddQueue(w.queue)
	if cfg.Platform == ASG {
		w.fleet = newGroup(w)
	} else {
		w.fleet = newService(w)
	}
	return w
}

func latency(c emulator.Call) emulator.Fault {
	if isLocal(c.Action) {
		return emulator.Fault{}
	}
	leg := func() time.Duration {
		if rand.N(2*slowEvery) == 0 {
			return usual + rand.N(slowest)
		}
		return fastest + rand.N(usual-fastest)
	}
	return emulator.Fault{Delay: leg(), ReplyDelay: leg()}
}

// isLocal reports whether a call stays on its machine. The ECS call behind an agent's is counted apart.
func isLocal(action string) bool {
	return strings.HasPrefix(action, "imds:") || strings.HasPrefix(action, "agent:")
}

func (w *world) observe(f sqsemu.Fate) {
	if f.State == sqsemu.Visible {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.offered[f.Body] = append(w.offered[f.Body], time.Now())
	}
}

func (w *world) now() time.Duration { return time.Since(w.began) }

// program is what every machine runs.
func (w *world) program(ctx context.Context, p *emulator.Process) error {
	if !w.cfg.Setup.Holdfast() {
		newPlainWorker(w, p).run(ctx)
		return nil
	}
	err := w.holdfast(ctx, p)
	if err != nil && ctx.Err() == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.crashes = append(w.crashes, err)
	}
	return err
}

// holdfast is the README's program, with every default.
func (w *world) holdfast(ctx context.Context, p *emulator.Process) error {
	guard, err := protect.Detect(ctx, p.Config(), protect.Config{Logger: silent})
	if err != nil {
		return err
	}
	defer guard.Close()
	jobs, err := worker.New(w.sqs.Client(p), w.handler(p), worker.Config{
		Queue: w.queue.Name, Concurrency: w.cfg.Concurrency, Protector: guard, Logger: silent,
	})
	if err != nil {
		return err
	}
	return lifecycle.Run(ctx, p.Config(), lifecycle.Config{Logger: silent}, jobs)
}

// deploy replaces every machine, and returns when that has ended or ctx has.
func (w *world) deploy(ctx context.Context) Deployment {
	d := Deployment{Start: w.now()}
	w.fleet.Deploy(w.program)
	for w.fleet.Deploying() && backoff.Sleep(ctx, checkInterval) { //nolint:revive // the condition does the waiting
	}
	d.End, d.Failed = w.now(), w.fleet.Deploying() || w.fleet.gaveUp()
	return d
}

func (w *world) census() Sample {
	s := Sample{At: w.now(), Backlog: w.queue.Depth().Visible}
	for _, m := range w.fleet.live() {
		s.Workers++
		if m.protected {
			s.Protected++
		}
	}
	return s
}

func (w *world) crash() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return errors.Join(w.crashes[:min(1, len(w.crashes))]...)
}
