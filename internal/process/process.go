// Package process runs a program in a process group of its own, so that what the program starts can be ended with it.
package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

const (
	// pipeDelay bounds the wait on pipes that a program's children hold after it has ended.
	pipeDelay = time.Second
	// groupPoll is how often an ending group is looked at. Only one's own children can be waited for.
	groupPoll = 20 * time.Millisecond
)

// Find returns a program's absolute path, which a later change of directory leaves right.
// It is an error if the program, or the interpreter on its first line, cannot run.
func Find(name string) (string, error) {
	path, err := exec.LookPath(name)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return "", fmt.Errorf("%w: make it executable with chmod +x, or name its interpreter first", err)
	case errors.Is(err, exec.ErrNotFound):
		return "", fmt.Errorf("%w: a program in this directory needs ./ before its name", err)
	case err != nil:
		return "", err
	}
	if err := checkInterpreter(path); err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

// Group is a program that has started, and its children.
type Group struct {
	cmd      *exec.Cmd
	untether func()
	exited   chan struct{}
	waitErr  error
}

// Start starts cmd. The caller must call [Group.End]. On Linux, the group is killed if this process dies first.
func Start(cmd *exec.Cmd) (*Group, error) {
	cmd.SysProcAttr, cmd.WaitDelay = ownGroup(), pipeDelay
	g := &Group{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // Linux ties a child's parent-death signal to the thread that started it
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			g.waitErr = cmd.Wait()
			close(g.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	g.untether = tether(cmd.Process.Pid)
	return g, nil
}

// Exited is closed when the program has exited, and its output has been passed on.
func (g *Group) Exited() <-chan struct{} { return g.exited }

// Running reports whether the program itself is still there. It can turn false before [Group.Exited] closes.
func (g *Group) Running() bool {
	return !errors.Is(g.cmd.Process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// Signal sends sig to every process of the group.
func (g *Group) Signal(sig os.Signal) { signalGroup(g.cmd.Process, sig) }

// End sends SIGTERM to what is left of the group, and SIGKILL after delay or when kill
// is closed. It returns how the program ended, whatever became of its pipes.
func (g *Group) End(delay time.Duration, kill <-chan struct{}) (*os.ProcessState, error) {
	defer g.untether()
	if !g.terminate(delay, kill) {
		g.Signal(os.Kill)
	}
	_ = g.cmd.Process.Kill() // in case it has left its group
	<-g.exited
	if g.cmd.ProcessState == nil {
		return nil, g.waitErr
	}
	return g.cmd.ProcessState, nil
}

// terminate reports whether SIGTERM ended the group in time.
func (g *Group) terminate(delay time.Duration, kill <-chan struct{}) bool {
	overdue := time.After(delay)
	for alive := signalGroup(g.cmd.Process, syscall.SIGTERM); alive && !onlyZombies(g.cmd.Process.Pid); alive = signalGroup(g.cmd.Process, syscall.Signal(0)) {
		select {
		case <-time.After(groupPoll):
		case <-overdue:
			return false
		case <-kill:
			return false
		}
	}
	return true
}
