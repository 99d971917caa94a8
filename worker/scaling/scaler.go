package scaling

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/quiet"
)

// readingTime is what [Scaler.Step] sets aside for the few calls of one more reading.
const readingTime = 3 * time.Second

// ErrPolicyAttached means that a [Scaler] found a target-tracking, step or simple
// scaling policy on its fleet. Each would undo the other's changes.
var ErrPolicyAttached = errors.New("the fleet has a dynamic scaling policy")

// Scaler sets a fleet's desired count from the depth of its queue. It scales out
// at once, and in after [Config.ScaleInDelay], but never below what the running
// jobs need, and while any run, at most once in 90 s. It keeps within the fleet's
// bounds as they stand at each reading, so a scheduled action that raises the
// minimum is respected.
//
// Its methods may be called concurrently; readings take turns.
type Scaler struct {
	settings settings
	fleet    fleet
	log      *slog.Logger
	faults   *slog.Logger // rate-limited

	turn    chan struct{} // held through a reading, and guards the rest
	queue   queue
	history history
	shrunk  time.Time // when it last scaled in
	vetted  bool      // the fleet has been seen to have no dynamic policy
}

// Decision is what a [Scaler] saw and did. Fields may be added.
type Decision struct {
	// Visible and InFlight are the queue's approximate counts.
	Visible  int `json:"visible"`
	InFlight int `json:"in_flight"`
	// Wanted is the number of workers that they call for, within the bounds.
	Wanted int `json:"wanted"`
	// Previous and Desired are the fleet's desired count before and after.
	// Desired is above Wanted while a scale-in waits out its delay.
	Previous int `json:"previous"`
	Desired  int `json:"desired"`
}

// NewScaler returns a scaler for cfg. It calls nothing. A fault in cfg is a [*ConfigError].
func NewScaler(awsCfg aws.Config, cfg Config) (*Scaler, error) {
	s, err := cfg.settleSized()
	if err != nil {
		return nil, err
	}
	if awsCfg, err = s.locate(awsCfg); err != nil {
		return nil, err
	}
	log := cmp.Or(s.Logger, slog.Default()).With("queue", s.queue.Name, "fleet", s.fleet.String())
	return &Scaler{
		settings: s, fleet: newFleet(awsCfg, s.fleet), log: log, faults: quiet.Logger(log),
		turn: make(chan struct{}, 1), queue: queue{sqs.NewFromConfig(awsCfg), s.queue},
	}, nil
}

// Run reads the queue every [Config.Interval] until ctx ends, and then returns nil.
//
// A reading that fails changes nothing, and is logged. Run returns an error only
// for [ErrPolicyAttached], or if it cannot start: a missing queue, fleet,
// permission or maximum, found before any reading has succeeded.
func (s *Scaler) Run(ctx context.Context) error {
	for started := false; ; {
		_, err := s.read(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			started = true
		case errors.Is(err, ErrPolicyAttached), !started && misconfigured(err):
			return err
		default:
			s.faults.ErrorContext(ctx, "cannot scale; the fleet stays as it is", "error", err)
		}
		if !backoff.Sleep(ctx, s.settings.Interval) {
			return nil
		}
	}
}

// misconfigured reports whether err will last until somebody changes the set-up.
func misconfigured(err error) bool {
	_, bad := errors.AsType[*ConfigError](err)
	return bad || errors.Is(err, errNoFleet) || awserr.Denied(err) || awserr.NoQueue(err)
}

// Step brings the fleet into line once, for a scheduled Lambda function or cron
// job. On an error, the Decision is that of its last good reading, if any.
//
// It returns after one reading unless the fleet should shrink. It needs no memory
// of earlier steps: it then goes on reading until [Config.ScaleInDelay] has
// passed, or a minute for the last worker. So allow it 90 s by default. If ctx's
// deadline is too near, it leaves the scale-in to a later Step on the same Scaler.
func (s *Scaler) Step(ctx context.Context) (Decision, error) {
	d, err := s.read(ctx)
	start, previous := time.Now(), d.Previous
	for err == nil && d.Desired > d.Wanted && time.Since(start) < s.settings.delayFor(d.Wanted) {
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < s.settings.Interval+readingTime {
			s.faults.WarnContext(ctx, "no time left to confirm a scale-in; raise the step's timeout",
				"needs", s.settings.delayFor(d.Wanted)+s.settings.Interval+readingTime)
			break
		}
		if !backoff.Sleep(ctx, s.settings.Interval) {
			return d, fmt.Errorf("scaling: %w", ctx.Err())
		}
		var next Decision
		if next, err = s.read(ctx); err == nil {
			next.Previous = previous
			d = next
		}
	}
	return d, err
}

// read takes one reading and acts on it.
func (s *Scaler) read(ctx context.Context) (Decision, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return Decision{}, fmt.Errorf("scaling: %w", ctx.Err())
	}
	d, err := s.observe(ctx)
	if err != nil {
		s.history = nil // nobody knows what the queue held meanwhile
	} else {
		err = s.act(ctx, d)
	}
	if _, named := errors.AsType[*ConfigError](err); named {
		return Decision{}, err
	}
	if err != nil {
		return Decision{}, fmt.Errorf("scaling: %w", err)
	}
	return d, nil
}

func (s *Scaler) observe(ctx context.Context) (Decision, error) {
	depth, err := s.queue.depth(ctx)
	if err != nil {
		return Decision{}, err
	}
	c, err := s.fleet.capacity(ctx)
	if err != nil {
		return Decision{}, err
	}
	if !c.bounded && s.settings.Max == 0 {
		return Decision{}, badField("Max", "is required, since %v has no bounds of its own: set it, or %s", s.settings.fleet, registerCure)
	}
	wanted := s.settings.wanted(depth, c.desired)
	s.history = s.settings.record(s.history, reading{time.Now(), wanted})
	hold := depth.inFlight > 0 && time.Since(s.shrunk) < scaleInGap
	return Decision{
		Visible: depth.visible, InFlight: depth.inFlight, Wanted: s.settings.bound(wanted, c),
		Previous: c.desired, Desired: s.settings.decide(s.history, c, hold),
	}, nil
}

// act looks for a policy at first and before every change, since one may be added at any time.
func (s *Scaler) act(ctx context.Context, d Decision) error {
	change := d.Desired != d.Previous
	if change || !s.vetted {
		if err := s.vet(ctx); err != nil {
			return err
		}
	}
	if !change {
		return nil
	}
	if err := s.fleet.resize(ctx, d.Desired); err != nil {
		return err
	}
	if d.Desired < d.Previous {
		s.shrunk = time.Now()
	}
	s.log.InfoContext(ctx, "set the desired count", "from", d.Previous, "to", d.Desired, "visible", d.Visible, "in_flight", d.InFlight)
	return nil
}

func (s *Scaler) vet(ctx context.Context) error {
	s.vetted = false
	policies, err := s.fleet.policies(ctx)
	if err != nil {
		return err
	}
	for _, p := range policies {
		if p.dynamic() {
			return fmt.Errorf("%w: delete %q from %v, or do without the scaler", ErrPolicyAttached, p.name, s.settings.fleet)
		}
	}
	s.vetted = true
	return nil
}
