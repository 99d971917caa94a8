package faulttest_test

import (
	"context"
	"log/slog"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/track"
)

// program is the README's common case, with the plan's settings and a worker for each queue.
func (tr *trial) program(ctx context.Context, p *emulator.Process) error {
	awsCfg, log := p.Config(), tr.logger(p)
	guard, err := protect.Detect(ctx, awsCfg, protect.Config{BestEffort: tr.BestEffort, Logger: log})
	if err != nil {
		return err
	}
	defer guard.Close()

	var client sqsClient = tr.sqs.Client(p)
	if tr.SDK {
		client = sqs.NewFromConfig(awsCfg)
	}
	m := &machine{Process: p, guard: &watchedGuard{Guard: guard}}
	go func() {
		<-p.Dead()
		m.died.mark()
	}()
	if tr.Slots > 0 {
		m.slots, m.limits = worker.NewSlots(tr.Slots), []limitChange{{limit: tr.Slots}}
	}
	var services []lifecycle.Service
	for _, q := range tr.queues {
		c := &consumer{machine: m, queue: q}
		if c.Worker, err = tr.newWorker(link{client, tr, c}, log); err != nil {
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

func (tr *trial) newWorker(l link, log *slog.Logger) (*worker.Worker, error) {
	c, q := l.consumer, l.consumer.queue
	cfg := worker.Config{
		Queue: q.ARN, Concurrency: q.Concurrency, Slots: c.machine.slots, Priority: q.Priority,
		MinLease: tr.MinLease, JobTimeout: tr.JobTimeout, StallTimeout: tr.StallTimeout, ShutdownGrace: tr.Grace,
		FailureThreshold: tr.FailureThreshold, RetryFor: tr.RetryFor, NoCopies: tr.NoCopies, Protector: c.machine.guard,
		Logger: log, OnEvent: func(e worker.Event) { tr.referee.reported(c, e) },
	}
	switch {
	case q.Batch.Size > 0:
		return worker.NewBatch(l, tr.watched(c, tr.handle), cfg, q.Batch)
	case !tr.Tracked:
		return worker.New(l, single(tr.watched(c, tr.handle)), cfg)
	}
	tracker, err := track.New(l, track.Config{Name: q.Name, Key: func(m *worker.Message) string { return m.Body }})
	if err != nil {
		return nil, err
	}
	return worker.New(l, single(tr.watched(c, tr.tracked(tracker))), cfg)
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
