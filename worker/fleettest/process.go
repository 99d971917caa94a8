package fleettest

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/holdfast/holdfast/internal/emulator"
)

// stopCause is what stopped a process, or will.
type stopCause int

const (
	byPlatform stopCause = iota // a deployment or a scale-in, if anything
	bySpot
	byCrash
	byEndOfTest
)

// process is one run of the service. Its fleet's mutex guards it.
type process struct {
	*emulator.Process
	service   string
	stoppedBy stopCause
	running   int // calls of Work

	sigterm, died time.Time // zero until then
	returned      bool
	killed        bool // it died before it returned
}

func (p *process) dead() bool {
	select {
	case <-p.Dead():
		return true
	default:
		return false
	}
}

// program runs service on a machine, and records how it ends.
func (f *Fleet) program(name string, service func(context.Context, aws.Config) error) emulator.Program {
	return func(ctx context.Context, machine *emulator.Process) error {
		p := &process{Process: machine, service: name}
		if !f.add(p) {
			<-ctx.Done()
			return nil
		}
		f.cloud.Go(func(context.Context) { f.watch(ctx, p) })
		err := service(ctx, machine.Config())

		asked := ctx.Err() != nil || f.platform.leaving(p.ID)
		f.mu.Lock()
		p.returned, p.killed = true, p.dead()
		asked = asked || p.stoppedBy == bySpot
		f.mu.Unlock()
		switch {
		case p.dead(): // nobody would have seen its result
		case err != nil && (ctx.Err() == nil || !errors.Is(err, context.Canceled)):
			f.fail(serviceFailed, "%s returned an error: %v", name, err)
		case !asked:
			f.fail(serviceFailed, "%s returned before it was told to stop: it must block until its ctx ends", name)
		}
		return err
	}
}

// add reports whether p may start.
func (f *Fleet) add(p *process) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closing {
		return false
	}
	// A process that restarts during a Spot notice is still on a machine that Spot will take.
	if earlier := f.processOn(p.ID); earlier != nil {
		p.stoppedBy = earlier.stoppedBy
	}
	f.processes = append(f.processes, p)
	return true
}

// watch records p's SIGTERM, which ends ctx, and its death.
func (f *Fleet) watch(ctx context.Context, p *process) {
	<-ctx.Done()
	f.mu.Lock()
	if !p.dead() {
		p.sigterm = time.Now()
	}
	f.mu.Unlock()
	<-p.Dead()
	f.mu.Lock()
	defer f.mu.Unlock()
	p.died, p.killed = time.Now(), p.killed || !p.returned
}

// processOn returns the latest process on a machine, or nil. The caller holds mu.
func (f *Fleet) processOn(id string) *process {
	for _, p := range slices.Backward(f.processes) {
		if p.ID == id {
			return p
		}
	}
	return nil
}

// pick marks the process with the most running jobs, or the oldest of several, as stopped by cause.
// It returns nil if none is running.
func (f *Fleet) pick(cause stopCause) *process {
	f.mu.Lock()
	defer f.mu.Unlock()
	live := slices.DeleteFunc(slices.Clone(f.processes), (*process).dead)
	if len(live) == 0 {
		return nil
	}
	busiest := slices.MaxFunc(live, func(a, b *process) int { return a.running - b.running })
	busiest.stoppedBy = cause
	return busiest
}

// activity returns how often Work has been called, and whether a call is under way.
func (f *Fleet) activity() (steps int, working bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.steps), slices.ContainsFunc(f.processes, func(p *process) bool { return p.running > 0 })
}
