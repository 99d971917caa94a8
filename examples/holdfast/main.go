// Holdfast is for whoever is on call: it sends jobs, shows what a queue and its
// fleet are doing, lists and redrives dead letters, and shows or cancels one job.
//
// Usage:
//
//	holdfast send         -queue jobs [BODY]
//	holdfast status       -queue jobs [-ecs CLUSTER/SERVICE | -asg NAME]
//	holdfast dead list    -queue jobs [-match TEXT]
//	holdfast dead redrive -queue jobs (-all | -match TEXT | -id ID...)
//	holdfast job show     -queue jobs -track STORE KEY
//	holdfast job cancel   -queue jobs -track STORE KEY
//
// Each subcommand lists its flags for -h. docs/on-call.md explains them.
package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/urfave/cli/v3"
	"golang.org/x/term"

	"github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/queueref"
)

const exitCodes = `Exit codes:
  0  success, or status -watch was interrupted
  1  a call to AWS failed, something that was named is missing, or the work was interrupted
  2  a flag or an argument is wrong or missing`

// maxAttempts at one call is twice the SDK's default, so that a brief throttle does not end an hour's redrive.
const maxAttempts = 6

var errInterrupted = errors.New("interrupted")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)   // a second Ctrl-C ends the process at once
	signal.Ignore(syscall.SIGPIPE) // after "| head", the write fails and hidden messages are released
	a := app{
		console: &console{
			stdout: os.Stdout, stdoutIsTerminal: term.IsTerminal(int(os.Stdout.Fd())),
			stderr: os.Stderr, stderrIsTerminal: term.IsTerminal(int(os.Stderr.Fd())),
		},
		stdin: os.Stdin, environ: os.Environ(),
		loadAWS: func(ctx context.Context) (aws.Config, error) {
			return config.LoadDefaultConfig(ctx, config.WithRetryMaxAttempts(maxAttempts))
		},
	}
	os.Exit(a.main(ctx, os.Args[1:]))
}

// app is the command's way to the world.
type app struct {
	*console
	stdin   io.Reader
	environ []string
	loadAWS func(context.Context) (aws.Config, error)
}

// main runs the command and returns its exit code.
func (a app) main(ctx context.Context, args []string) int {
	err := flags.Run(ctx, &cli.Command{
		Name: "holdfast", Usage: "look after SQS queues and their workers", Description: exitCodes,
		Writer: a.stdout, ErrWriter: a.stderr,
		Commands: []*cli.Command{
			a.sendCommand(),
			a.statusCommand(),
			{Name: "dead", Usage: "list a queue's dead letters, or send them back", Commands: []*cli.Command{a.listCommand(), a.redriveCommand()}},
			{Name: "job", Usage: "show or cancel one tracked job", Commands: []*cli.Command{a.showCommand(), a.cancelCommand()}},
		},
	}, args)
	a.clearProgress()
	a.report(err)
	return flags.ExitCode(err)
}

func usageError(format string, args ...any) error {
	return flags.Exit(flags.ExitUsage, format, args...)
}

var errNoQueue = usageError("-queue is required: give the queue's URL, name or ARN")

func queueFlag(into *queueref.Ref) cli.Flag {
	return flags.Value("queue", into, queueref.Parse, "the URL, name or ARN of the `QUEUE` that the workers read")
}

func jsonFlag(into *bool) cli.Flag { return flags.Switch("json", into, "print one JSON object a line") }

// verbatim returns a flag for text in which quotes and spaces count.
func verbatim(name string, into *string, usage string) cli.Flag {
	return flags.Func(name, usage, func(values []string) error {
		if len(values) > 1 {
			return usageError("-%s is given twice: give it once", name)
		}
		*into = values[0]
		return nil
	})
}
