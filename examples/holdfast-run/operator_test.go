//go:build unix

package main

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestVersionNeedsNoOtherSetting(t *testing.T) {
	l := newLab(t).listen()
	l.start("-queue= --version").requireExit(exitOK)
	assert.Regexp(t, `^holdfast-run \S+\n$`, l.stdout.String())
}

func TestSettingsOfAnEnvFileWorkAndItsMistakesAreNamed(t *testing.T) {
	l := newLab(t).listen()
	l.queue.Send("job")
	cmd := l.command(t.Context(), "-log-level warning -shutdown-grace 0s", "true")
	cmd.Env = append(cmd.Env, `HOLDFAST_QUEUE="jobs"`, "HOLDFAST_MAX_HOLD='1d'", "HOLDFAST_LINGER=5min", "HOLDFAST_CONCURENCY=secret")
	p, err := l.startCommand(cmd)
	require.NoError(t, err)
	l.awaitEmpty()
	p.stop()

	assert.Contains(t, l.stderr.String(), "variable=HOLDFAST_CONCURENCY nearest=HOLDFAST_CONCURRENCY")
	assert.NotContains(t, l.stderr.String(), "secret")
}

func TestMisspeltVariableIsNamedBesideTheErrorThatItCauses(t *testing.T) {
	l := newLab(t).listen()
	cmd := l.command(t.Context(), "", "true")
	cmd.Env = append(cmd.Env, "HOLDFAST_QUEUE=", "HOLDFAST_QEUE=jobs")
	p, err := l.startCommand(cmd)
	require.NoError(t, err)
	p.requireExit(exitUsage)
	assert.Contains(t, l.stderr.String(), `"HOLDFAST_QEUE" is ignored: the nearest setting is HOLDFAST_QUEUE`)
}

func TestLogThatNobodyReadsStopsNeitherJobsNorSIGTERM(t *testing.T) {
	for name, spoil := range map[string]func(t *testing.T, r, w *os.File){
		"full": func(t *testing.T, _, w *os.File) {
			require.NoError(t, w.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
			_, err := w.Write(make([]byte, 2<<20))
			require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		},
		"closed": func(t *testing.T, r, _ *os.File) { require.NoError(t, r.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t).listen()
			r, w, err := os.Pipe()
			require.NoError(t, err)
			defer r.Close()
			defer w.Close()
			spoil(t, r, w)
			l.queue.Send("job")
			cmd := l.command(t.Context(), "", "true")
			cmd.Stderr = w
			p, err := l.startCommand(cmd)
			require.NoError(t, err)
			l.awaitEmpty()
			p.stop()
		})
	}
}

func TestJobsThatEndWhileTheWorkerIsFrozenRunOnce(t *testing.T) {
	testenv.Slow(t)
	const jobs, timeout = 8, 3 * time.Second
	l := newLab(t).listen()
	for range jobs {
		l.queue.Send("job")
	}
	p := l.start("-concurrency 8 -retry-delay 1ms -job-timeout "+timeout.String(), "sh", "-c", gated)
	l.await("every job to start", func() bool { return strings.Count(l.stdout.String(), "ready") >= jobs })
	p.signal(syscall.SIGSTOP)
	before := l.stdout.String()
	l.openGate()
	time.Sleep(timeout) // of another process, whose clock no test can move
	p.signal(syscall.SIGCONT)
	l.awaitEmpty()
	p.stop()

	assert.Equal(t, before, l.stdout.String())
	for _, fate := range l.queue.Fates() {
		assert.Equal(t, sqsemu.Deleted, fate.State)
	}
}
