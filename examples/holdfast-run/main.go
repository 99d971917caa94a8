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
	"slices"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/internal/asynclog"
	"github.com/holdfast/holdfast/internal/setting"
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
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(help())
		return exitOK
	case errors.Is(err, errVersion):
		fmt.Println("holdfast-run", setting.Version())
		return exitOK
	case err != nil:
		for _, v := range unknownVariables(os.Environ()) { // one of which may be the cause
			err = fmt.Errorf("%w\n%q is ignored: the nearest setting is %s", err, v.name, v.nearest)
		}
		return refuse(err.Error())
	}
	log := asynclog.New(s.logger(os.Stderr)) // so that a full pipe holds up no job and no stop
	slog.SetDefault(log.Logger)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // nor a closed one. Jobs would inherit signal.Ignore
	s.warn()

	err = untilSignalled(s.serve)
	if errors.Is(err, errAborted) {
		return exitAborted
	}
	defer log.Flush()
	if _, usage := errors.AsType[usageError](err); usage {
		return refuse(inFlags(err.Error()))
	}
	if err != nil {
		slog.Error("cannot go on", "error", inFlags(err.Error()))
		return exitFailed
	}
	slog.Info("stopped")
	return exitOK
}

// warn logs what is allowed, and yet is likely a mistake.
func (s settings) warn() {
	for _, v := range unknownVariables(os.Environ()) {
		slog.Warn("an unknown variable is ignored", "variable", v.name, "nearest", v.nearest)
	}
	for _, name := range s.repeated {
		slog.Warn("a flag is repeated, and only its last value counts", "flag", name)
	}
	if slices.Contains(exitSignals, s.command.StopSignal) && !s.command.HandBackOnStop {
		slog.Warn("a program that answers the stop signal with exit code 0 has its message deleted: if its job may be unfinished, give -hand-back-on-stop",
			"signal", s.command.StopSignal.String())
	}
}

// exitSignals are those that programs and their frameworks often take as a request to exit.
var exitSignals = []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT}

func refuse(problem string) int {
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
