// Holdfast-run makes an SQS worker of a program in any language, or of a web
// application, and shields its jobs from scale-in.
//
// Usage:
//
//	holdfast-run -queue jobs -- python3 job.py
//	holdfast-run -queue jobs -post http://localhost:8080/jobs
//
// -h lists the flags and the exit codes. docs/holdfast-run.md explains them.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/internal/asynclog"
	cliflag "github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/process"
)

const (
	exitOK      = cliflag.ExitOK
	exitFailed  = cliflag.ExitFailed
	exitUsage   = cliflag.ExitUsage
	exitAborted = 130 // as a shell reports a command that Ctrl-C has ended
)

// abortPatience is enough to hand messages back and clear protection while AWS
// answers, and little enough for a second Ctrl-C to feel immediate when it does not.
const abortPatience = 500 * time.Millisecond

// usageError is a fault in the flags, which a restart will not cure.
type usageError struct{ error }

func main() {
	process.ServeAsWitness()
	if code, ok := actAsInit(); ok {
		os.Exit(code)
	}
	os.Exit(execute(os.Args[1:]))
}

// execute runs the command and returns its exit code.
func execute(args []string) int {
	f, unknown, err := parse(args, os.Environ(), os.Stdout)
	switch {
	case err != nil:
		for _, v := range unknown { // one of which may be the cause
			err = fmt.Errorf("%w\n%q is ignored: the nearest setting is %s", err, v.Name, v.Nearest)
		}
		return refuse(err)
	case f == nil:
		return exitOK
	}
	log := asynclog.New(f.logger(os.Stderr)) // so that a full pipe holds up no job and no stop
	slog.SetDefault(log.Logger)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // nor a closed one. Jobs would inherit signal.Ignore
	for _, v := range unknown {
		slog.Warn("an unknown variable is ignored", "variable", v.Name, "nearest", v.Nearest)
	}

	err = untilSignalled(f.serve)
	if errors.Is(err, errAborted) {
		return exitAborted
	}
	defer log.Flush()
	if _, usage := errors.AsType[usageError](err); usage {
		return refuse(err)
	}
	if err != nil {
		slog.Error("cannot go on", "error", err)
		return exitFailed
	}
	slog.Info("stopped")
	return exitOK
}

func refuse(problem error) int {
	signal.Reset(os.Interrupt, syscall.SIGTERM) // in case the write blocks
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
