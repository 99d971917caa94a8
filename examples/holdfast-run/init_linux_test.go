package main

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

// startFirst starts the command as process 1 of a new namespace, as a container runtime does.
func (l *lab) startFirst(flags string, program ...string) child {
	cmd := l.command(l.t.Context(), flags, program...)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Setpgid:     true,
	}
	p, err := l.startCommand(cmd)
	if err != nil {
		l.t.Skipf("this system allows no namespace: %v", err)
	}
	return p
}

func TestAsTheFirstProcessItReapsOrphansAndTakesNoJobsExitCode(t *testing.T) {
	testenv.Slow(t)
	l := newLab(t).listen()
	for range 12 {
		l.queue.Send("job")
	}
	// A zombie still answers kill -0, so the job ends only when its orphan has been reaped.
	const script = `orphan=$(sleep 0.02 >/dev/null & echo $!); while kill -0 $orphan 2>/dev/null; do sleep 0.02; done`
	p := l.startFirst("-concurrency 4", "sh", "-c", script)
	l.awaitEmpty()
	p.stop()

	for _, fate := range l.queue.Fates() {
		assert.Equal(t, sqsemu.Deleted, fate.State)
		assert.Len(t, fate.Receives, 1)
	}
}

func TestAsTheFirstProcessItCountsATerminalsCtrlCOnce(t *testing.T) {
	l := newLab(t).listen()
	id := l.queue.Send("job")
	p := l.startFirst("", "sh", "-c", gated+"; sleep 0.1")
	l.awaitText(&l.stdout, "ready")
	assert.NoError(t, syscall.Kill(-p.Process.Pid, syscall.SIGINT)) // a terminal signals the whole group
	l.awaitText(&l.stderr, "stopping")
	l.openGate()
	p.requireExit(exitOK)
	assert.Equal(t, sqsemu.Deleted, l.queue.Fate(id).State)
}

func TestAsTheFirstProcessItKeepsItsExitCodes(t *testing.T) {
	newLab(t).listen().startFirst("", "./no-such-job").requireExit(exitUsage)
}
