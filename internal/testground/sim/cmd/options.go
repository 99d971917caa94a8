package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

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
	seeds         int
	platforms     []sim.Platform
	setups        []sim.Setup
	concurrencies []int
	crowds        []int
	trace, svg    string
}

// parse writes help to w if it is asked for, and then returns [flag.ErrHelp].
func parse(args []string, w io.Writer) (options, error) {
	o := options{
		base: sim.Reference(), seeds: 1, concurrencies: []int{1, 8},
		platforms: []sim.Platform{sim.ECS, sim.StrictECS, sim.HarshECS, sim.ASG},
		setups:    []sim.Setup{sim.WhenIdle, sim.Unprotected, sim.HandWritten, sim.HandChecked, sim.Policy, sim.Scaler},
	}
	s, seed, rate := &o.base, 1, 0.0
	f := flag.NewFlagSet("sim", flag.ContinueOnError)
	f.SetOutput(io.Discard) // run reports errors
	define(f, &s.Jobs, whole(1, maxJobs), "jobs", "the `number` of jobs")
	define(f, &rate, perHour, "rate", "the mean `rate` at which jobs arrive, such as 40/h, 5/m or 2/s, in place of -jobs")
	f.Func("job", "the `time` that a job takes, or the range of times (default 5m-30m)", func(text string) (err error) {
		s.Shortest, s.Longest, err = timeRange(text, duration(time.Millisecond, maxJob))
		return err
	})
	f.StringVar(&o.trace, "trace", "", "a CSV `file` of your own jobs, with the columns sent and seconds, in place of drawn ones")
	define(f, &s.Span, duration(time.Minute, maxSpan), "span", "the `time` over which jobs arrive")
	define(f, &s.Bursts, whole(0, maxEvents), "bursts", "the `number` of bursts, which bring nine jobs in ten; 0 for steady arrivals")
	define(f, &s.Deployments, whole(0, maxEvents), "deployments", "the `number` of deployments (0 with -trace)")
	define(f, &s.Strategy, oneOf([]sim.Strategy{sim.Rolling, sim.BlueGreen, sim.Linear, sim.Canary}), "strategy", "the `way` that ECS deploys: rolling, blue-green, linear or canary")
	define(f, &s.Bake, duration(0, 24*time.Hour), "bake", "the `time` for which ECS keeps the old tasks, under any strategy but rolling")
	define(f, &s.SpotEvery, duration(time.Second, maxSpan), "spot", "the `time` between Spot reclaims, each of one machine")
	define(f, &s.Checkpoint, duration(time.Second, maxJob), "checkpoint", "the `time` between a job's checkpoints under Holdfast, such as 30s")
	define(f, &s.Workers, whole(1, maxWorkers), "workers", "the fleet's greatest `number` of workers")
	define(f, &s.Startup, duration(time.Second, time.Hour), "startup", "the `time` that a worker takes to start")
	define(f, &s.Wait, duration(time.Second, maxSpan), "wait", "the `time` that a job may acceptably wait, which sets the scaling target")
	define(f, &s.StopLag, duration(0, time.Minute), "stop-lag", "the `time` for which ECS still grants protection to a task that it has decided to stop")
	define(f, &s.ScaleIn, oneOf([]sim.ScaleIn{sim.Jump, sim.Gradual}), "scale-in", "the `way` that target tracking scales in: jump, or gradual for a tenth at a time")
	define(f, &o.concurrencies, list(whole(1, maxConcurrency)), "concurrency", "a `list` of the jobs that one worker runs at once")
	define(f, &o.platforms, list(oneOf(o.platforms)), "platform", "a `list` of platforms")
	define(f, &o.setups, list(oneOf(o.setups)), "setup", "a `list` of set-ups; the last two are Holdfast")
	define(f, &seed, whole(0, math.MaxInt32), "seed", "the first seed's `number`")
	define(f, &o.seeds, whole(1, maxSeeds), "seeds", "the `number` of seeds")
	define(f, &o.crowds, list(whole(2, maxWorkers)), "crowd", "in place of a day, try the account's throttles on a `list` of fleet sizes, such as 100,1000")
	f.StringVar(&o.svg, "svg", "", "the `file` in which to draw the first day, for the first set-up and the last")

	err := f.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprint(w, "Usage: make sim ARGS='FLAGS'\n\n")
		f.SetOutput(w)
		f.PrintDefaults()
	}
	if err != nil {
		return o, err
	}
	s.Seed = uint64(seed)
	if rate > 0 {
		jobs := math.Round(rate * s.Span.Hours())
		if jobs < 1 || jobs > maxJobs {
			return o, fmt.Errorf("-rate comes to %.0f jobs in %v, and a run takes 1 to %d: change it or -span", jobs, s.Span, maxJobs)
		}
		s.Jobs = int(jobs)
	}
	var given []string
	f.Visit(func(f *flag.Flag) { given = append(given, f.Name) })
	if err := o.conflict(given, f.Args()); err != nil || !slices.Contains(given, "trace") {
		return o, err
	}
	jobs, err := loadTrace(o.trace)
	if err != nil {
		return o, fmt.Errorf("-trace: %w", err)
	}
	s.Workload = s.Replaying(jobs)
	if !slices.Contains(given, "deployments") {
		s.Deployments = 0 // three would swamp a short trace, and be lost in a long one
	}
	return o, nil
}

// conflict finds, before minutes of work, the faults that no one flag shows.
func (o options) conflict(given, arguments []string) error {
	if len(arguments) > 0 {
		return fmt.Errorf("unexpected argument %q: every value follows a flag, and a list has commas but no spaces", arguments[0])
	}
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
func (o options) scenarios() (all []sim.Scenario) {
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

func (o options) allCrowds() (all []sim.Crowd) {
	for _, platform := range o.platforms {
		for _, trickle := range []bool{false, true} {
			for _, n := range o.crowds {
				all = append(all, sim.Crowd{Platform: platform, Workers: n, Trickle: trickle, Seed: o.base.Seed})
			}
		}
	}
	return all
}
