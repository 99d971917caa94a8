// Package scaleflags lists the flags that holdfast-scale and its Lambda function share.
// Each is named for the field of [scaling.Config] that it sets: -scale-in-delay for ScaleInDelay.
package scaleflags

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/worker/scaling"
)

// Sizing returns the flags that every use has: the queues, the fleet and its sizing.
func Sizing(c *scaling.Config) []cli.Flag {
	return []cli.Flag{
		flags.List("queue", &c.Queues, queues, "the `QUEUE`'s URL, name or ARN. Repeat it for more, each with settings of its own if wanted: NAME,wait=30s,job=4s,groups=3"),
		flags.Value("ecs", &c.ECS, flags.Text, "the ECS service, as `CLUSTER/SERVICE` or its ARN"),
		flags.Value("asg", &c.ASG, flags.Text, "the Auto Scaling group's `NAME` or ARN"),
		flags.Value("job", &c.Job, flags.Duration, "the mean `TIME` that one job takes, such as 4s"),
		flags.Value("wait", &c.Wait, flags.Duration, "the `TIME` that a message may acceptably wait, such as 120s"),
		flags.Value("concurrency", &c.Concurrency, flags.AtLeast(1), "one worker runs `N` jobs at once (default: 1)"),
		flags.Value("groups", &c.Groups, flags.AtLeast(1), "`N` of a FIFO queue's message groups have work at once (default: found by trial)"),
	}
}

// Bounds returns -min and -max.
func Bounds(c *scaling.Config) []cli.Flag {
	return []cli.Flag{
		flags.Value("min", &c.Min, flags.AtLeast(0), "the scaler keeps at least `N` workers, within the fleet's own bounds"),
		flags.Value("max", &c.Max, flags.AtLeast(1), "the scaler keeps at most `N` workers; required if an ECS service is not a scalable target"),
	}
}

// Scaler returns all the flags of the direct scaler.
func Scaler(c *scaling.Config) []cli.Flag {
	return append(slices.Concat(Sizing(c), Bounds(c)),
		flags.Value("interval", &c.Interval, flags.Duration, "the `TIME` between readings (default: 10s)"),
		flags.Value("scale-in-delay", &c.ScaleInDelay, flags.Delay, "the `TIME` for which every reading must call for fewer workers (default: 30s)"),
	)
}

func queues(list string) (configs []scaling.QueueConfig, _ error) {
	items, err := setting.Queues(list)
	for _, q := range items {
		config := scaling.QueueConfig{Queue: q.Text}
		for _, option := range slices.Sorted(maps.Keys(q.Options)) {
			switch text := q.Options[option]; option {
			case "wait":
				config.Wait, err = flags.Duration(text)
			case "job":
				config.Job, err = flags.Duration(text)
			case "groups":
				config.Groups, err = flags.AtLeast(1)(text)
			default:
				err = errors.New("a queue's options are wait, job and groups")
			}
			if err != nil {
				return nil, fmt.Errorf("option %.100q: %w", option, err)
			}
		}
		configs = append(configs, config)
	}
	return configs, err
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// Explain turns a [scaling.ConfigError] into a usage error that names the setting, and returns any other error as it is.
// spell turns a flag's name into what the user types.
func Explain(err error, spell func(flag string) string) error {
	bad, ok := errors.AsType[*scaling.ConfigError](err)
	if !ok {
		return err
	}
	problem := bad.Problem
	for _, conjunction := range []string{"or ", "and "} {
		if rest, ok := strings.CutPrefix(problem, conjunction+"ASG "); ok {
			problem = conjunction + spell("asg") + " " + rest
		}
	}
	return flags.Exit(flags.ExitUsage, "%s %s", spell(strings.ToLower(wordStart.ReplaceAllString(bad.Field, "$1-$2"))), problem)
}
