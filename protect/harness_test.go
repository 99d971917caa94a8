package protect_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var thorough = flag.Bool("thorough", false, "run the slow scenarios, and also those that take many seconds each")

func onlyIfThorough(t *testing.T, costly bool) {
	if costly && !*thorough {
		t.Skip("run with -thorough")
	}
}

func slow(t *testing.T) {
	if !*thorough {
		testenv.Slow(t)
	}
}

const (
	ecsProtection = "ecs:UpdateTaskProtection"
	asgProtection = "autoscaling:SetInstanceProtection"
)

const harshest = "while an old task is protected"

// readings are the ways in which DEPLOYMENT_BLOCKED can be understood.
var readings = map[string]ecsemu.Options{
	"per service":                  {},
	"per deployment":               {CountPerDeployment: true},
	"per service, renewals too":    {BlockRenewals: true, Patience: time.Minute},
	"per deployment, renewals too": {CountPerDeployment: true, BlockRenewals: true},
	harshest:                       {BlockWhileOldProtected: true, BlockRenewals: true},
	"a refusal ends the grant":     {CountPerDeployment: true, BlockRenewals: true, RefusalUnprotects: true},
}

// world is one account with a queue, on virtual time.
type world struct {
	*emulator.Cloud
	t      *testing.T
	sqs    *sqsemu.Service
	queue  *sqsemu.Queue
	ledger ledger.Ledger
	logs   testenv.Logs

	cfg         protect.Config
	concurrency int
	jobTimeout  time.Duration
	guards      sync.Map // by machine id
}

func simulate(t *testing.T, scenario func(t *testing.T, w *world)) {
	w := &world{}
	synctest.Test(t, func(t *testing.T) {
		w.Cloud, w.t = emulator.New(), t
		defer w.Close()
		w.sqs = sqsemu.New(w.Cloud)
		w.queue = w.sqs.Create("jobs", sqsemu.QueueConfig{MaxReceives: 3})
		w.cfg.Logger = w.logs.Logger()
		scenario(t, w)
	})
	if w.t.Skipped() { // which synctest would report as a pass
		t.SkipNow()
	}
}

func scenario(t *testing.T, name string, f func(t *testing.T, w *world)) {
	t.Run(name, func(t *testing.T) { simulate(t, f) })
}

// work is the program of a machine that runs the queue's jobs. A job's body is its length.
func (w *world) work(ctx context.Context, p *emulator.Process) error {
	guard, err := protect.Detect(ctx, p.Config(), w.cfg)
	if err != nil {
		return err
	}
	defer guard.Close()
	w.guards.Store(p.ID, guard)
	service, err := worker.New(w.sqs.Client(p), func(ctx context.Context, m *worker.Message) error {
		length, _ := time.ParseDuration(m.Body)
		return w.ledger.Work(ctx, p, m.ID, length)
	}, worker.Config{
		Queue: w.queue.URL, Concurrency: w.concurrency, JobTimeout: w.jobTimeout, Protector: guard, Logger: w.cfg.Logger,
		MinLease: 5 * time.Minute, // fewer renewals to emulate
	})
	if err != nil {
		return err
	}
	return lifecycle.Run(ctx, p.Config(), lifecycle.Config{PollInterval: time.Minute, Logger: w.cfg.Logger}, service)
}

func idle(ctx context.Context, _ *emulator.Process) error {
	<-ctx.Done()
	return nil
}

func (w *world) send(length time.Duration) string { return w.queue.Send(length.String()) }

// backlog sends n jobs of 5 to 30 minutes.
func (w *world) backlog(n int) {
	lengths := rand.New(rand.NewPCG(1, 2))
	for range n {
		w.send(5*time.Minute + time.Duration(lengths.Int64N(int64(25*time.Minute))))
	}
}

// machine is one task or instance.
type machine struct {
	*emulator.Process
	protected func() bool // as AWS has it
	action    string      // the call that protects it
}

