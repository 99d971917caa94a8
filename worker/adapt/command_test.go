//go:build unix

package adapt_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/workertest"
)

func shell(t *testing.T, script string, cfg adapt.CommandConfig) worker.Handler {
	t.Helper()
	cfg.Stderr = io.Discard
	h, err := adapt.Command([]string{"sh", "-c", script}, cfg)
	require.NoError(t, err)
	return h
}

// disturb runs one job, and calls act once the script has printed a line. It returns the
// rest of the output when every process that the script started has closed it, and so has ended.
func disturb(t *testing.T, script string, cfg adapt.CommandConfig, act func(*workertest.Queue)) (workertest.Attempt, string) {
	t.Helper()
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	require.NoError(t, r.SetReadDeadline(time.Now().Add(30*time.Second)))
	cfg.Stdout = w
	h := shell(t, script, cfg)

	q := &workertest.Queue{MaxReceives: 1}
	id := q.Send("x")
	done := make(chan error, 1)
	go func() { done <- q.Run(t.Context(), h, worker.Config{}) }()
	output := bufio.NewReader(r)
	_, err = output.ReadString('\n')
	require.NoError(t, err)
	act(q)
	require.NoError(t, <-done)

	require.NoError(t, w.Close())
	rest, err := io.ReadAll(output)
	require.NoError(t, err, "a process has outlived its job")
	return q.Fate(id).Attempts[0], string(rest)
}

func stopNow(q *workertest.Queue) { q.Stop(0) }

// idle is a script's last line. Its sleeps are short, since a shell runs a trap only between them.
const idle = "echo ready; while :; do sleep 0.05; done"

func TestExitCodeSettlesTheMessage(t *testing.T) {
	requireDone(t, shell(t, "exit 0", adapt.CommandConfig{}), body("x"))
	requireKept(t, shell(t, "kill -9 $$", adapt.CommandConfig{}), body("x"), "sh: signal: killed")

	var exit *exec.ExitError
	require.ErrorAs(t, requireKept(t, shell(t, "exit 65", adapt.CommandConfig{}), body("x"), "sh: exit status 65").Err, &exit)
	assert.Equal(t, 65, exit.ExitCode())

	state, attempt := deliver(t, shell(t, "exit 86", adapt.CommandConfig{}), body("x"))
	assert.Equal(t, workertest.Deleted, state)
	assert.Equal(t, worker.EventDiscarded, attempt.Outcome)
}

func TestProgramReadsTheLargestBodyOrNoneOfIt(t *testing.T) {
	whole, _ := largest("größe\r\n$(echo a)", "")
	var out testenv.Logs
	requireDone(t, shell(t, "cat", adapt.CommandConfig{Stdout: &out}), body(whole))
	assert.True(t, out.String() == whole) //nolint:testifylint // a diff of 1 MiB would help nobody

	requireDone(t, shell(t, "true", adapt.CommandConfig{}), body(whole))
}

func TestFactsAndAttributesStayDataInVariables(t *testing.T) {
	t.Setenv("HOLDFAST_ATTR_STALE", "inherited")
	t.Setenv("HOLDFAST_TRACE_HEADER", "inherited")
	m := &worker.Message{
		ID: "id-1", GroupID: "g", ReceiveCount: 2, SentAt: time.Date(2026, 3, 1, 11, 0, 0, 0, time.FixedZone("", 3600)),
		Attributes: attributes{"blob": binary(0, 255), "tenant.id-2": text("7"), "a=b\nPATH": text("named")},
	}
	want := map[string]string{
		"HOLDFAST_MESSAGE_ID": "id-1", "HOLDFAST_GROUP_ID": "g", "HOLDFAST_RECEIVE_COUNT": "2", "HOLDFAST_SENT_AT": "2026-03-01T10:00:00Z",
		"HOLDFAST_TRACE_HEADER": "", "HOLDFAST_ATTR_STALE": "unset", "HOLDFAST_ATTR_BLOB": "AP8=", "HOLDFAST_ATTR_TENANT_ID_2": "7",
		"HOLDFAST_ATTR_A_B_PATH": "named", "ADDED": "1", "AWS_REGION": "us-east-1",
	}
	for name, value := range awkward {
		m.Attributes[name], want["HOLDFAST_ATTR_"+strings.ToUpper(name)] = text(value), value
	}
	for name, value := range want {
		var out testenv.Logs
		h := shell(t, fmt.Sprintf(`printf %%s "${%s-unset}"`, name), adapt.CommandConfig{Stdout: &out, Env: []string{"ADDED=1"}})
		require.NoError(t, h(t.Context(), m))
		assert.Equal(t, value, out.String(), name)
	}
}

func TestAttributesThatVariablesCannotCarryFailTheMessage(t *testing.T) {
	var out testenv.Logs
	h := shell(t, "echo ran", adapt.CommandConfig{Stdout: &out})
	for cause, sent := range map[string]attributes{
		`"a-b" and "a.b" differ only`: {"a.b": text("1"), "a-b": text("2")},
		`"a\nb" holds a NUL`:          {"a\nb": text("a\x00b")},
		`"big" takes 200003 bytes`:    {"big": text(strings.Repeat("x", 200_000))},
	} {
		requireKept(t, h, workertest.Message{Body: "x", Attributes: sent}, cause)
	}
	assert.Empty(t, out.String())
	requireDone(t, h, workertest.Message{Body: "x", Attributes: attributes{"big": text(strings.Repeat("x", 32_000-len("big")))}})
}

