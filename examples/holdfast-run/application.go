package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/process"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/track"
)

const (
	// applicationGrace is the time between SIGTERM and SIGKILL for an application
	// that has no job left. With the default grace it fits ECS's 30 s.
	applicationGrace = 5 * time.Second
	// stuckGrace is the same for one that has only cancelled jobs. It is inside the 5 s that a stop waits for those.
	stuckGrace = 3 * time.Second
	// answerGrace is how long an application may take to answer a cancelled job, before that is overdue.
	answerGrace = 15 * time.Second
	// stopAnswerGrace is the same during a stop.
	stopAnswerGrace = 500 * time.Millisecond
	// failGrace is how long the jobs of an application that has ended have, to fail and not to be interrupted.
	failGrace = 5 * time.Second
)

var (
	errApplicationExited = errors.New("the application has exited")
	errOverdue           = errors.New("the application has not answered a job that was cancelled")
)

// application is the web server that holdfast-run starts, posts jobs to, and ends.
// To end it is the only way to end a request, since most servers work on after a disconnect.
type application struct {
	cmd      *exec.Cmd
	requests context.Context // of every POST. It ends with the program, whose server may have left its group
	hangUp   context.CancelCauseFunc
	stuck    chan struct{} // closed once every job that it runs is overdue
	stopping atomic.Bool   // a cancelled job has seen a stop or a drain begin

	mu               sync.Mutex
	running, overdue int
}

func newApplication(argv []string) (*application, error) {
	path, err := process.Find(argv[0])
	if err != nil {
		return nil, fmt.Errorf("cannot run the application: %w", err)
	}
	a := &application{cmd: &exec.Cmd{Path: path, Args: argv, Stdout: os.Stdout, Stderr: os.Stderr}, stuck: make(chan struct{})}
	a.requests, a.hangUp = context.WithCancelCause(context.Background())
	return a, nil
}

// supervise runs the program for as long as work does. If the program exits
// first, or has to be ended, work is stopped, and outside a stop that is an error.
func (a *application) supervise(stop context.Context, kill <-chan struct{}, ws workers, work func(context.Context) error) error {
	witness := process.Watch()
	program, err := process.Start(a.cmd)
	if err != nil {
		return fmt.Errorf("cannot run the application: %w", err)
	}
	slog.Info("the application has started", "pid", a.cmd.Process.Pid)
	working, stopWork := context.WithCancel(stop)
	defer stopWork()
	worked := make(chan error, 1)
	go func() { worked <- work(working) }()

	var cause error
	grace := time.Duration(0) // for children, which could go on with a job beside its retry
	for exited := program.Exited(); ; exited = nil {
		select {
		case err := <-worked:
			_, endErr := program.End(applicationGrace, kill)
			return errors.Join(err, endErr)
		case <-kill:
		case <-a.stuck:
			if grace = stuckGrace; stop.Err() == nil && !a.stopping.Load() {
				cause = fmt.Errorf("%w, so it was ended", errOverdue)
			}
		case <-exited:
			if witness.Signalled(stop.Done()) && stop.Err() != nil {
				continue // it has only obeyed the signal that stops us
			}
			cause = fmt.Errorf("%w: %v", errApplicationExited, a.cmd.ProcessState)
		}
		endErr := a.endEarly(program, grace, kill, ws)
		stopWork()
		return errors.Join(cause, endErr, <-worked)
	}
}

// endEarly ends the program under its jobs, and returns when those have failed.
func (a *application) endEarly(program *process.Group, grace time.Duration, kill <-chan struct{}, ws workers) error {
	// A drain and not a stop, whose grace may be zero: a crash that passed for an interruption would spend no receive.
	failing, cancel := context.WithTimeout(context.Background(), grace+failGrace)
	defer cancel()
	var drains sync.WaitGroup
	for _, w := range ws {
		drains.Go(func() { _ = w.Drain(failing) }) // whose error says only that the time is up
	}
	_, err := program.End(grace, kill)
	a.hangUp(io.ErrUnexpectedEOF)
	drains.Wait()
	return err
}

// watchJobs counts the jobs that the application runs, and those that are overdue. It takes
// no 2xx from an application that was told to exit, since a handler that gives up in silence answers 200.
func (a *application) watchJobs(next worker.Handler) worker.Handler {
	return func(ctx context.Context, m *worker.Message) error {
		witness := process.Watch()
		a.count(1, 0)
		defer a.count(-1, 0)
		answer := make(chan error, 1)
		go func() { answer <- next(ctx, m) }()

		overdue, err := a.awaitAnswer(ctx, answer)
		if overdue {
			a.count(0, 1)
			err = <-answer
			a.count(0, -1)
		}
		switch {
		case overdue && a.isStuck():
			return fmt.Errorf("the application was ended: %w", context.Cause(ctx))
		case (err == nil || ctx.Err() == nil) && witness.Signalled(worker.Stopping(ctx)):
			return fmt.Errorf("a signal to every process has reached the application: %w", worker.ErrShutdown)
		}
		return err
	}
}

// awaitAnswer returns the job's result, or else reports that the job is overdue.
func (a *application) awaitAnswer(ctx context.Context, answer <-chan error) (overdue bool, _ error) {
	var stopping <-chan struct{}
	var due <-chan time.Time
	for cancelled := ctx.Done(); ; {
		select {
		case err := <-answer:
			return false, err
		case <-cancelled:
			grace := answerGrace
			if timeout, ok := ctx.Deadline(); ok && errors.Is(context.Cause(ctx), track.ErrCancelled) {
				grace += time.Until(timeout) // a user's change of mind is no sign that the application hangs
			}
			cancelled, stopping, due = nil, worker.Stopping(ctx), time.After(grace)
		case <-stopping:
			a.stopping.Store(true)
			stopping, due = nil, time.After(stopAnswerGrace)
		case <-due:
			return true, nil
		}
	}
}

func (a *application) count(running, overdue int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.running += running
	a.overdue += overdue
	if a.overdue > 0 && a.overdue == a.running && !a.isStuck() {
		close(a.stuck)
	}
}

func (a *application) isStuck() bool {
	select {
	case <-a.stuck:
		return true
	default:
		return false
	}
}

// checkOverdue returns an error while the application should get no new job, so that it can be ended when the others have.
func (a *application) checkOverdue() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.overdue > 0 {
		return errOverdue
	}
	return nil
}