// platforms start one machine that runs program.
var platforms = map[string]func(w *world, program emulator.Program) machine{
	"ECS agent": func(w *world, program emulator.Program) machine {
		m, _ := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{}, program)
		return m
	},
	"ECS API": func(w *world, program emulator.Program) machine {
		m, _ := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{NoAgent: true}, program)
		return m
	},
	"ASG": func(w *world, program emulator.Program) machine {
		m, _, _ := w.instance(asgemu.GroupConfig{}, program)
		time.Sleep(15 * time.Second) // until it is in service, and its guard knows
		return m
	},
}

func onEachPlatform(t *testing.T, f func(t *testing.T, w *world, start func(emulator.Program) machine)) {
	for name, platform := range platforms {
		scenario(t, name, func(t *testing.T, w *world) {
			f(t, w, func(program emulator.Program) machine { return platform(w, program) })
		})
	}
}

func (w *world) task(opts ecsemu.Options, cfg ecsemu.ServiceConfig, program emulator.Program) (machine, *ecsemu.Service) {
	cfg.Desired = 1
	service := ecsemu.New(w.Cloud, opts).CreateService(cfg, program)
	synctest.Wait()
	return machine{service.Tasks()[0].Process, func() bool { return service.Tasks()[0].Protected }, ecsProtection}, service
}

func (w *world) instance(cfg asgemu.GroupConfig, program emulator.Program) (machine, *asgemu.Instance, *asgemu.Group) {
	cfg.Desired, cfg.Program = 1, program
	autoScaling := asgemu.New(w.Cloud, asgemu.Config{})
	group := autoScaling.Create("workers", cfg)
	synctest.Wait()
	i := autoScaling.Instance(group.Instances()[0].ID)
	return machine{i.Process(), func() bool { return i.Snapshot().Protected }, asgProtection}, i, group
}

// guard returns a guard for m, which the end of the scenario closes.
func (w *world) guard(m machine) *protect.Guard {
	w.t.Helper()
	g, err := protect.Detect(w.t.Context(), m.Config(), w.cfg)
	require.NoError(w.t, err)
	w.t.Cleanup(func() { _ = g.Close() }) // the cloud has gone by then
	return g
}

func (w *world) acquire(g *protect.Guard, d time.Duration) (release func()) {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), 5*time.Minute)
	defer cancel()
	release, err := g.Acquire(ctx, time.Now().Add(d))
	require.NoError(w.t, err)
	return release
}

// within runs call with a deadline d from now.
func within(d time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	return call(ctx)
}

func tryAcquire(g *protect.Guard, patience, d time.Duration) error {
	return within(patience, func(ctx context.Context) error {
		release, err := g.Acquire(ctx, time.Now().Add(d))
		if err == nil {
			release()
		}
		return err
	})
}

// await lets time pass until done, and returns how much did.
func (w *world) await(limit time.Duration, done func() bool) time.Duration {
	w.t.Helper()
	start := time.Now()
	for synctest.Wait(); !done(); synctest.Wait() {
		require.Less(w.t, time.Since(start), limit, "still waiting")
		time.Sleep(max(limit/1000, 10*time.Millisecond))
	}
	return time.Since(start).Round(time.Second)
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// busy returns the share of slots' time, since from, that went to jobs.
func (w *world) busy(from time.Time, slots int) float64 {
	var worked time.Duration
	for _, run := range w.ledger.Runs() {
		start, end := run.Start, run.End
		if start.Before(from) {
			start = from
		}
		if end.IsZero() {
			end = time.Now()
		}
		worked += max(0, end.Sub(start))
	}
	return worked.Seconds() / time.Since(from).Seconds() / float64(slots)
}

func (w *world) requireNoHarm() {
	w.t.Helper()
	tally := w.ledger.Tally(w.queue)
	require.Equal(w.t, ledger.Tally{Finished: tally.Finished}, tally)
}

// logged returns the log so far, once the goroutine that writes it has caught up.
func (w *world) logged() string {
	synctest.Wait()
	return w.logs.String()
}
