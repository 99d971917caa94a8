package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/testground/sim"
)

// The limits keep one run within an ordinary machine's memory, and within what AWS and package scaling accept.
const (
	maxJobs        = 1_000_000
	maxWorkers     = 5000 // ECS's quota for one service
	maxConcurrency = 1000
	maxSeeds       = 1000
	maxEvents      = 1000 // bursts or deployments
	maxSpan        = 7 * 24 * time.Hour
	maxJob         = 11 * time.Hour // inside the 12 for which SQS hides a message
)

// options are what the flags ask for.
type options struct {
	base          sim.Scenario // its seed is the first
	seed, seeds   int
	job           times
	rate          float64 // jobs an hour
	platforms     []sim.Platform
	setups        []sim.Setup
	concurrencies []int
	crowds        []int
	days, trouble bool // which tables to print
	trace, svg    string
}

// parse returns nil if the help or the version was asked for, which it writes to w.
func parse(args []string, w io.Writer) (parsed *options, err error) {
	o := options{
		base: sim.Reference(), seed: 1, seeds: 1, concurrencies: []int{1, 8},
		platforms: []sim.Platform{sim.ECS, sim.StrictECS, sim.HarshECS, sim.ASG},
		setups:    []sim.Setup{sim.WhenIdle, sim.Unprotected, sim.HandWritten, sim.HandChecked, sim.Policy, sim.Scaler},
	}
	o.job = times{o.base.Shortest, o.base.Longest}
	err = flags.Run(context.Background(), &cli.Command{
		Name: "sim", Usage: "simulate a fleet's day", UsageText: "make sim ARGS='FLAGS'", Writer: w, Flags: o.flags(),
		Action: func(_ context.Context, cmd *cli.Command) error {
			parsed = &o
			return o.complete(cmd.LocalFlagNames())
		},
	}, args)
	return parsed, err
}

func (o *options) flags() []cli.Flag {
	s := &o.base
	return []cli.Flag{
		flags.Value("jobs", &s.Jobs, whole(1, maxJobs), "the `number` of jobs"),
		flags.Value("rate", &o.rate, perHour, "the mean `rate` at which jobs arrive, such as 40/h, 5/m or 2/s, in place of -jobs"),
		flags.Value("job", &o.job, timeRange, "the `time` that a job takes, or the range of times"),
		flags.Value("trace", &o.trace, flags.Text, "a CSV `file` of your own jobs, with the columns sent and seconds, in place of drawn ones"),
		flags.Value("span", &s.Span, duration(time.Minute, maxSpan), "the `time` over which jobs arrive"),
		flags.Value("bursts", &s.Bursts, whole(0, maxEvents), "the `number` of bursts, which bring nine jobs in ten; 0 for steady arrivals"),
		flags.Value("deployments", &s.Deployments, whole(0, maxEvents), "the `number` of deployments (0 with -trace)"),
		flags.Value("strategy", &s.Strategy, flags.OneOf(sim.Rolling, sim.BlueGreen, sim.Linear, sim.Canary), "the `way` that ECS deploys: rolling, blue-green, linear or canary"),
		flags.Value("bake", &s.Bake, duration(0, 24*time.Hour), "the `time` for which ECS keeps the old tasks, under any strategy but rolling"),
		flags.Value("spot", &s.SpotEvery, duration(time.Second, maxSpan), "the `time` between Spot reclaims, each of one machine"),
		flags.Value("checkpoint", &s.Checkpoint, duration(time.Second, maxJob), "the `time` between a job's checkpoints under Holdfast, such as 30s"),
		flags.Value("workers", &s.Workers, whole(1, maxWorkers), "the fleet's greatest `number` of workers"),
		flags.Value("startup", &s.Startup, duration(time.Second, time.Hour), "the `time` that a worker takes to start"),
		flags.Value("wait", &s.Wait, duration(time.Second, maxSpan), "the `time` that a job may acceptably wait, which sets the scaling target"),
		flags.Value("stop-lag", &s.StopLag, duration(0, time.Minute), "the `time` for which ECS still grants protection to a task that it has decided to stop"),
		flags.Value("scale-in", &s.ScaleIn, flags.OneOf(sim.Jump, sim.Gradual), "the `way` that target tracking scales in: jump, or gradual for a tenth at a time"),
		list("concurrency", &o.concurrencies, whole(1, maxConcurrency), "a `list` of the jobs that one worker runs at once"),
		list("platform", &o.platforms, flags.OneOf(o.platforms...), "a `list` of platforms"),
		list("setup", &o.setups, flags.OneOf(o.setups...), "a `list` of set-ups; the last two are Holdfast"),
		flags.Value("seed", &o.seed, whole(0, math.MaxInt32), "the first seed's `number`"),
		flags.Value("seeds", &o.seeds, whole(1, maxSeeds), "the `number` of seeds"),
		flags.Switch("trouble", &o.trouble, "in place of a plain day, try Holdfast on an outage, bad messages and a long Defer; a run with no flags does both"),
		list("crowd", &o.crowds, whole(2, maxWorkers), "in place of a day, try the account's throttles on a `list` of fleet sizes, such as 100,1000"),
		flags.Value("svg", &o.svg, flags.Text, "the `file` in which to draw the first day, for the first set-up and the last"),
	}
}

