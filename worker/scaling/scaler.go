package scaling

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/holdfast/holdfast/internal/asynclog"
	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/queueinfo"
)

const (
	// readingTime is what [Scaler.Step] sets aside for the few calls of one more reading.
	readingTime = 3 * time.Second
	// denialPause keeps an optional call that IAM refuses from filling the log and CloudTrail.
	denialPause = time.Hour
)

// ErrPolicyAttached means that a [Scaler] found a target-tracking, step or simple
// scaling policy on its fleet. Each would undo the other's changes.
var ErrPolicyAttached = errors.New("the fleet has a dynamic scaling policy")

// Scaler sets a fleet's desired count from the depth of its queues. It scales out
// at once, and in after [Config.ScaleInDelay], but never below what the running
// jobs need, and while any run, at most once in 90 s. It keeps within the fleet's
// bounds as they stand at each reading, so a scheduled action that raises the
// minimum is respected.
//
// Its methods may be called concurrently; readings take turns.
type Scaler struct {
	settings settings
	fleet    platform
	log      *asynclog.Log
	faults   *slog.Logger // rate-limited

	turn    chan struct{} // held through a reading, and guards the rest
	queues  []*queueinfo.Queue
	history history
	changes changes
	vetted  bool      // the fleet has been seen to have no dynamic policy
	denied  time.Time // when IAM last refused to say whether a deployment is under way
}

// Decision is what a [Scaler] saw and did. Fields may be added.
type Decision struct {
	// Visible, InFlight and Delayed are SQS's approximate counts, summed over the queues.
	Visible  int `json:"visible"`
	InFlight int `json:"in_flight"`
	Delayed  int `json:"delayed,omitzero"`
	// Wanted is the number of workers that they call for, within the bounds.
	Wanted int `json:"wanted"`
	// Previous and Desired are the fleet's desired count before and after.
	// Desired is above Wanted while a scale-in waits out its delay.
	Previous int `json:"previous"`
	Desired  int `json:"desired"`
}

// NewScaler returns a scaler for cfg. It calls nothing. A fault in cfg is a [*ConfigError].
func NewScaler(awsCfg aws.Config, cfg Config) (*Scaler, error) {
	s, err := cfg.settleSized(awsCfg.Region)
	if err != nil {
		return nil, err
	}
	if awsCfg, err = s.locate(awsCfg); err != nil {
		return nil, err
	}
	var names []string
	for _, q := range s.queues {
		names = append(names, q.Name)
	}
	log := asynclog.New(asynclog.New(s.Logger).With("queue", strings.Join(names, ","), "fleet", s.fleet.String()))
	return &Scaler{
		settings: s, fleet: newPlatform(awsCfg, s.fleet), log: log, faults: log.Limit(1),
		turn: make(chan struct{}, 1), queues: s.openQueues(awsCfg),
	}, nil
}

