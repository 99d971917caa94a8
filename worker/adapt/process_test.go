//go:build unix

package adapt_test

import (
	"context"
	"io"
	"strconv"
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

func TestProgramThatStartsDuringAStopHasTimeToInstallItsHandler(t *testing.T) {
	t.Parallel()
	var out testenv.Logs
	h := shell(t, `sleep 0.1; trap 'echo warned; exit 0' USR1; `+idle, adapt.CommandConfig{StopSignal: syscall.SIGUSR1, Stdout: &out})
	var q workertest.Queue
	id := q.Send("x")
	require.NoError(t, q.Run(t.Context(), func(ctx context.Context, m *worker.Message) error {
		q.Stop(time.Minute)
		return h(ctx, m)
	}, worker.Config{}))

	assert.Equal(t, "ready\nwarned\n", out.String())
	assert.Equal(t, workertest.Deleted, q.Fate(id).State)
}

// A worker that was frozen learns of the exit and of the lost lease at once. Here a child that holds the output delays the first.
func TestProgramThatExitedBeforeItsCancellationHasSucceeded(t *testing.T) {
	t.Parallel()
	var out testenv.Logs
	h := shell(t, `sleep 60 & echo $$`, adapt.CommandConfig{Stdout: &out})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- h(ctx, &worker.Message{}) }()
	require.Eventually(t, func() bool {
		pid, err := strconv.Atoi(strings.TrimSpace(out.String()))
		return err == nil && syscall.Kill(pid, 0) != nil
	}, time.Minute, time.Millisecond)
	cancel()
	assert.NoError(t, <-result)
}

func TestExitCodeZeroAfterTheStopSignal(t *testing.T) {
	for name, c := range map[string]struct {
		cfg  adapt.CommandConfig
		want worker.EventKind
	}{
		"TERM":                     {adapt.CommandConfig{StopSignal: syscall.SIGTERM}, worker.EventInterrupted},
		"TERM with FinishOnStop":   {adapt.CommandConfig{StopSignal: syscall.SIGTERM, FinishOnStop: true}, worker.EventSucceeded},
		"USR2":                     {adapt.CommandConfig{StopSignal: syscall.SIGUSR2}, worker.EventSucceeded},
		"USR2 with HandBackOnStop": {adapt.CommandConfig{StopSignal: syscall.SIGUSR2, HandBackOnStop: true}, worker.EventInterrupted},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			attempt, _ := disturb(t, `trap 'exit 0' TERM USR2; `+idle, c.cfg, func(q *workertest.Queue) { q.Stop(time.Minute) })
			assert.Equal(t, c.want, attempt.Outcome)
			requireDone(t, shell(t, "exit 0", c.cfg), body("with no stop"))
		})
	}
	_, err := adapt.Command([]string{"sh"}, adapt.CommandConfig{HandBackOnStop: true})
	assert.ErrorContains(t, err, "no effect without CommandConfig.StopSignal")
}

func TestFailureEndsWithTheLastLinesOfStandardErrorWhichIsPassedOnWhole(t *testing.T) {
	var stderr testenv.Logs
	h, err := adapt.Command([]string{"sh", "-c", `seq 10000 >&2; echo no such scene >&2; echo output; exit "$(cat)"`}, adapt.CommandConfig{Stdout: io.Discard, Stderr: &stderr})
	require.NoError(t, err)

	err = h(t.Context(), &worker.Message{Body: "3"})
	require.Error(t, err)
	assert.Regexp(t, `^adapt: sh: exit status 3; its standard error ended with: (\d{4,5}\n)+no such scene$`, err.Error())
	assert.Less(t, len(err.Error()), 1100)
	assert.Equal(t, 10001, strings.Count(stderr.String(), "\n"))
	assert.NoError(t, h(t.Context(), &worker.Message{Body: "0"}))
}

func TestOneWriterMayTakeBothOutputs(t *testing.T) {
	var both strings.Builder
	h, err := adapt.Command([]string{"sh", "-c", `seq 5000 & seq 5000 >&2; wait`}, adapt.CommandConfig{Stdout: &both, Stderr: &both})
	require.NoError(t, err)
	require.NoError(t, h(t.Context(), &worker.Message{}))
	assert.Equal(t, 10000, strings.Count(both.String(), "\n"))
}

func BenchmarkCommand(b *testing.B) {
	h, err := adapt.Command([]string{"sh", "-c", "cat >/dev/null"}, adapt.CommandConfig{})
	require.NoError(b, err)
	for b.Loop() {
		require.NoError(b, h(b.Context(), &worker.Message{Body: "job"}))
	}
}
