package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/trackstore"
	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

// guards has the choices of -protect, but for off.
var guards = map[string]func(context.Context, aws.Config, protect.Config) (*protect.Guard, error){
	"auto": protect.Detect, "ecs": protect.ECS, "asg": protect.ASG, "pod": protect.Pod,
}

// service is the flags, and the parts that are built from them.
type service struct {
	*flags
	aws      aws.Config
	kill     <-chan struct{} // closed when programs get no more time
	jobs     *jobServer
	app      *application // or nil
	ready    *readiness   // or nil
	suspects *suspects
	store    *trackstore.Store // or nil
	handlers map[queue]worker.Handler
}

// serve works the queues until stop ends or the machine is taken. When abort ends, jobs get no more time.
func (f *flags) serve(stop, abort context.Context) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("jobs need a loopback port for their URLs: %w", err)
	}
	svc := &service{flags: f, kill: abort.Done(), jobs: newJobServer(listener.Addr())}
	defer serveHTTP(listener, svc.jobs.routes())()
	if err := svc.prepare(stop); err != nil {
		return usageError{err}
	}
	if svc.store != nil {
		defer svc.store.Close()
		if err := checkStore(stop, svc.store); err != nil {
			return err
		}
	}
	return svc.run(stop, abort)
}

// prepare builds what needs no call to AWS, and so finds every fault in the flags before the first.
func (s *service) prepare(ctx context.Context) (err error) {
	if s.aws, err = config.LoadDefaultConfig(ctx, config.WithLogger(sdkLogger)); err != nil {
		return err
	}
	if s.lifecycle.Warmup, err = s.warmer(); err != nil {
		return err
	}
	if s.track != "" {
		if s.store, err = trackstore.Open(s.track, s.aws); err != nil {
			return fmt.Errorf("-track: %w", err)
		}
	}
	if s.post != "" && len(s.program) > 0 {
		if s.app, err = newApplication(s.program); err != nil {
			return err
		}
	}
	s.suspects = newSuspects(s.app != nil)
	if s.readyURL != "" {
		if s.ready, err = newReadiness(s.readyURL, s.post, s.app); err != nil {
			return err
		}
	}
	s.handlers = map[queue]worker.Handler{}
	for _, q := range s.queues {
		if s.aws.Region == "" && q.ref.Region == "" {
			return fmt.Errorf("the Region of %s is not known: set AWS_REGION, or give the queue's URL", q.ref.Name)
		}
		if s.handlers[q], err = s.handler(q); err != nil {
			return err
		}
	}
	_, err = s.newWorkers(newMetrics()) // only to check them: the real ones need the guard
	return err
}

func (s *service) run(stop, abort context.Context) (err error) {
	var listener net.Listener
	if s.health != "" {
		if listener, err = net.Listen("tcp", s.health); err != nil {
			return fmt.Errorf("-health: %w", err)
		}
		defer listener.Close()
	}

	protection := func() protect.Status { return protect.Status{Kind: protect.KindNone} }
	if newGuard, on := guards[s.guard]; on {
		guard, err := newGuard(stop, s.aws, s.protect)
		if err != nil {
			return unlessStopped(stop, err)
		}
		defer closeGuard(guard)
		s.worker.Protector, protection = guard, guard.Status
	}
	metrics := newMetrics()
	ws, err := s.newWorkers(metrics)
	if err != nil {
		return err
	}
	for _, w := range ws {
		defer context.AfterFunc(abort, func() { _ = w.Drain(abort) })() // whose error says only that abort has ended
	}

	facts := []any{"queue", strings.Join(ws.names(), ","), "protection", protection().Kind}
	if s.store != nil {
		facts = append(facts, "track", s.store.String())
	}
	if listener != nil {
		state := monitor{ws, s.worker.Concurrency, protection, s.ready}
		metrics.watch(state)
		defer serveHTTP(listener, healthRoutes(state, metrics.handler()))()
		facts = append(facts, "health", listener.Addr().String())
	}
	slog.Info("starting", facts...)
	work := func(stop context.Context) error { return s.work(stop, ws) }
	if s.app != nil {
		return s.app.supervise(stop, s.kill, ws, work)
	}
	err = work(stop)
	if s.post != "" && errors.Is(err, worker.ErrAbandoned) {
		return nil // only its own supervisor can end a request. The worker has logged which one goes on
	}
	return err
}

func (s *service) work(stop context.Context, ws workers) error {
	if s.ready != nil {
		defer s.ready.follow(ws)()
	}
	if s.hooks == off {
		return ws.run(stop)
	}
	return lifecycle.Run(stop, s.aws, s.lifecycle, ws.services()...)
}

func (s *service) newWorkers(m metrics) (ws workers, _ error) {
	client, cfg := sqs.NewFromConfig(s.aws), s.worker
	cfg.Slots = worker.NewSlots(s.worker.Concurrency)
	cfg.NoCopies = !s.copies
	for _, q := range s.queues {
		cfg.Queue, cfg.Priority, cfg.Concurrency = q.text, q.priority, cmp.Or(q.maxJobs, s.worker.Concurrency)
		cfg.OnEvent = m.countEvents(q.ref.Name)
		w, err := worker.New(client, s.handlers[q], cfg)
		if err != nil {
			return nil, err
		}
		ws = append(ws, queueWorker{w, q})
	}
	return ws, nil
}

// unlessStopped drops the error of a start that a signal cut short.
func unlessStopped(stop context.Context, err error) error {
	if stop.Err() != nil {
		return nil
	}
	return err
}

func closeGuard(guard *protect.Guard) {
	if err := guard.Close(); err != nil {
		slog.Warn("the machine may still be protected", "error", err)
	}
}
