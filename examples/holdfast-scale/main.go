// Holdfast-scale makes a fleet of SQS workers follow its queues, from zero and back.
//
// Usage:
//
//	holdfast-scale policy -queue jobs -ecs CLUSTER/SERVICE -wait 120s -job 4s [-apply]
//	holdfast-scale run    -queue jobs -asg NAME -wait 120s -job 4s [-once]
//	holdfast-scale check  -queue jobs -ecs CLUSTER/SERVICE [-json]
//
// Each subcommand lists its flags for -h. docs/scaling.md explains them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/holdfast/holdfast/internal/scaleflags"
	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/worker/scaling"
)

const (
	exitOK        = 0
	exitFailed    = 1
	exitUsage     = 2
	exitFindings  = 3
	exitUnchecked = 4
)

const usage = `Usage: holdfast-scale policy|run|check -queue QUEUE (-ecs CLUSTER/SERVICE | -asg NAME) [flags]

  policy  print a target-tracking policy as JSON, or put it with -apply
  run     set the desired count from the queue, in place of a policy
  check   explain why the fleet will not scale, or will lose jobs

"holdfast-scale SUBCOMMAND -h" lists the flags, and --version prints the version.
Repeat -queue for a fleet that works on several.

Exit codes:
  0  success
  1  a call to AWS failed, a queue or the fleet is missing, or the scaler found a policy
  2  a flag is wrong or missing
  3  check found an error (or, with -strict, a warning)
  4  check found none, but could not check everything
`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := app{os.Stdout, os.Stderr, loadAWS}.main(ctx, os.Args[1:])
	stop()
	os.Exit(code)
}

func loadAWS(ctx context.Context) (aws.Config, error) { return config.LoadDefaultConfig(ctx) }

// app is the command's way to the world.
type app struct {
	stdout, stderr io.Writer
	loadAWS        func(context.Context) (aws.Config, error)
}

// exitError ends the command with a code of its own.
type exitError struct {
	code    int
	message string
}

func (e exitError) Error() string { return e.message }

func usageError(format string, args ...any) error {
	return exitError{exitUsage, fmt.Sprintf(format, args...)}
}

// main runs the command and returns its exit code.
func (a app) main(ctx context.Context, args []string) int {
	err := a.dispatch(ctx, args)
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return exitOK
	}
	if bad, ok := errors.AsType[*scaling.ConfigError](err); ok {
		err = usageError("%s", scaleflags.Explain(bad, func(name string) string { return "-" + name }))
	}
	fmt.Fprintln(a.stderr, "holdfast-scale:", strings.TrimPrefix(err.Error(), "scaling: "))
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	return exitFailed
}

func (a app) dispatch(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return usageError("a subcommand is required\n\n%s", usage)
	}
	switch strings.ToLower(strings.TrimSpace(args[0])) {
	case "policy":
		return a.policy(ctx, args[1:])
	case "run":
		return a.run(ctx, args[1:])
	case "check":
		return a.check(ctx, args[1:])
	case "version", "-version", "--version":
		_, err := fmt.Fprintln(a.stdout, "holdfast-scale", setting.Version())
		return err
	case "help", "-h", "-help", "--help":
		_, err := io.WriteString(a.stdout, usage)
		return err
	}
	return usageError("%q is not a subcommand: start with policy, run or check", args[0])
}
