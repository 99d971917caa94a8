// Package protect keeps scale-in and deployments from stopping a machine while
// it works: an ECS task by task protection, an instance in an EC2 Auto Scaling
// group by instance protection, or a Kubernetes pod by a label that the policies in
// examples/kubernetes/holdfast.yaml enforce.
//
// Make one [Guard] for the machine with [Detect]. Call [Guard.Ready] before
// taking a piece of work, and hold [Guard.Acquire] while doing it. Package
// worker does both when it is given the guard.
//
// A machine that is always busy would be protected for ever, so the guard
// yields: when a scale-in, a deployment or a node's drain wants the machine, and
// after [Config.MaxHold], Ready blocks until the work in hand has ended and the
// scheduler has had time to take the machine.
//
// Protection does not hold against Spot reclaim, failed health checks, host
// failure or a stop by hand.
package protect

import (
	"errors"
	"log/slog"
	"time"

	"github.com/holdfast/holdfast/internal/unit"
)

// ErrClosed is returned by [Guard.Ready] and [Guard.Acquire] after [Guard.Close].
var ErrClosed = errors.New("protect: the guard is closed")

// Config tunes a [Guard]. Zero means the default.
type Config struct {
	// Linger is how long protection outlasts the last holder, so that a run of
	// short jobs costs one call: 30 s. A fleet of many hundreds lingers up to
	// 20 s longer, to stay inside the account's rate limit. Protection that
	// [Guard.Ready] had to wait for lasts at least 25 s, to outlast a poll.
	Linger time.Duration

	// MaxHold is the longest unbroken protection before the guard yields. It never
	// interrupts a holder. The machine then stays unprotected and takes no work for
	// a minute or two.
	//
	// By default the guard tries after 6 h, but goes on taking work while a job is
	// running far longer than most, for up to 24 h in all. If it may not read the
	// fleet's state, the default is a strict 1 h. A value that you set is strict too.
	MaxHold time.Duration

	// BestEffort lets work start while calls for protection are failing, which
	// [Guard.Unprotected] reports. It never overrides a refusal.
	BestEffort bool

	// Logger receives faults and yields: [slog.Default].
	Logger *slog.Logger
}

func (c Config) validate() error {
	return errors.Join(unit.Check("protect: Config.Linger", c.Linger), unit.Check("protect: Config.MaxHold", c.MaxHold))
}

// Kind says what a guard protects. Later versions may add kinds.
type Kind string

// The kinds of guard.
const (
	KindNone Kind = "none" // the guard does nothing, and has logged why
	KindECS  Kind = "ecs"  // a task of an ECS service
	KindPod  Kind = "pod"  // a Kubernetes pod
	KindASG  Kind = "asg"  // an instance in an EC2 Auto Scaling group
)

// Status describes a guard at one moment. Later versions may add fields.
type Status struct {
	Kind Kind
	// ID is the task's or the instance's id, or the pod's name, if it is known.
	ID string
	// Protected reports that protection was confirmed, and that no call has failed since.
	// If something else clears it, the guard restores it within 10 minutes.
	Protected bool
	// Yielding reports that the guard admits no new work, so that the machine can be taken.
	Yielding bool
}