// complete works out the base scenario from the flags that were given.
func (o *options) complete(given []string) error {
	s := &o.base
	s.Seed, s.Shortest, s.Longest = uint64(o.seed), o.job.shortest, o.job.longest
	o.days = !o.trouble
	if !slices.ContainsFunc(given, func(name string) bool { return name != "svg" }) {
		o.trouble = true
	}
	if o.rate > 0 {
		jobs := math.Round(o.rate * s.Span.Hours())
		if jobs < 1 || jobs > maxJobs {
			return fmt.Errorf("-rate comes to %.0f jobs in %v, and a run takes 1 to %d: change it or -span", jobs, s.Span, maxJobs)
		}
		s.Jobs = int(jobs)
	}
	if err := o.conflict(given); err != nil || o.trace == "" {
		return err
	}
	jobs, err := loadTrace(o.trace)
	if err != nil {
		return fmt.Errorf("-trace: %w", err)
	}
	s.Workload = s.Replaying(jobs)
	if !slices.Contains(given, "deployments") {
		s.Deployments = 0 // three would swamp a short trace, and be lost in a long one
	}
	return nil
}

// conflict finds, before minutes of work, the faults that no one flag shows.
func (o *options) conflict(given []string) error {
	if slices.Contains(given, "jobs") && slices.Contains(given, "rate") {
		return errors.New("-jobs and -rate both say how many jobs there are: give one")
	}
	for _, name := range given {
		if len(o.crowds) > 0 && !slices.Contains([]string{"crowd", "platform", "seed", "svg"}, name) {
			return fmt.Errorf("-%s does not apply to -crowd, which takes only -platform and -seed", name)
		}
		if o.trace != "" && slices.Contains([]string{"jobs", "rate", "job", "span", "bursts"}, name) {
			return fmt.Errorf("-%s does not apply to -trace, whose file says what the jobs are", name)
		}
	}
	if o.trouble && !slices.ContainsFunc(o.setups, sim.Setup.Holdfast) {
		return errors.New("-trouble tries only Holdfast: give -setup policy or scaler")
	}
	if o.svg == "" {
		return nil
	}
	if info, err := os.Stat(filepath.Dir(o.svg)); err != nil || !info.IsDir() {
		return fmt.Errorf("-svg: there is no directory %s", filepath.Dir(o.svg))
	}
	if info, err := os.Stat(o.svg); err == nil && info.IsDir() {
		return fmt.Errorf("-svg: %s is a directory: name a file", o.svg)
	}
	return nil
}

// scenarios lists the runs. The seed varies fastest, and then the set-up.
func (o *options) scenarios() (all []sim.Scenario) {
	s := o.base
	for _, s.Platform = range o.platforms {
		for _, s.Concurrency = range o.concurrencies {
			for _, s.Setup = range o.setups {
				for n := range uint64(o.seeds) {
					s.Seed = o.base.Seed + n
					all = append(all, s)
				}
			}
		}
	}
	return all
}

func (o *options) allCrowds() (all []sim.Crowd) {
	for _, platform := range o.platforms {
		for _, trickle := range []bool{false, true} {
			for _, n := range o.crowds {
				all = append(all, sim.Crowd{Platform: platform, Workers: n, Trickle: trickle, Seed: o.base.Seed})
			}
		}
	}
	return all
}
