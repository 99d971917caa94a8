// Package lifecycle runs services in step with the EC2 instance under them: only
// while it is in service, and drained before Auto Scaling or Spot takes it away.
//
// [Run] answers the instance's launch and termination hooks, follows it into and
// out of a warm pool, and watches for Spot notices. It needs no topic or queue:
// it polls instance metadata, and confirms each change with DescribeAutoScalingInstances.
// Under ECS or Kubernetes, or off AWS, it just runs the services, so one binary
// serves everywhere.
//
// On EC2 it needs these IAM actions, the last two only if the group has its hooks:
//
//	autoscaling:DescribeAutoScalingInstances
//	autoscaling:DescribeLifecycleHooks
//	autoscaling:RecordLifecycleActionHeartbeat
//	autoscaling:CompleteLifecycleAction
package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/holdfast/holdfast/internal/asynclog"
	"github.com/holdfast/holdfast/internal/instance"
	"github.com/holdfast/holdfast/internal/unit"
)

// defaultPollInterval is what AWS suggests for Spot notices.
const defaultPollInterval = 5 * time.Second

// Service is something that works until it is told to stop. A *worker.Worker is one.
type Service interface {
	// Run works until ctx ends, and may return sooner once Drain has been called. It is
	// called again, after it has returned, each time the instance comes back into service.
	Run(ctx context.Context) error
	// Drain takes no more work, and returns when the work in hand is done or ctx has
	// ended. It is called at most once for each Run, and may come before that Run has
	// got going. A Spot notice can end ctx before its Deadline: see [DrainDeadline].
	Drain(ctx context.Context) error
}

// Config adjusts [Run]. The zero value is ready to use.
type Config struct {
	// TerminationHook names the group's termination hook that Run answers. A hook
	// named here must exist. The default is "holdfast", and its absence is a warning.
	// No other hook is touched, since it may be somebody else's.
	TerminationHook string
	// LaunchHook is the same for the launch hook. The default is "holdfast-launch".
	LaunchHook string

	// Warmup prepares the instance for target: "InService" or, on the way into a warm
	// pool, a state that begins with "Warmed:", such as "Warmed:Stopped". It runs under
	// each launch hook, which is heartbeated meanwhile. Where no hook has run it for
	// "InService", as after a restart or off AWS, it runs before the services start.
	//
	// An error answers the hook with ABANDON, and Run returns it. ctx ends if the
	// instance is taken away, or 15 s before the hook's global timeout.
	Warmup func(ctx context.Context, target string) error

	// PollInterval is the time between reads of instance metadata. The default is 5 s.
	PollInterval time.Duration
	// Logger gets each change of state, and faults at a limited rate. The default is
	// [slog.Default]. It is called on a goroutine of its own, so it cannot delay a hook.
	Logger *slog.Logger
}

// Run runs the services while the instance is in service, and blocks until there is no more to do.
//
// When the instance is to be terminated or returned to its warm pool, Run
// heartbeats the termination hook, drains the services, cancels their Run, waits
// for them, and completes the hook with CONTINUE. A Spot notice drains them too,
// in a group or not. Drain's context ends 15 s before the earlier of the hook's
// global timeout and the Spot deadline. If the instance comes back into service,
// the services run again.
//
// Run returns nil after a termination or a Spot drain, and logs what the services
// returned. When ctx ends, it cancels their Run, waits, and returns their errors
// other than [context.Canceled]. If one returns unasked, Run cancels the others
// and returns that one's result.
//
// Missing permission, a named hook that does not exist, and an instance's metadata
// that is silent or withholds its token are errors. Once the services have started,
// no fault at AWS ends Run.
func Run(ctx context.Context, awsCfg aws.Config, cfg Config, services ...Service) error {
	if err := unit.Check("lifecycle: Config.PollInterval", cfg.PollInterval); err != nil {
		return err
	}
	if n := slices.Index(services, nil); n >= 0 {
		return fmt.Errorf("lifecycle: service %d of %d is nil", n+1, len(services))
	}
	cfg.TerminationHook, cfg.LaunchHook = strings.TrimSpace(cfg.TerminationHook), strings.TrimSpace(cfg.LaunchHook)
	cfg.PollInterval = cmp.Or(cfg.PollInterval, defaultPollInterval)
	log := asynclog.New(cfg.Logger)
	defer log.Flush()
	cfg.Logger = log.Logger

	r, err := newRunner(ctx, awsCfg, cfg, services)
	switch {
	case ctx.Err() != nil:
		return nil
	case errors.Is(err, instance.ErrNotEC2), errors.Is(err, instance.ErrOrchestrated):
		cfg.Logger.Info("no instance lifecycle to follow: running the services", "reason", err)
		return runPlain(ctx, cfg, services)
	case err != nil:
		return fmt.Errorf("lifecycle: %w", err)
	}
	return r.run(ctx)
}

// newRunner learns all that must be known before a service starts.
func newRunner(ctx context.Context, awsCfg aws.Config, cfg Config, services []Service) (*runner, error) {
	self, err := instance.Find(ctx, awsCfg)
	if err != nil {
		return nil, err
	}
	log := cfg.Logger.With("instance", self.ID)
	r := &runner{cfg: cfg, services: services, self: self, log: log, faultLog: asynclog.New(log).Limit(1)}
	member, err := self.FindGroup(ctx)
	if errors.Is(err, instance.ErrNoGroup) {
		log.Info("the instance is in no Auto Scaling group: running the services, and watching for Spot notices")
		err = nil
	} else if err == nil {
		err = r.checkHooks(ctx, member)
	}
	if err != nil {
		return nil, err
	}
	r.watch = newWatcher(ctx, r, member)
	r.hooksRead = time.Now() // so that the first status does not count as a change, and cause a second read
	return r, nil
}

func runPlain(ctx context.Context, cfg Config, services []Service) error {
	if err := cfg.warmUp(ctx, inService); err != nil || ctx.Err() != nil {
		return err
	}
	g := startServices(ctx, services)
	<-g.done
	return g.result()
}