// Run reads the queues every [Config.Interval] until ctx ends, and then returns nil.
//
// A reading that fails changes nothing, and is logged. Run returns an error only
// for [ErrPolicyAttached], or if it cannot start: a missing queue, fleet,
// permission or maximum, found before any reading has succeeded.
func (s *Scaler) Run(ctx context.Context) error {
	defer s.log.Flush()
	for started := false; ; {
		_, err := s.read(ctx, false)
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
	return bad || errors.Is(err, fleet.ErrNotFound) || awserr.Denied(err) || awserr.NoQueue(err)
}

// Step brings the fleet into line once, for a scheduled Lambda function or cron
// job. On an error, the Decision is that of its last good reading, if any.
//
// It returns after one reading unless the fleet should shrink. It needs no memory
// of earlier steps: it then goes on reading until [Config.ScaleInDelay] has passed,
// or a minute for the last worker. While jobs run it reads for 90 s, to be sure
// that no other step has just scaled in. So allow it 2 minutes by default.
//
// With less time, only steps on the same Scaler keep their scale-ins 90 s apart.
// With too little for the delay, it leaves the scale-in to a later one of those.
//
// Delayed messages keep the last worker for 5 minutes. Step reads for that long if ctx
// allows it, as one with no deadline does, and otherwise leaves that to a later step too.
func (s *Scaler) Step(ctx context.Context) (Decision, error) {
	defer s.log.Flush()
	oneMore := s.settings.Interval + readingTime
	patient := hasTime(ctx, scaleInGap+oneMore)
	outlastsParking := hasTime(ctx, parkedDelay+oneMore)
	watch := func(d Decision) time.Duration {
		switch parked := d.Delayed > 0 && d.Desired == 1; {
		case parked && outlastsParking:
			return max(parkedDelay, s.settings.ScaleInDelay)
		case parked:
			return 0
		case patient && d.InFlight > 0:
			return max(scaleInGap, s.settings.delayFor(d.Wanted))
		}
		return s.settings.delayFor(d.Wanted)
	}
	d, err := s.read(ctx, patient)
	start, previous := time.Now(), d.Previous
	for err == nil && d.Desired > d.Wanted && time.Since(start) < watch(d) {
		if !hasTime(ctx, oneMore) {
			s.faults.WarnContext(ctx, "no time left to confirm a scale-in; raise the step's timeout", "needs", watch(d)+oneMore)
			break
		}
		if !backoff.Sleep(ctx, s.settings.Interval) {
			return d, fmt.Errorf("scaling: %w", ctx.Err())
		}
		var next Decision
		if next, err = s.read(ctx, patient); err == nil {
			next.Previous = previous
			d = next
		}
	}
	return d, err
}

func hasTime(ctx context.Context, d time.Duration) bool {
	deadline, ok := ctx.Deadline()
	return !ok || time.Until(deadline) >= d
}

// read takes one reading and acts on it. If patient, it assumes that the fleet
// was scaled in just before the readings began.
func (s *Scaler) read(ctx context.Context, patient bool) (Decision, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return Decision{}, fmt.Errorf("scaling: %w", ctx.Err())
	}
	d, err := s.observe(ctx, patient)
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

func (s *Scaler) observe(ctx context.Context, patient bool) (Decision, error) {
	depths, err := queueinfo.Depths(ctx, s.queues)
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
	sum := queueinfo.Total(depths)
	wanted := s.settings.wanted(depths, c.desired, s.deployment(ctx, sum))
	now := time.Now()
	s.history = s.settings.record(s.history, reading{at: now, wanted: wanted, delayed: sum.Delayed > 0, asleep: c.desired == 0 && wanted == 0})
	if patient && len(s.history) == 1 {
		s.changes.shrunk = now
	}
	wanted = s.settings.bound(wanted, c)
	if left := s.changes.desired; s.changes.see(now, c.desired, wanted) {
		s.faults.WarnContext(ctx, "something else keeps changing the desired count; run only one scaler for a fleet",
			"left_at", left, "found_at", c.desired, "wanted", wanted)
	}
	hold := sum.InFlight > 0 && now.Sub(s.changes.shrunk) < scaleInGap
	return Decision{
		Visible: sum.Visible, InFlight: sum.InFlight, Delayed: sum.Delayed, Wanted: wanted,
		Previous: c.desired, Desired: s.settings.decide(s.history, c, hold),
	}, nil
}

// deployment asks about one only if messages could be waiting beside a draining
// worker's free slots. The scaler works without the answer, so a failure gives none.
func (s *Scaler) deployment(ctx context.Context, sum queueinfo.Depth) deployment {
	if sum.Visible == 0 || sum.InFlight == 0 || s.settings.Concurrency == 1 || time.Since(s.denied) < denialPause {
		return deployment{}
	}
	d, err := s.fleet.deployment(ctx)
	switch {
	case awserr.Denied(err):
		s.denied = time.Now()
		s.log.InfoContext(ctx, "may not read instance refreshes; messages can wait longer during one", "error", err)
	case err != nil && ctx.Err() == nil:
		s.faults.WarnContext(ctx, "cannot tell whether a deployment is under way; messages can wait longer during one", "error", err)
	}
	return d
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
	s.changes.set(time.Now(), d.Desired)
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
