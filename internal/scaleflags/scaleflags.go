// Package scaleflags reads a [scaling.Config] from text, so that holdfast-scale's
// flags and its Lambda function's variables take the same values.
package scaleflags

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/worker/scaling"
)

// Set is a set of flags that fill in Config. Each is named for its field: -scale-in-delay for ScaleInDelay.
type Set struct {
	*flag.FlagSet
	Config scaling.Config
	// Overridden names the flags that were given again with another value. The last counts.
	Overridden []string
}

// New returns the flags that every use has: the queues, the fleet and its sizing.
func New(name string) *Set {
	s := &Set{FlagSet: flag.NewFlagSet(name, flag.ContinueOnError)}
	s.SetOutput(io.Discard) // the caller reports errors
	s.Func("queue", "the `queue`'s URL, name or ARN. Repeat it for more, each with settings of its own if wanted: NAME,wait=30s,job=4s,groups=3", s.addQueues)
	s.Text(&s.Config.ECS, "ecs", "the ECS service, as `CLUSTER/SERVICE` or its ARN")
	s.Text(&s.Config.ASG, "asg", "the Auto Scaling group's `name` or ARN")
	s.Time(&s.Config.Job, "job", "the mean `time` that one job takes, such as 4s")
	s.Time(&s.Config.Wait, "wait", "the `time` that a message may acceptably wait, such as 120s")
	define(s, &s.Config.Concurrency, atLeast(1), "concurrency", "the `number` of jobs that one worker runs at once (default 1)")
	define(s, &s.Config.Groups, atLeast(1), "groups", "the `number` of a FIFO queue's message groups that have work at once (default: found by trial)")
	return s
}

// AddStartup adds -startup.
func (s *Set) AddStartup() {
	s.Delay(&s.Config.Startup, "startup", "the `time` that a new worker needs before it takes a job (default 1m)")
}

// AddBounds adds -min and -max.
func (s *Set) AddBounds() {
	define(s, &s.Config.Min, atLeast(0), "min", "the scaler's least `number` of workers, within the fleet's own bounds")
	define(s, &s.Config.Max, atLeast(1), "max", "the scaler's greatest `number` of workers; required if an ECS service is not a scalable target")
}

// AddPace adds -interval and -scale-in-delay.
func (s *Set) AddPace() {
	s.Time(&s.Config.Interval, "interval", "the `time` between readings (default 10s)")
	s.Delay(&s.Config.ScaleInDelay, "scale-in-delay", "the `time` for which every reading must call for fewer workers (default 30s)")
}

// Text adds a flag for a name.
func (s *Set) Text(text *string, name, usage string) {
	define(s, text, func(text string) (string, error) { return setting.Clean(text), nil }, name, usage)
}

// Time adds a flag for a time that cannot be zero.
func (s *Set) Time(d *time.Duration, name, usage string) { define(s, d, positiveTime, name, usage) }

// Delay adds a flag for a time that can be. The library would read zero as the default, so it gets the least time that it takes.
func (s *Set) Delay(d *time.Duration, name, usage string) {
	define(s, d, func(text string) (time.Duration, error) {
		d, err := setting.Duration(text)
		return max(d, time.Millisecond), err
	}, name, usage)
}

func define[T comparable](s *Set, into *T, parse func(string) (T, error), name, usage string) {
	s.Func(name, usage, func(text string) error {
		value, err := parse(text)
		if err != nil {
			return err
		}
		var unset T
		if *into != unset && *into != value {
			s.Overridden = append(s.Overridden, name)
		}
		*into = value
		return nil
	})
}

func positiveTime(text string) (time.Duration, error) {
	unsigned, negative := strings.CutPrefix(setting.Clean(text), "-")
	d, err := setting.Duration(unsigned)
	if err == nil && (negative || d == 0) {
		err = errors.New("it must be more than zero")
	}
	return d, err
}

func atLeast(least int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(setting.Clean(text))
		if err != nil || n < least {
			return 0, fmt.Errorf("want a whole number, %d or more", least)
		}
		return n, nil
	}
}

func (s *Set) addQueues(list string) error {
	queues, err := setting.Queues(list)
	if err != nil {
		return err
	}
	for _, q := range queues {
		config := scaling.QueueConfig{Queue: q.Text}
		for _, option := range slices.Sorted(maps.Keys(q.Options)) {
			switch text := q.Options[option]; option {
			case "wait":
				config.Wait, err = positiveTime(text)
			case "job":
				config.Job, err = positiveTime(text)
			case "groups":
				config.Groups, err = atLeast(1)(text)
			default:
				err = errors.New("a queue's options are wait, job and groups")
			}
			if err != nil {
				return fmt.Errorf("option %.100q: %w", option, err)
			}
		}
		s.Config.Queues = append(s.Config.Queues, config)
	}
	return nil
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// Explain words a library error for the user. spell turns a flag's name into what the user types.
func Explain(err *scaling.ConfigError, spell func(name string) string) string {
	problem := err.Problem
	for _, conjunction := range []string{"or ", "and "} {
		if rest, ok := strings.CutPrefix(problem, conjunction+"ASG "); ok {
			problem = conjunction + spell("asg") + " " + rest
		}
	}
	return spell(strings.ToLower(wordStart.ReplaceAllString(err.Field, "$1-$2"))) + " " + problem
}
