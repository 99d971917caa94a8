package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

// family returns pid and its descendants, each before its children.
func family(pid int) []int {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	var children []int
	for _, list := range lists {
		text, _ := os.ReadFile(list) // which fails if the thread has ended
		for field := range strings.FieldsSeq(string(text)) {
			child, _ := strconv.Atoi(field)
			children = append(children, child)
		}
	}
	slices.Sort(children)
	all := []int{pid}
	for _, child := range children {
		all = append(all, family(child)...)
	}
	return all
}

// signalAll does what systemd does at a stop.
func (p child) signalAll(sig syscall.Signal) {
	all := family(p.Process.Pid)
	if len(all) == 1 {
		p.l.t.Skip("this kernel does not list a process's children")
	}
	for _, pid := range all {
		_ = syscall.Kill(pid, sig) // which fails if it has ended
	}
}

func TestSignalToEveryProcessKeepsTheJobWhateverItsExitCode(t *testing.T) {
	for name, c := range map[string]struct {
		signal       syscall.Signal
		script, path string
	}{
		"trapped":             {syscall.SIGTERM, "trap 'exit 0' TERM; echo ready; /bin/sleep 100 & wait", os.Getenv("PATH")},
		"only its child dies": {syscall.SIGTERM, "trap : TERM; sh -c 'echo ready; exec sleep 100'; true", os.Getenv("PATH")},
		"killed":              {syscall.SIGTERM, "echo ready; exec sleep 100", os.Getenv("PATH")},
		"interrupt":           {syscall.SIGINT, "trap 'exit 0' INT; echo ready; sleep 100 & wait", os.Getenv("PATH")},
		"with no cat":         {syscall.SIGTERM, "trap 'exit 0' TERM; echo ready; /bin/sleep 100 & wait", "/nowhere"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t).listen()
			l.queue.Send("job")
			cmd := l.command(t.Context(), "", "/bin/sh", "-c", c.script)
			cmd.Env = append(cmd.Env, "PATH="+c.path)
			p, err := l.startCommand(cmd)
			require.NoError(t, err)
			l.awaitText(&l.stdout, "ready")
			p.signalAll(c.signal)
			p.requireExit(exitOK)

			assert.Equal(t, 1, l.queue.Depth().Unsettled())
			assert.NotContains(t, l.stderr.String(), "job failed")
		})
	}
}

func TestSignalThatReachesTheJobBeforeTheRestKeepsItToo(t *testing.T) {
	testenv.Slow(t)
	l := newLab(t).listen()
	l.queue.Send("job")
	p := l.start("", "sh", "-c", "trap 'exit 0' TERM; sleep 3.2; sleep 100 & echo ready; wait")
	l.awaitText(&l.stdout, "ready")
	for _, pid := range slices.Backward(family(p.Process.Pid)) {
		_ = syscall.Kill(pid, syscall.SIGTERM) // which fails if it has ended
		time.Sleep(2 * time.Millisecond)
	}
	p.requireExit(exitOK)
	assert.Equal(t, 1, l.queue.Depth().Unsettled())
}

func TestSignalToHoldfastRunAloneRepeatsNoJobEvenWithNoCat(t *testing.T) {
	l := newLab(t).listen()
	id := l.queue.Send("job")
	cmd := l.command(t.Context(), "", "/bin/sh", "-c", "PATH=/bin:/usr/bin; "+gated)
	cmd.Env = append(cmd.Env, "PATH=/nowhere")
	p, err := l.startCommand(cmd)
	require.NoError(t, err)
	l.awaitText(&l.stdout, "ready")
	p.signal(syscall.SIGTERM)
	l.awaitText(&l.stderr, "stopping")
	l.openGate()
	p.requireExit(exitOK)
	assert.Equal(t, sqsemu.Deleted, l.queue.Fate(id).State)
}

func TestSignalToEveryProcessIsACleanStopOfAnApplication(t *testing.T) {
	testenv.Slow(t)
	l := newLab(t).listen()
	l.queue.Send("gated")
	p := l.startApplication("")
	l.awaitText(&l.stdout, "started")
	p.signalAll(syscall.SIGTERM)
	p.requireExit(exitOK)

	assert.Equal(t, 1, l.queue.Depth().Unsettled(), "its 200 at SIGTERM deletes nothing")
	assert.NotContains(t, l.stderr.String(), "job failed")
}

func TestStopSignalThatAsksForAnExitKeepsTheJobOnExitCodeZero(t *testing.T) {
	l := newLab(t).listen()
	l.queue.Send("job")
	p := l.start("-stop-signal TERM", "sh", "-c", "trap 'exit 0' TERM; "+gated)
	l.awaitText(&l.stdout, "ready")
	p.stop()
	assert.Equal(t, 1, l.queue.Depth().Unsettled())
}

func TestKillLeavesNoProcessOfAJob(t *testing.T) {
	l := newLab(t).listen()
	l.queue.Send("job")
	l.queue.Send("job")
	p := l.start("-concurrency 2", "sh", "-c", `trap '' TERM IO; sleep 20 & sleep 0.2; echo ready; wait`)
	l.await("both jobs", func() bool { return strings.Count(l.stdout.String(), "ready") == 2 })
	killed := time.Now()
	p.signal(os.Kill)
	_ = p.Wait() // for every process that shares its output
	assert.Less(t, time.Since(killed), 15*time.Second)
}
