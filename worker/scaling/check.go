package scaling

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/queueinfo"
)

// The defaults of packages worker and lifecycle.
const (
	defaultShutdownGrace   = 20 * time.Second
	defaultRetryFor        = time.Hour
	defaultTerminationHook = "holdfast"
	defaultLaunchHook      = "holdfast-launch"
)

// CheckConfig tells [Check] what it cannot read from AWS. Zero means the default.
type CheckConfig struct {
	// Direct says that a [Scaler] sizes the fleet, so that a policy is a fault
	// where otherwise the lack of one is.
	Direct bool
	// LongestJob is what a termination hook must outlast. Without it, a hook
	// that ends before SQS's limit of 12 hours draws a warning.
	LongestJob time.Duration
	// ShutdownGrace is the workers' setting of that name. The default is what the
	// task definition gives holdfast-run, or else 20 s.
	ShutdownGrace time.Duration
	// RetryFor is the workers' setting of that name, and is negative if they do not retry
	// by time. The default is what the task definition gives holdfast-run, or else an hour.
	RetryFor time.Duration
	// TerminationHook and LaunchHook are the hooks that the workers answer. The
	// defaults are "holdfast" and "holdfast-launch".
	TerminationHook, LaunchHook string
}

// Check explains why the fleet will not scale, or will lose jobs. It only reads.
// A call that fails becomes a finding, and the checks that do not need it go on.
// It returns an error only for a [*ConfigError], a missing Region or the end of ctx.
func Check(ctx context.Context, awsCfg aws.Config, cfg Config, opts CheckConfig) (Report, error) {
	s, err := cfg.settle(awsCfg.Region)
	if err = cmp.Or(err, timeWithin("LongestJob", opts.LongestJob, maxJob), timeWithin("ShutdownGrace", opts.ShutdownGrace, maxJob)); err != nil {
		return Report{}, err
	}
	if awsCfg, err = s.locate(awsCfg); err != nil {
		return Report{}, err
	}
	opts.TerminationHook = cmp.Or(strings.TrimSpace(opts.TerminationHook), defaultTerminationHook)
	opts.LaunchHook = cmp.Or(strings.TrimSpace(opts.LaunchHook), defaultLaunchHook)

	c := &checker{settings: s, opts: opts, region: awsCfg.Region, findings: []Finding{}}
	attributes := c.checkQueues(ctx, s.openQueues(awsCfg))
	newPlatform(awsCfg, s.fleet).inspect(ctx, c)
	for i, q := range s.queues { // last, since the task definition can say how long retries take
		c.checkRetention(q, attributes[i])
	}
	if ctx.Err() != nil {
		return Report{}, fmt.Errorf("scaling: %w", ctx.Err())
	}
	order := []Level{LevelError, LevelUnchecked, LevelWarning, LevelNote}
	slices.SortStableFunc(c.findings, func(a, b Finding) int { return slices.Index(order, a.Level) - slices.Index(order, b.Level) })
	return Report{c.findings}, nil
}

// checker gathers the findings of one [Check].
type checker struct {
	settings
	opts      CheckConfig
	region    string           // the fleet's
	depth     *queueinfo.Depth // of all the queues, or nil if one could not be read
	canBeZero bool             // the fleet's minimum is known to be 0
	findings  []Finding
}

func (c *checker) add(level Level, kind Kind, problem, cure string) {
	c.findings = append(c.findings, Finding{kind, level, problem, cure})
}

const (
	deniedCure = "Allow that action, which only reads, and check again."
	failedCure = "See that credentials are set and that AWS can be reached, and check again."
)

func unchecked(subject string, err error) string {
	return fmt.Sprintf("Could not check %s: %v.", subject, err)
}

// read reports whether a call succeeded. If not, it notes what goes unchecked.
func (c *checker) read(subject string, err error) bool {
	if err == nil {
		return true
	}
	problem := unchecked(subject, err)
	switch {
	case errors.Is(err, fleet.ErrNotFound), awserr.NoQueue(err):
		c.add(LevelError, KindNotFound, problem, "Correct the name, or the Region and account of the credentials.")
	case awserr.Denied(err):
		c.add(LevelUnchecked, KindDenied, problem, deniedCure)
	default:
		c.add(LevelUnchecked, KindCallFailed, problem, failedCure)
	}
	return false
}

// readOptional is read for a call that a role for the check need not be allowed.
func (c *checker) readOptional(subject string, err error) bool {
	switch {
	case awserr.Denied(err), awserr.NoQueue(err):
		c.add(LevelNote, KindDenied, unchecked(subject, err), deniedCure)
	case err != nil:
		c.add(LevelNote, KindCallFailed, unchecked(subject, err), failedCure)
	}
	return err == nil
}

// longestJob is the longest that the check has been told of, or 0.
func (c *checker) longestJob() time.Duration {
	longest := c.opts.LongestJob
	for _, q := range c.queues {
		longest = max(longest, q.job)
	}
	return longest
}

func (c *checker) checkBounds(size capacity) {
	if !size.bounded && (!c.opts.Direct || c.Max == 0) {
		c.add(LevelError, KindNoBounds, "The service is not a scalable target, so it has no bounds and can have no policy or schedule.",
			"To scale it, "+registerCure+", or give the direct scaler a maximum.")
		return
	}
	least, most := size.min, size.max
	if c.opts.Direct {
		least, most = c.bound(0, size), c.bound(maxCount, size)
	}
	c.canBeZero = least == 0
	switch {
	case most == 0:
		c.add(LevelError, KindAtMaximum, "The maximum is 0, so no worker can start.", "Raise the maximum.")
	case c.depth == nil:
	case c.opts.Direct && size.desired == 0 && c.depth.Visible > 0:
		c.add(LevelWarning, KindNoScaler,
			fmt.Sprintf("The desired count is 0, with %d waiting in the queue. If that lasts for a minute, no scaler is running.", c.depth.Visible),
			"Start `holdfast-scale run` or the Lambda function, and read its log.")
	case size.desired >= most && c.depth.Visible > 0:
		c.add(LevelWarning, KindAtMaximum, fmt.Sprintf("The fleet is at its maximum of %d, with %d waiting in the queue.", most, c.depth.Visible),
			"Raise the maximum, unless messages may wait.")
	case least > 0 && size.desired <= least && c.depth.Visible+c.depth.InFlight == 0:
		c.add(LevelWarning, KindAtMinimum, fmt.Sprintf("The queue is empty, and the fleet is held at its minimum of %d.", least),
			"Set the minimum to 0, unless a floor is intended.")
	}
}

func (c *checker) checkHealthGrace(level Level, period *int32) {
	if grace := duration(period); grace < c.Startup {
		c.add(level, KindHealthCheckGrace,
			fmt.Sprintf("The health-check grace period is %v and start-up takes %v, so workers can be replaced while they boot.", grace, c.Startup),
			"Make the grace period longer than start-up.")
	}
}

func duration(seconds *int32) time.Duration {
	return time.Duration(aws.ToInt32(seconds)) * time.Second
}
