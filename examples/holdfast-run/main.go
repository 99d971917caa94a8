// Holdfast-run makes an SQS worker of a program in any language, or of a web
// application, and shields its jobs from scale-in.
//
// Usage:
//
//	holdfast-run -queue jobs -- python3 job.py
//	holdfast-run -queue jobs -post http://localhost:8080/jobs
//
// -h lists the settings and the exit codes. docs/holdfast-run.md explains them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	exitOK      = 0
	exitFailed  = 1
	exitUsage   = 2
	exitAborted = 130 // as a shell reports a command that Ctrl-C has ended
)

// abortPatience is enough to hand messages back and clear protection while AWS
// answers, and little enough for a second Ctrl-C to feel immediate when it does not.
const abortPatience = 500 * time.Millisecond

// usageError is a fault in the settings, which a restart will not cure.
type usageError struct{ error }

func main() {
	if code, ok := actAsInit(); ok {
		os.Exit(code)
	}
	os.Exit(execute(os.Args[1:]))
}

// execute runs the command and returns its exit code.
func execute(args []string) int {
	s, err := parse(args, os.Getenv)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Print(help())
		return exitOK
	}
	if err != nil {
		return refuse(err.Error())
	}
	slog.SetDefault(s.logger(os.Stderr))

	err = untilSignalled(s.serve)
	switch _, usage := errors.AsType[usageError](err); {
	case err == nil:
		slog.Info("stopped")
		return exitOK
	case usage:
		return refuse(inFlags(err.Error()))
	case errors.Is(err, errAborted):
		return exitAborted
	}
	slog.Error("cannot go on", "error", inFlags(err.Error()))
	return exitFailed
}

func refuse(problem string) int {
	fmt.Fprintln(os.Stderr, "holdfast-run:", problem)
	return exitUsage
}

var errAborted = errors.New("stopped at once")

// untilSignalled calls serve. The first signal ends its stop, and a Ctrl-C after that its abort.
// A repeated SIGTERM changes nothing, since wrappers often pass on one that was sent to both.
func untilSignalled(serve func(stop, abort context.Context) error) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	stop, beginStop := context.WithCancel(context.Background())
	defer beginStop()
	abort, beginAbort := context.WithCancel(context.Background())
	defer beginAbort()

	served := make(chan error, 1)
	go func() { served <- serve(stop, abort) }()
	for abort.Err() == nil {
		select {
		case err := <-served:
			return err
		case sig := <-signals:
			if stop.Err() == nil {
				beginStop()
				slog.Info("stopping: running jobs may finish, and Ctrl-C kills them", "signal", sig.String())
			} else if sig == os.Interrupt {
				beginAbort()
				slog.Warn("stopping at once")
			}
		}
	}
	select {
	case <-served:
	case <-time.After(abortPatience):
	}
	return errAborted
}
