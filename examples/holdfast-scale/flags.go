package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/worker/scaling"
)

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// inFlags words a library error for the command line. Each flag is named for
// its field: -scale-in-delay for ScaleInDelay.
func inFlags(err *scaling.ConfigError) string {
	problem := err.Problem
	for _, conjunction := range []string{"or ", "and "} {
		if rest, ok := strings.CutPrefix(problem, conjunction+"ASG "); ok {
			problem = conjunction + "-asg " + rest
		}
	}
	return "-" + strings.ToLower(wordStart.ReplaceAllString(err.Field, "$1-$2")) + " " + problem
}

// flags are a subcommand's. The library reads zero as the default, so they
// refuse a zero that somebody typed and cannot have meant that way.
type flags struct {
	*flag.FlagSet
	synopsis string
	cfg      scaling.Config
}

func newFlags(name, synopsis string) *flags {
	f := &flags{FlagSet: flag.NewFlagSet(name, flag.ContinueOnError), synopsis: synopsis}
	f.SetOutput(io.Discard) // main reports errors
	f.StringVar(&f.cfg.Queue, "queue", "", "the `queue`'s URL, name or ARN")
	f.StringVar(&f.cfg.ECS, "ecs", "", "the ECS service, as `CLUSTER/SERVICE` or its ARN")
	f.StringVar(&f.cfg.ASG, "asg", "", "the Auto Scaling group's `name` or ARN")
	f.duration(&f.cfg.Job, "job", "the mean `time` that one job takes, such as 4s")
	return f
}

func (f *flags) sizing() {
	f.duration(&f.cfg.Wait, "wait", "the `time` that a message may acceptably wait, such as 120s")
	f.count(&f.cfg.Concurrency, 1, "concurrency", "the `number` of jobs that one worker runs at once (default 1)")
	f.count(&f.cfg.Groups, 1, "groups", "the `number` of a FIFO queue's message groups that have work at once (default: found by trial)")
}

func (f *flags) startup() {
	f.duration(&f.cfg.Startup, "startup", "the `time` that a new worker needs before it takes a job (default 1m)")
}

func (f *flags) bounds() {
	f.count(&f.cfg.Min, 0, "min", "the scaler's least `number` of workers, within the fleet's own bounds")
	f.count(&f.cfg.Max, 1, "max", "the scaler's greatest `number` of workers; required if an ECS service is not a scalable target")
}

func (f *flags) duration(d *time.Duration, name, usage string) {
	f.Func(name, usage, func(text string) (err error) {
		if *d, err = time.ParseDuration(strings.ToLower(strings.TrimSpace(text))); err != nil {
			return errors.New("want a time with its unit, such as 90s, 5m or 1h30m")
		}
		if *d <= 0 {
			return errors.New("it must be more than zero")
		}
		return nil
	})
}

func (f *flags) count(n *int, least int, name, usage string) {
	f.Func(name, usage, func(text string) (err error) {
		if *n, err = strconv.Atoi(strings.TrimSpace(text)); err != nil || *n < least {
			return fmt.Errorf("want a whole number, %d or more", least)
		}
		return nil
	})
}

// parse writes help to w if it is asked for, and then returns [flag.ErrHelp].
func (f *flags) parse(args []string, w io.Writer) error {
	err := f.Parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprintf(w, "Usage: holdfast-scale %s -queue QUEUE (-ecs CLUSTER/SERVICE | -asg NAME) %s\n\n", f.Name(), f.synopsis)
		f.SetOutput(w)
		f.PrintDefaults()
		return err
	case err != nil:
		return usageError("%v; see holdfast-scale %s -h", err, f.Name())
	case f.NArg() > 0:
		return usageError("unexpected argument %q: every value follows a flag, and one with a space needs quotes", f.Arg(0))
	}
	return nil
}
