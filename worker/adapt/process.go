package adapt

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"sync"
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

// Relay passes signals on to the programs of a [Command], which have process
// groups of their own and so miss those sent to this one. The zero value is
// ready for concurrent use.
type Relay struct {
	mu      sync.Mutex
	running map[*os.Process]struct{}
}

// Signal sends sig to the process group of every program that is running. On
// Windows it kills the programs for [os.Kill] and SIGTERM, and ignores the rest.
func (r *Relay) Signal(sig os.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for p := range r.running {
		signalGroup(p, sig)
	}
}

func (r *Relay) add(p *os.Process) (remove func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running == nil {
		r.running = map[*os.Process]struct{}{}
	}
	r.running[p] = struct{}{}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.running, p)
	}
}

// ending is what a program had been told by the time it ended.
type ending int

const (
	undisturbed ending = iota
	warned
	cancelled
)

// supervise runs cmd until nothing is left of its process group. Unless it fails, cmd.ProcessState is set.
func supervise(ctx context.Context, cmd *exec.Cmd, stopSignal os.Signal, relay *Relay) (end ending, _ error) {
	runtime.LockOSThread() // Linux ties a child's parent-death signal to the thread that started it
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr, cmd.WaitDelay = ownGroup(), pipeDelay
	if err := cmd.Start(); err != nil {
		return end, err
	}
	defer relay.add(cmd.Process)()
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()

	var stopping <-chan struct{}
	if stopSignal != nil {
		stopping = worker.Stopping(ctx)
	}
	for {
		var err error
		select {
		case <-stopping:
			end, stopping = warned, nil
			signalGroup(cmd.Process, stopSignal)
			continue
		case err = <-exited:
			endGroup(cmd.Process)
		case <-ctx.Done():
			end = cancelled
			endGroup(cmd.Process)
			_ = cmd.Process.Kill() // in case it has left its group
			err = <-exited
		}
		if cmd.ProcessState == nil {
			return end, err
		}
		return end, nil // the exit code is the verdict, whatever became of the pipes
	}
}

// endGroup asks p's group to end, and kills it if it has not after killDelay.
func endGroup(p *os.Process) {
	deadline := time.Now().Add(killDelay)
	for alive := signalGroup(p, syscall.SIGTERM); alive; alive = signalGroup(p, syscall.Signal(0)) {
		if time.Now().After(deadline) {
			signalGroup(p, os.Kill)
			return
		}
		time.Sleep(groupPoll)
	}
}
