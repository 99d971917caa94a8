//go:build unix

package adapt_test

import (
	"context"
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

func TestHandBackOnStopKeepsTheJobOfAProgramThatGivesUpWithZero(t *testing.T) {
	t.Parallel()
	cfg := adapt.CommandConfig{StopSignal: syscall.SIGTERM, HandBackOnStop: true}
	attempt, _ := disturb(t, `trap 'exit 0' TERM; `+idle, cfg, func(q *workertest.Queue) { q.Stop(time.Minute) })
	assert.Equal(t, worker.EventInterrupted, attempt.Outcome)
	requireDone(t, shell(t, "exit 0", cfg), body("with no stop"))

	_, err := adapt.Command([]string{"sh"}, adapt.CommandConfig{HandBackOnStop: true})
	assert.ErrorContains(t, err, "no effect without CommandConfig.StopSignal")
}
