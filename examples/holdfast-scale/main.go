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
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/urfave/cli/v3"

	"github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/flags/scaleflags"
	"github.com/holdfast/holdfast/worker/scaling"
)

const (
	exitFindings  = 3
	exitUnchecked = 4
)

const exitCodes = `Exit codes:
  0  success
  1  a call to AWS failed, a queue or the fleet is missing, or the scaler found a policy
  2  a flag is wrong or missing
  3  check found an error (or, with -strict, a warning)
  4  check found none, but could not check everything`

// required is the start of every subcommand's flags, in its help.
const required = "-queue QUEUE (-ecs CLUSTER/SERVICE | -asg NAME)"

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

// main runs the command and returns its exit code.
func (a app) main(ctx context.Context, args []string) int {
	return flags.Main(ctx, &cli.Command{
		Name: "holdfast-scale", Usage: "make a fleet of SQS workers follow its queues, from zero and back", Description: exitCodes,
		UsageText: "holdfast-scale policy|run|check " + required + " [flags]",
		Commands:  []*cli.Command{a.policy(), a.run(), a.check()},
		Writer:    a.stdout, ErrWriter: a.stderr,
	}, args)
}

// action returns a subcommand's Action, whose errors speak of flags.
func action(c *scaling.Config, do func(context.Context) error) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		for _, name := range []string{"wait", "job", "groups"} { // "-queue a -job 1s -queue b -job 1m" does not mean what it seems to
			if len(c.Queues) > 1 && len(slices.Compact(cmd.StringSlice(name))) > 1 {
				return flags.Exit(flags.ExitUsage, "-%s is given twice, and is for every queue: give one queue its own as -queue NAME,%[1]s=VALUE", name)
			}
		}
		err := scaleflags.Explain(do(ctx), func(name string) string { return "-" + name })
		if flags.ExitCode(err) == flags.ExitFailed {
			return errors.New(strings.TrimPrefix(err.Error(), "scaling: "))
		}
		return err
	}
}
