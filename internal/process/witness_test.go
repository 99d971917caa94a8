//go:build unix

package process

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWitnessNeverAnswersAfterASignalAndIsReplaced(t *testing.T) {
	for i := range 10 {
		for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			w := Watch()
			require.False(t, w.Signalled(nil))
			assert.Same(t, w, Watch())
			time.Sleep(time.Duration(i) * time.Millisecond) // to find it both starting and asleep
			require.NoError(t, w.cmd.Process.Signal(sig))
			assert.False(t, w.isAlive())
			assert.NotSame(t, w, Watch())
			assert.False(t, w.isAlive(), "for the other jobs that were running")
		}
	}
}

func TestWitnessThatDiedBetweenJobsIsReplaced(t *testing.T) {
	w := Watch()
	require.NoError(t, w.cmd.Process.Kill())
	require.Eventually(t, func() bool { return Watch() != w }, time.Minute, time.Millisecond)
	assert.False(t, Watch().Signalled(nil))
}

func TestWitnessThatWasFrozenStillAnswers(t *testing.T) {
	w := Watch()
	require.NoError(t, w.cmd.Process.Signal(syscall.SIGSTOP))
	assert.False(t, w.Signalled(nil))
}
