package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/worker/internal/slots"
)

// Protector shields a machine from scale-in. Package protect has one for ECS, for
// EC2 Auto Scaling and for Kubernetes. Its methods are called concurrently.
//
// It will never gain a method. It may also be an [UnprotectedReporter], a
// [FailureReporter] or a [YieldReporter], whose methods must return at once. If it has a method
// MustLeave() bool, then jobs that are waited for move whatever the backlog while that is true.
// If it has a method FleetSize() int, then the backlog is measured against the slots of so many machines.
type Protector interface {
	// Ready blocks while this machine should take no new work.
	Ready(ctx context.Context) error
	// Acquire returns once the machine is protected up to until; the zero time
	// means up to release. It retries refusals and faults itself, and ctx bounds
	// only that wait. release does not block and may be called twice.
	Acquire(ctx context.Context, until time.Time) (release func(), err error)
}

// UnprotectedReporter is a [Protector] that may let a job start without protection.
type UnprotectedReporter interface {
	// Unprotected is called after each Acquire. A non-nil result is reported as [EventUnprotected].
	Unprotected() error
}

// FailureReporter is a [Protector] that can tell a fault from a refusal, for [Worker.Health].
// Any other Protector counts as failing once a message has waited 5 minutes with nothing
// granted, and until it next grants.
type FailureReporter interface {
	// Failing returns the fault that has been keeping protection away, or nil.
	Failing() error
}

// YieldReporter is a [Protector] that can say why Ready blocks.
type YieldReporter interface {
	// WhyNotReady returns a clause for [Status.Reason], such as "a deployment is
	// replacing this machine", or "" if Ready would not block.
	WhyNotReady() string
	// WaitedFor reports whether a deployment or a scale-in waits for this machine.
	// [Checkpoint] then tells jobs to move, unless they would wait behind a long backlog.
	WaitedFor() bool
}

// protectionFailsAfter is longer than the refusals of a healthy deployment usually last.
const protectionFailsAfter = 5 * time.Minute

// protection is a Protector, or none, and the record of the waits for it.
type protection struct {
	protector   Protector
	otherQueues atomic.Int64 // the slots that other queues used when the machine last took work

	mu      sync.Mutex
	waiting int       // jobs
	since   time.Time // when they began to wait, or the last grant since
	failing bool      // a wait lasted protectionFailsAfter, and nothing was granted since
	lastErr error
}

// beginWait and endWait enclose a job's calls of acquire.
func (p *protection) beginWait() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting++
	if p.waiting == 1 {
		p.since = time.Now()
	}
}

func (p *protection) endWait() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failing = p.failing || time.Since(p.since) >= protectionFailsAfter
	p.waiting--
}

func (p *protection) acquire(ctx context.Context, until time.Time) (release func(), err error) {
	release, err = p.protector.Acquire(ctx, until)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastErr = err
	if err == nil {
		p.since, p.failing = time.Now(), false
	}
	return release, err
}

// waited is how long a message has been waiting with nothing granted, and the last error meanwhile.
func (p *protection) waited() (_ time.Duration, failing bool, lastErr error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting == 0 {
		return 0, p.failing, p.lastErr
	}
	wait := time.Since(p.since)
	return wait, p.failing || wait >= protectionFailsAfter, p.lastErr
}

// check returns an error while protection is failing.
func (p *protection) check() error {
	var err error
	if reporter, ok := p.protector.(FailureReporter); ok {
		err = reporter.Failing()
	} else if _, failing, lastErr := p.waited(); failing {
		err = errors.New("the Protector granted nothing for 5 minutes while a message waited")
		if lastErr != nil {
			err = fmt.Errorf("%w: %w", err, lastErr)
		}
	}
	if err != nil {
		return fmt.Errorf("protection is failing: %w", err)
	}
	return nil
}

func (p *protection) unprotected() error {
	if reporter, ok := p.protector.(UnprotectedReporter); ok {
		return reporter.Unprotected()
	}
	return nil
}

func (p *protection) whyNotReady() string {
	if reporter, ok := p.protector.(YieldReporter); ok {
		return reporter.WhyNotReady()
	}
	return ""
}

// mustLeave reports whether the machine may be taken at any moment, as a Kubernetes node that is being drained may.
func (p *protection) mustLeave() bool {
	reporter, ok := p.protector.(interface{ MustLeave() bool })
	return ok && reporter.MustLeave()
}

// fleetSlots is how many of this queue's jobs a fleet of machines like this one can run, or 0 if its size is unknown.
func (p *protection) fleetSlots(n slots.Counts) int {
	if reporter, ok := p.protector.(interface{ FleetSize() int }); ok {
		return reporter.FleetSize() * min(n.Size, n.Limit-int(p.otherQueues.Load()))
	}
	return 0
}

func (p *protection) waitedFor() bool {
	reporter, ok := p.protector.(YieldReporter)
	return ok && reporter.WaitedFor()
}