func TestProgramThatCannotRunIsAnErrorUpFront(t *testing.T) {
	file := func(content string, mode os.FileMode) string {
		path := filepath.Join(t.TempDir(), "job")
		require.NoError(t, os.WriteFile(path, []byte(content), mode))
		return path
	}
	for program, cause := range map[string]string{
		"holdfast-no-such-program": "not found", "./no-such-job": "no such file", "sh -c true": "not found", t.TempDir(): "is a directory",
		file("#!/bin/sh\n", 0o644):                          "permission denied: make it executable",
		file("print(1)\n", 0o755):                           "does not start with #!",
		file("#!/bin/sh\r\n", 0o755):                        "Windows line ends",
		file("#!/no/such/python\n", 0o755):                  "the interpreter of",
		file("#!/usr/bin/env holdfast-no-such-sh\n", 0o755): "the interpreter of",
	} {
		_, err := adapt.Command([]string{program}, adapt.CommandConfig{})
		assert.ErrorContains(t, err, cause, program)
	}
	_, err := adapt.Command(nil, adapt.CommandConfig{})
	assert.ErrorContains(t, err, "no program")
	_, err = adapt.Command([]string{file("#! /usr/bin/env sh\n", 0o755)}, adapt.CommandConfig{})
	assert.NoError(t, err)
}

func TestProgramThatAnswersSIGTERMWithZeroLosesNoJob(t *testing.T) {
	t.Parallel()
	attempt, output := disturb(t, `trap 'echo term; exit 0' TERM; `+idle, adapt.CommandConfig{}, stopNow)
	assert.Equal(t, "term\n", output)
	assert.Equal(t, worker.EventInterrupted, attempt.Outcome)
}

func TestChildrenGetSIGTERMAndTimeToActOnIt(t *testing.T) {
	t.Parallel()
	_, output := disturb(t, `(trap 'sleep 0.2; echo tidied; exit' TERM; `+idle+`) & wait`, adapt.CommandConfig{}, stopNow)
	assert.Equal(t, "tidied\n", output)
}

func TestGroupThatIgnoresSIGTERMIsKilled(t *testing.T) {
	t.Parallel()
	attempt, _ := disturb(t, `trap '' TERM; sleep 60 & echo ready; wait`, adapt.CommandConfig{}, stopNow)
	assert.Equal(t, worker.EventInterrupted, attempt.Outcome)
	assert.ErrorContains(t, attempt.Err, "signal: killed")
}

func TestProgramThatSucceedsLeavesNoOrphan(t *testing.T) {
	t.Parallel()
	attempt, _ := disturb(t, `sleep 60 & echo ready`, adapt.CommandConfig{}, func(*workertest.Queue) {})
	assert.Equal(t, worker.EventSucceeded, attempt.Outcome)
}

func TestChildThatHoldsTheInputUnreadDoesNotHangTheJob(t *testing.T) {
	t.Parallel()
	whole, _ := largest("", "")
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	assert.NoError(t, shell(t, `exec 3<&0; sleep 60 <&3 &`, adapt.CommandConfig{Stdout: io.Discard})(ctx, &worker.Message{Body: whole}))
}

func TestStopSignalLetsAProgramCheckpointOrFinish(t *testing.T) {
	t.Parallel()
	for code, want := range map[int]worker.EventKind{0: worker.EventSucceeded, 1: worker.EventInterrupted} {
		script := fmt.Sprintf(`trap 'echo warned; exit %d' USR1; %s`, code, idle)
		attempt, output := disturb(t, script, adapt.CommandConfig{StopSignal: syscall.SIGUSR1}, func(q *workertest.Queue) { q.Stop(time.Minute) })
		assert.Equal(t, "warned\n", output)
		assert.Equal(t, want, attempt.Outcome)
	}
}

// meter counts what a program prints, and cancels it at a limit.
type meter struct {
	left   int
	cancel context.CancelFunc
}

func (m *meter) Write(p []byte) (int, error) {
	if m.left -= len(p); m.left <= 0 {
		m.cancel()
	}
	return len(p), nil
}

func TestEndlessOutputIsPassedOnAsItComes(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	h := shell(t, "exec cat /dev/zero", adapt.CommandConfig{Stdout: &meter{64 << 20, cancel}})
	assert.ErrorIs(t, h(ctx, &worker.Message{Body: "x"}), context.Canceled)
}

func ExampleCommand() {
	handler, err := adapt.Command([]string{"sh", "-c", `echo "try $HOLDFAST_RECEIVE_COUNT: $(cat)"`}, adapt.CommandConfig{})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(try(handler, "resize photo.jpg"))
	// Output:
	// try 1: resize photo.jpg
	// deleted
}

func TestKillEndsAGroupThatIgnoresSIGTERMWithinTheGrace(t *testing.T) {
	t.Parallel()
	kill := make(chan struct{})
	script := `trap '' TERM; (sleep 2; echo survived) & echo ready; wait` // which is less than a cancellation would allow
	attempt, output := disturb(t, script, adapt.CommandConfig{Kill: kill}, func(q *workertest.Queue) {
		q.Stop(time.Hour)
		close(kill)
	})
	assert.Empty(t, output)
	assert.Equal(t, worker.EventInterrupted, attempt.Outcome)
}
