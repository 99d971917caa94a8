package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	cliflag "github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/setting"
)

const usage = `holdfast-run -queue QUEUE [flags] -- PROGRAM [ARGUMENT...]
holdfast-run -queue QUEUE [flags] -post URL [-ready URL [-- SERVER...]]`

const description = `While a job runs, its message stays hidden and its machine is protected from scale-in.

A program reads the body on standard input. Exit code 0 deletes the message,
86 discards it, and any other retries it. For -post, a 2xx reply deletes it.
A job checkpoints by calling $HOLDFAST_JOB_URL, or its X-Holdfast-Job-Url.

A flag wins over its variable. The Region and credentials come from the usual
AWS variables and files. SIGTERM or Ctrl-C stops it gracefully.

Exit codes:
  0    a clean stop, by a signal, a lifecycle hook or a Spot notice
  1    it could not start or go on: no such queue, say, or no permission;
       or the application exited
  2    a flag is wrong or missing, or the program cannot run
  130  a second Ctrl-C, which stops it at once`

// otherVariables are rightly set, though they are no flags of this command.
// A name that ends in an underscore stands for all that start with it.
var otherVariables = []string{
	// What a job is given, and passes on if it starts a holdfast-run of its own.
	"MESSAGE_ID", "RECEIVE_COUNT", "LAST_ATTEMPT", "SENT_AT", "GROUP_ID", "TRACE_HEADER", "QUEUE_NAME", "JOB_URL", "JOB_KEY", "ATTR_", "SNS_", "EVENT_",
	// The scaler's, which may share a .env file with these.
	"ECS", "ASG", "WAIT", "JOB", "GROUPS", "MIN", "MAX", "INTERVAL", "SCALE_IN_DELAY",
	// Package protect's.
	"SERVICE_ACCOUNT_DIR",
}

func isOtherVariable(v cliflag.Unknown) bool {
	return slices.ContainsFunc(otherVariables, func(other string) bool {
		other = cliflag.Variable(other)
		return v.Name == other || strings.HasSuffix(other, "_") && strings.HasPrefix(v.Name, other)
	})
}

// parse reads the command line and the environment. It returns no flags if it has printed the help or the version.
func parse(args, environ []string, stdout io.Writer) (parsed *flags, unknown []cliflag.Unknown, _ error) {
	f := defaultFlags()
	cmd := &cli.Command{
		Name: "holdfast-run", Usage: "run a program, or make a POST, for each message of SQS queues",
		UsageText: usage, Description: description, ArgsUsage: "PROGRAM", StopOnNthArg: new(1), Writer: stdout,
		Flags: f.define(),
		Action: func(_ context.Context, cmd *cli.Command) (err error) {
			if f.program, err = programIn(args, cmd.Args().Slice()); err != nil {
				return err
			}
			// The default depends on the signal, so false says something too.
			f.command.FinishOnStop = !f.command.HandBackOnStop && setting.Clean(strings.Join(cmd.StringSlice("hand-back-on-stop"), "")) != ""
			parsed = f
			return f.check(cmd)
		},
	}
	unknown = slices.DeleteFunc(cliflag.UseVariables(cmd, environ), isOtherVariable)
	err := cliflag.Run(context.Background(), cmd, args)
	return parsed, unknown, err
}

// programIn returns what cli has left of args, unless that has a flag's stray value or has lost a part.
// "-best-effort true" would otherwise run true(1), and so delete every message.
func programIn(args, left []string) ([]string, error) {
	first, dashes := len(args)-len(left), slices.Index(args, "--")
	if len(left) == 0 || dashes >= 0 && dashes == first-1 && slices.Equal(args[first:], left) {
		return left, nil
	}
	if _, err := cliflag.Bool(strings.TrimSpace(left[0])); err == nil || dashes >= 0 || !slices.Equal(args[first:], left) {
		return nil, errors.New("an argument is out of place: a switch takes its value after =, a value with a space needs quotes, and the program follows --")
	}
	return left, nil
}

// check refuses flags that are missing, or that would have no effect.
func (f *flags) check(cmd *cli.Command) error {
	switch {
	case len(f.queues) == 0:
		return errors.New("a queue is required: give -queue before the program, or set HOLDFAST_QUEUE (-h lists the flags)")
	case f.post == "" && len(f.program) == 0:
		return errors.New("there is nothing to run: name a program after --, or give -post")
	case f.post != "" && len(f.program) > 0 && f.readyURL == "":
		return fmt.Errorf("%s and the program %.100q are both given: choose one, or add -ready if the program is the web application", cliflag.Given(cmd, "post"), f.program[0])
	case f.worker.MaxLease > 0 && f.worker.MinLease > f.worker.MaxLease:
		return fmt.Errorf("-min-lease is %v, which is above -max-lease, %v", f.worker.MinLease, f.worker.MaxLease)
	}
	for _, q := range f.queues {
		if q.maxJobs > f.worker.Concurrency {
			return fmt.Errorf("the cap of %s is %d, but the queues share a -concurrency of %d: raise that", q.ref.Name, q.maxJobs, f.worker.Concurrency)
		}
	}
	for _, rule := range []struct {
		holds  bool
		reason string
		idle   []string
	}{
		{f.post != "", "with -post", []string{"stop-signal"}},
		{f.command.StopSignal == nil, "without -stop-signal", []string{"hand-back-on-stop"}},
		{f.post == "", "without -post", []string{"content-type", "periodic-tasks"}},
		{len(f.payload.Buckets) == 0, "without -payload-bucket", []string{"payload-max-size", "payload-delete"}},
		{f.guard == off, "with -protect off", []string{"linger", "max-hold", "best-effort"}},
		{f.hooks == off, "with -lifecycle off", []string{"termination-hook", "launch-hook", "warmup", "poll-interval"}},
	} {
		for _, name := range rule.idle {
			if source := cliflag.Given(cmd, name); source != "" && rule.holds {
				return fmt.Errorf("%s has no effect %s: remove it", source, rule.reason)
			}
		}
	}
	return nil
}
