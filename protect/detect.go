package protect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/holdfast/holdfast/internal/asynclog"
	"github.com/holdfast/holdfast/internal/awserr"
)

// Detect returns a guard for the ECS task that this process runs in, or else for its
// Kubernetes pod, or else for its Auto Scaling instance. Off AWS, in a standalone task,
// on an instance in no group and in a pod that may not mark itself, it logs why and
// returns a guard that does nothing. Where it cannot tell, or lacks an IAM permission,
// it returns an error.
//
// A network policy may hide the API server from a pod for good. So until that has
// answered once, work starts without protection, and [Guard.Unprotected] says so.
//
// Like [ECS], [Pod] and [ASG], Detect clears any protection that an earlier process left,
// and does not wait for the machine to be in service. ctx bounds only this call.
func Detect(ctx context.Context, awsCfg aws.Config, cfg Config) (*Guard, error) {
	g, err := ECS(ctx, awsCfg, cfg)
	if errors.Is(err, errNotECS) {
		g, err = guardPod(ctx, awsCfg, cfg, true)
	}
	if errors.Is(err, errNotPod) {
		g, err = ASG(ctx, awsCfg, cfg)
	}
	if reason, ok := errors.AsType[exemption](err); ok {
		g = newGuard(KindNone, "", nil, cfg)
		g.exempt(reason)
		g.flushLog()
		return g, nil
	}
	return g, err
}

// ECS returns a guard for the task that this process runs in. It is an error if
// there is none, or if the task belongs to no service.
func ECS(ctx context.Context, awsCfg aws.Config, cfg Config) (*Guard, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	task, err := findTask(ctx, awsCfg)
	if err != nil {
		return nil, fmt.Errorf("protect: %w", err)
	}
	g := newGuard(KindECS, task.id(), task, cfg)
	err = g.open(ctx)
	if errors.Is(err, errStandalone) && task.foundService(ctx) {
		err = g.open(ctx)
	}
	if awserr.Denied(err) && !task.inService.Load() {
		return nil, fmt.Errorf("%w (a standalone task needs no guard, but only that call can show that this is one)", err)
	} else if err != nil {
		return nil, err
	}
	sv := &surveyor{Guard: g, reader: task}
	sv.firstSurvey(ctx)
	g.start(ctx, sv.run)
	return g, nil
}

// Pod returns a guard for the Kubernetes pod that this process runs in. It is an error
// if there is none, or if the pod may not mark itself: apply examples/kubernetes/holdfast.yaml,
// and run the pod as the service account holdfast-worker. No work starts while the API
// server does not answer. Pod calls no AWS service.
func Pod(ctx context.Context, awsCfg aws.Config, cfg Config) (*Guard, error) {
	return guardPod(ctx, awsCfg, cfg, false)
}

// guardPod is Pod. If protection is optional, a pod that has never had it still works.
func guardPod(ctx context.Context, awsCfg aws.Config, cfg Config, optional bool) (*Guard, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	p, err := findPod(awsCfg, optional)
	if err != nil {
		return nil, fmt.Errorf("protect: %w", err)
	}
	g := newGuard(KindPod, p.Name, p, cfg)
	// Kubernetes refuses no late mark, and a rollout waits for each pod's grace in turn.
	g.state.yieldGrace, g.state.unanswered = 0, optional
	if err := g.open(ctx); err != nil {
		p.Close()
		return nil, err
	}
	g.close = sync.OnceValue(func() error {
		defer p.Close()
		return g.shutDown()
	})
	g.start(ctx, (&podWatcher{Guard: g, pod: p}).run)
	return g, nil
}

// ASG returns a guard for the instance that this process runs on. It is an error
// if there is none, if it is in no group, or if ECS or Kubernetes manages it.
func ASG(ctx context.Context, awsCfg aws.Config, cfg Config) (*Guard, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	member, err := findMember(ctx, awsCfg)
	if err != nil {
		return nil, fmt.Errorf("protect: %w", err)
	}
	g := newGuard(KindASG, member.ID, member, cfg)
	if err := g.open(ctx); err != nil {
		return nil, err
	}
	sv := &surveyor{Guard: g, reader: member}
	g.start(ctx, sv.run, func(ctx context.Context) { member.watchPool(ctx, g.markUnknown) })
	return g, nil
}

func newGuard(kind Kind, id string, setter flagSetter, cfg Config) *Guard {
	log := asynclog.New(cfg.Logger)
	g := &Guard{
		kind: kind, id: id, setter: setter, log: log.Limit(1), flushLog: log.Flush,
		stop: func() {}, abortCall: func() {}, wakeup: make(chan struct{}, 1), changed: make(chan struct{}),
		state: state{
			linger: cfg.Linger, bestEffort: cfg.BestEffort, yieldGrace: pollTime,
			yield: yieldState{maxHold: cfg.MaxHold, holdJitter: maxHoldJitter * rand.Float64()},
		},
	}
	g.close = sync.OnceValue(g.shutDown)
	return g
}

// open tries once to clear a stale flag, which also tests the permission. After
// a passing fault syncFlag goes on trying.
func (g *Guard) open(ctx context.Context) error {
	err := g.send(ctx, call{})
	if ctx.Err() != nil || isDenied(err) || isExemption(err) {
		return fmt.Errorf("protect: %w", cmp.Or(ctx.Err(), err))
	}
	g.report(call{}, err)
	return nil
}

// start runs the guard's own loops, and the platform's, until Close.
func (g *Guard) start(ctx context.Context, loops ...func(context.Context)) {
	callCtx, abortCall := context.WithCancel(context.WithoutCancel(ctx))
	ctx, g.stop = context.WithCancel(callCtx)
	g.abortCall = abortCall
	g.loops.Go(func() { g.syncFlag(ctx, callCtx) })
	for _, loop := range append(loops, g.recheck) {
		g.loops.Go(func() { loop(ctx) })
	}
}
