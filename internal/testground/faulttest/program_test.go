package faulttest_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/testground/emulator"
	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

// program is the README's common case, with the plan's settings and a worker for each queue.
func (tr *trial) program(ctx context.Context, p *emulator.Process) error {
	awsCfg, log := p.Config(), tr.logger(p)
	guard, err := protect.Detect(ctx, awsCfg, protect.Config{BestEffort: tr.BestEffort, Logger: log})
	if err != nil {
		return err
	}
	defer guard.Close()

	var client worker.Client = tr.sqs.Client(p)
	if tr.SDK {
		client = sqs.NewFromConfig(awsCfg)
	}
	m := &machine{Process: p, guard: &watchedGuard{Guard: guard}}
	var services []lifecycle.Service
	for _, q := range tr.queues {
		c := &consumer{machine: m, queue: q}
		c.Worker, err = worker.New(link{client, tr, c}, tr.handler(c), worker.Config{
			Queue: q.Name, Concurrency: q.Concurrency, MinLease: tr.MinLease, JobTimeout: tr.JobTimeout, ShutdownGrace: tr.Grace,
			Protector: m.guard, Logger: log, OnEvent: func(e worker.Event) { tr.referee.reported(c, e) },
		})
		if err != nil {
			tr.referee.expect(false, "the plan's settings are valid", err)
			return err
		}
		m.consumers, services = append(m.consumers, c), append(services, c)
	}
	tr.mu.Lock()
	tr.machines = append(tr.machines, m)
	tr.mu.Unlock()

	defer func() { m.exited.Store(!m.dead()) }()
	defer tr.referee.timeStop(ctx, m)()
	return lifecycle.Run(ctx, awsCfg, lifecycle.Config{PollInterval: 30 * time.Second, Logger: log}, services...)
}

// machine is one run of the program.
type machine struct {
	*emulator.Process
	guard     *watchedGuard
	consumers []*consumer
	running   atomic.Int32 // handlers
	exited    atomic.Bool  // it returned without being killed
}

func (m *machine) dead() bool   { return isClosed(m.Dead()) }
func (m *machine) killed() bool { return m.dead() && !m.exited.Load() }
func (m *machine) busy() bool   { return m.running.Load() > 0 }

func (m *machine) inRun() bool {
	for _, c := range m.consumers {
		if c.inRun.Load() {
			return true
		}
	}
	return false
}

// consumer is a worker, and what is known of it from outside.
type consumer struct {
	*worker.Worker
	machine *machine
	queue   *queue

	inRun   atomic.Bool
	stopped moment       // when a stop or drain last began
	began   moment       // when Run last did
	running atomic.Int32 // handlers
}

func (c *consumer) String() string { return c.queue.Name + " on " + c.machine.ID }

func (c *consumer) Run(ctx context.Context) error {
	c.began.mark()
	c.inRun.Store(true)
	defer c.inRun.Store(false)
	defer context.AfterFunc(ctx, c.stopped.mark)()
	return c.Worker.Run(ctx)
}

func (c *consumer) Drain(ctx context.Context) error {
	c.stopped.mark()
	return c.Worker.Drain(ctx)
}

// stoppedSince reports whether the worker has been stopping at any time since t.
func (c *consumer) stoppedSince(t time.Time) bool {
	return c.stopped.since(t) || c.stopped.since(c.began.get())
}

// watchedGuard notes when jobs have had to wait for protection.
type watchedGuard struct {
	*protect.Guard
	acquiring atomic.Int32
	waited    moment // when an Acquire last failed, or ended after a second or more
}

func (g *watchedGuard) Acquire(ctx context.Context, until time.Time) (func(), error) {
	began := time.Now()
	g.acquiring.Add(1)
	defer g.acquiring.Add(-1)
	release, err := g.Guard.Acquire(ctx, until)
	if err != nil || time.Since(began) >= time.Second {
		g.waited.mark()
	}
	return release, err
}

// lastWait returns when a job was last waiting for protection.
func (g *watchedGuard) lastWait() time.Time {
	if g.acquiring.Load() > 0 {
		return time.Now()
	}
	return g.waited.get()
}

func (tr *trial) logger(p *emulator.Process) *slog.Logger {
	handler := slog.DiscardHandler
	if *logs {
		handler = tr.logs.Logger().With("machine", p.ID).Handler()
	}
	return slog.New(blockingHandler{handler, tr})
}

// blockingHandler blocks while the storm says so, as a handler that writes to a full pipe does.
type blockingHandler struct {
	slog.Handler
	trial *trial
}

func (h blockingHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo
}

func (h blockingHandler) Handle(ctx context.Context, r slog.Record) error {
	if over := h.trial.logBlock.Load(); over != nil {
		<-*over
	}
	return h.Handler.Handle(ctx, r)
}

func (h blockingHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return blockingHandler{h.Handler.WithAttrs(attrs), h.trial}
}

// moment is when something last happened. It is safe for concurrent use.
type moment struct{ at atomic.Pointer[time.Time] }

func (m *moment) mark() { m.at.Store(new(time.Now())) }

func (m *moment) get() time.Time {
	if at := m.at.Load(); at != nil {
		return *at
	}
	return time.Time{}
}

func (m *moment) since(t time.Time) bool { return m.at.Load() != nil && !m.get().Before(t) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
