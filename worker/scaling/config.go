package scaling

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/holdfast/holdfast/internal/fleet"
)

const (
	defaultStartup      = time.Minute      // a Fargate task with a modest image, or a prepared instance
	defaultInterval     = 10 * time.Second // with the calls, a first message is answered inside 15 s
	defaultScaleInDelay = 30 * time.Second // an idle worker stays protected this long anyway, so it costs little

	minTime     = time.Millisecond    // less is a bare number, which Go reads as nanoseconds
	minInterval = time.Second         // faster would only spend the account's API quota
	maxWait     = 14 * 24 * time.Hour // SQS keeps no message longer
	maxJob      = 12 * time.Hour      // SQS hides no message longer
	maxPause    = time.Hour           // a longer start-up, interval or delay is a slip of the unit
	maxCount    = 1_000_000           // far beyond any quota on tasks, instances or messages in flight
)

// Config describes a fleet and the queues that it works on. A queue and one of ECS
// and ASG are always required. [NewPolicy] and [NewScaler] also need Wait and Job.
// Elsewhere zero means the default.
type Config struct {
	// Queue is the queue's URL, name or ARN.
	Queue string
	// Queues lists the fleet's queues, in place of Queue or after it. Their work
	// is added up.
	Queues []QueueConfig
	// ECS is the service, as CLUSTER/SERVICE or its ARN.
	ECS string
	// ASG is the Auto Scaling group's name or ARN.
	ASG string

	// Wait is how long a message may acceptably wait for a running fleet.
	// Longer means fewer workers.
	Wait time.Duration
	// Job is the mean time that one job takes.
	Job time.Duration
	// Concurrency is how many jobs one worker runs at once. The default is 1.
	Concurrency int
	// Groups is how many message groups of a FIFO queue have work at once, which
	// is the most jobs that can run. The default finds that out by trial: the
	// fleet grows to no more than twice its busy workers, plus one.
	Groups int
	// Startup is how long a new worker needs before it takes a job. A policy
	// allows for it before it scales out again. The default is 1 minute.
	Startup time.Duration

	// Min and Max narrow the fleet's own bounds for a [Scaler]; the fleet's win
	// where the two conflict. Max is required for an ECS service that is not a
	// scalable target, since that has no bounds of its own.
	Min, Max int
	// Interval is the time between a [Scaler]'s readings. The default is 10 s.
	Interval time.Duration
	// ScaleInDelay is how long every reading must call for fewer workers before
	// a [Scaler] removes any. The default is 30 s. The last worker stays until
	// the queue has been empty for at least a minute, or has had only delayed
	// messages for 5 minutes. A fleet that has just spent longer than that at zero,
	// with messages delayed, does not wait for them.
	ScaleInDelay time.Duration

	// Logger hears of a [Scaler]'s changes and faults. The default is [slog.Default].
	Logger *slog.Logger
}

// ConfigError reports a field of [Config] or [CheckConfig] that cannot be used.
type ConfigError struct {
	Field   string // its Go name, such as "Wait"
	Problem string // completes a sentence that starts with the field's name
}

// Error implements error.
func (e *ConfigError) Error() string { return "scaling: " + e.Field + " " + e.Problem }

func badField(field, format string, args ...any) error {
	return &ConfigError{Field: field, Problem: fmt.Sprintf(format, args...)}
}

// settings is a valid Config, with its defaults filled in and its names read.
type settings struct {
	Config
	queues []queueSettings // at least one
	fleet  fleet.Ref
}

// settle checks c. region is the AWS configuration's, or empty if that is not known yet.
func (c Config) settle(region string) (settings, error) {
	ref, fleetErr := parseFleet(c.ECS, c.ASG)
	c.Concurrency = cmp.Or(c.Concurrency, 1)
	c.Startup = cmp.Or(c.Startup, defaultStartup)
	c.Interval = cmp.Or(c.Interval, defaultInterval)
	c.ScaleInDelay = cmp.Or(c.ScaleInDelay, defaultScaleInDelay)
	queues, err := c.settleQueues(cmp.Or(ref.Region, region))
	err = cmp.Or(err, fleetErr,
		timeWithin("Wait", c.Wait, maxWait),
		timeWithin("Job", c.Job, maxJob),
		timeWithin("Startup", c.Startup, maxPause),
		timeWithin("Interval", c.Interval, maxPause),
		timeWithin("ScaleInDelay", c.ScaleInDelay, maxPause),
		countWithin("Concurrency", c.Concurrency),
		countWithin("Groups", c.Groups),
		countWithin("Min", c.Min),
		countWithin("Max", c.Max))
	switch {
	case err != nil:
		return settings{}, err
	case c.Interval < minInterval:
		return settings{}, badField("Interval", "is %v: it must be at least %v", c.Interval, minInterval)
	case c.Max > 0 && c.Min > c.Max:
		return settings{}, badField("Min", "is %d, above the maximum of %d", c.Min, c.Max)
	}
	return settings{c, queues, ref}, nil
}

// settleSized is settle for the callers that work out a fleet's size.
func (c Config) settleSized(region string) (settings, error) {
	s, err := c.settle(region)
	if err != nil {
		return settings{}, err
	}
	for _, q := range s.queues {
		switch {
		case q.wait == 0:
			return settings{}, badField("Wait", "must be more than zero: give the time that a message of %q may wait, such as 2m", q.Name)
		case q.job == 0:
			return settings{}, badField("Job", "must be more than zero: give the mean time that a job of %q takes, such as 30s", q.Name)
		}
	}
	return s, nil
}

func timeWithin(field string, d, limit time.Duration) error {
	switch {
	case d < 0:
		return badField(field, "is %v: it cannot be negative", d)
	case d > 0 && d < minTime:
		return badField(field, "is %v: it must be at least %v, so see that it has its unit", d, minTime)
	case d > limit:
		return badField(field, "is %v: it must be at most %v", d, limit)
	}
	return nil
}

func countWithin(field string, n int) error {
	if n < 0 || n > maxCount {
		return badField(field, "is %d: it cannot be negative or above %d", n, maxCount)
	}
	return nil
}
