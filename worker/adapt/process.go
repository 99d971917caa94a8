package adapt

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/worker"
)

const (
	// killDelay and pipeDelay together stay inside the 5 s that a cancelled handler has.
	killDelay = 3 * time.Second
	// pipeDelay bounds the wait on pipes that a program's children hold after it has ended.
	pipeDelay = time.Second
	// groupPoll is how often an ending group is looked at. Only one's own children can be waited for.
	groupPoll = 20 * time.Millisecond
)

// ending is what a program had been told by the time it ended.
type ending int

const (
	undisturbed ending = iota
	warned
	cancelled
	killed
)

// supervise runs cmd until nothing is left of its process group. Unless it fails, cmd.ProcessState is set.
func supervise(ctx context.Context, cmd *exec.Cmd, stopSignal os.Signal, kill <-chan struct{}) (end ending, err error) {
	runtime.LockOSThread() // Linux ties a child's parent-death signal to the thread that started it
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr, cmd.WaitDelay = ownGroup(), pipeDelay
	if err := cmd.Start(); err != nil {
		return end, err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()

	var stopping <-chan struct{}
	if stopSignal != nil {
		stopping = worker.Stopping(ctx)
	}
	for {
		select {
		case <-stopping:
			end, stopping = warned, nil
			signalGroup(cmd.Process, stopSignal)
			continue
		case err = <-exited:
			endGroup(cmd.Process, kill)
			return end, unlessExited(cmd, err)
		case <-ctx.Done():
			end = cancelled
		case <-kill:
			end = killed
		}
		endGroup(cmd.Process, kill)
		_ = cmd.Process.Kill() // in case it has left its group
		return end, unlessExited(cmd, <-exited)
	}
}

// unlessExited drops the error of a wait that found an exit code, which is the verdict whatever became of the pipes.
func unlessExited(cmd *exec.Cmd, err error) error {
	if cmd.ProcessState != nil {
		return nil
	}
	return err
}

// endGroup asks p's group to end, and kills it if it has not after killDelay, or when kill is closed.
func endGroup(p *os.Process, kill <-chan struct{}) {
	overdue := time.After(killDelay)
	for alive := signalGroup(p, syscall.SIGTERM); alive; alive = signalGroup(p, syscall.Signal(0)) {
		select {
		case <-time.After(groupPoll):
			continue
		case <-overdue:
		case <-kill:
		}
		signalGroup(p, os.Kill)
		return
	}
}
