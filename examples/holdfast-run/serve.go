package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/queueref"
	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

// guards has the choices of -protect, but for off.
var guards = map[string]func(context.Context, aws.Config, protect.Config) (*protect.Guard, error){
	"auto": protect.Detect, "ecs": protect.ECS, "asg": protect.ASG,
}

// serve works the queue until stop ends or the machine is taken. When abort ends, jobs get no more time.
func (s settings) serve(stop, abort context.Context) error {
	awsCfg, err := config.LoadDefaultConfig(stop, config.WithLogger(sdkLogger))
	if err != nil {
		return usageError{err}
	}
	handler, err := s.handler(awsCfg, abort.Done())
	if err != nil {
		return usageError{err}
	}
	if s.lifecycle.Warmup, err = s.warmer(abort.Done()); err != nil {
		return usageError{err}
	}
	client := sqs.NewFromConfig(awsCfg)
	if _, err := worker.New(client, handler, s.worker); err != nil { // before the guard makes the first call to AWS
		return usageError{err}
	}
	var listener net.Listener
	if s.health != "" {
		if listener, err = net.Listen("tcp", s.health); err != nil {
			return fmt.Errorf("-health: %w", err)
		}
		defer listener.Close()
	}

	protection := func() protect.Status { return protect.Status{Kind: protect.KindNone} }
	if newGuard, on := guards[s.guard]; on {
		guard, err := newGuard(stop, awsCfg, s.protect)
		if err != nil {
			return unlessStopped(stop, err)
		}
		defer closeGuard(guard)
		s.worker.Protector, protection = guard, guard.Status
	}
	if ref, _ := queueref.Parse(s.worker.Queue); s.logLevel <= slog.LevelDebug {
		handler = logJobs(ref.Name, handler)
	}
	w, err := worker.New(client, handler, s.worker)
	if err != nil {
		return err
	}
	defer context.AfterFunc(abort, func() { _ = w.Drain(abort) })() // whose error says only that abort has ended

	facts := []any{"queue", s.worker.Queue, "protection", protection().Kind}
	if listener != nil {
		defer serveHealth(listener, w.Health, protection)()
		facts = append(facts, "health", listener.Addr().String())
	}
	slog.Info("starting", facts...)
	if s.hooks == off {
		return w.Run(stop)
	}
	return lifecycle.Run(stop, awsCfg, s.lifecycle, w)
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
