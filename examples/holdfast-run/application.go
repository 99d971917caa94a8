package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/process"
	"github.com/holdfast/holdfast/worker"
)

// applicationGrace is the time between SIGTERM and SIGKILL for an application,
// which has no job left by then. With the default grace it fits ECS's 30 s.
const applicationGrace = 5 * time.Second

// maxFailWait bounds the wait for the jobs of an application that has exited, since settling one can need SQS.
const maxFailWait = 5 * time.Second

var errApplicationExited = errors.New("the application has exited")

// application is the web server that holdfast-run starts, posts jobs to, and ends.
type application struct {
	cmd *exec.Cmd

	alive      context.Context // ends when the program exits unasked
	markExited context.CancelFunc
	mu         sync.Mutex     // keeps a job from being added to jobs after markExited
	jobs       sync.WaitGroup // each job that the program got, until the worker has its outcome
}

func newApplication(argv []string) (*application, error) {
	path, err := process.Find(argv[0])
	if err != nil {
		return nil, fmt.Errorf("cannot run the application: %w", err)
	}
	a := &application{cmd: &exec.Cmd{Path: path, Args: argv, Stdout: os.Stdout, Stderr: os.Stderr}}
	a.alive, a.markExited = context.WithCancel(context.Background())
	return a, nil
}

// supervise runs the program for as long as work does. If the program exits
// first, its jobs fail, work is stopped, and that is the error.
func (a *application) supervise(stop context.Context, kill <-chan struct{}, ws workers, work func(context.Context) error) error {
	program, err := process.Start(a.cmd)
	if err != nil {
		return fmt.Errorf("cannot run the application: %w", err)
	}
	slog.Info("the application has started", "pid", a.cmd.Process.Pid)
	stop, beginStop := context.WithCancel(stop)
	defer beginStop()
	worked := make(chan error, 1)
	go func() { worked <- work(stop) }()

	select {
	case err := <-worked:
		_, endErr := program.End(applicationGrace, kill)
		return errors.Join(err, endErr)
	case <-kill:
		_, endErr := program.End(0, kill)
		return errors.Join(<-worked, endErr)
	case <-program.Exited():
	}
	ws.pause()
	program.Signal(os.Kill) // its children, or one could go on with a job beside the retry
	a.failJobs()
	beginStop()
	state, endErr := program.End(applicationGrace, kill) // which waits until they are gone
	return errors.Join(fmt.Errorf("%w: %v", errApplicationExited, state), endErr, <-worked)
}

// failJobs returns when the jobs have failed. It comes before the stop, which would take them for interrupted.
func (a *application) failJobs() {
	a.mu.Lock()
	a.markExited()
	a.mu.Unlock()
	failed := make(chan struct{})
	go func() {
		a.jobs.Wait()
		close(failed)
	}()
	select {
	case <-failed:
	case <-time.After(maxFailWait):
	}
}

// addJob counts a job for failJobs to wait for, unless the program has exited.
func (a *application) addJob() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.alive.Err() != nil {
		return false
	}
	a.jobs.Add(1)
	return true
}

// watchJobs fails the jobs that are running when the program exits, and hands back those that come later.
func (a *application) watchJobs(next worker.Handler) worker.Handler {
	return func(ctx context.Context, m *worker.Message) error {
		if !a.addJob() {
			<-worker.Stopping(ctx)
			return fmt.Errorf("%w: %w", worker.ErrShutdown, errApplicationExited)
		}
		context.AfterFunc(ctx, a.jobs.Done) // the worker ends ctx once it has acted on the result
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(a.alive, cancel)()
		err := next(ctx, m)
		if err != nil && a.alive.Err() != nil {
			return errApplicationExited
		}
		return err
	}
}
