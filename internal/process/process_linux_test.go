package process_test

import (
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/process"
)

func TestEndDoesNotWaitForAProcessThatNobodyReaps(t *testing.T) {
	leader := exec.Command("sleep", "60")
	group, err := process.Start(leader)
	require.NoError(t, err)
	member := exec.Command("sleep", "60")
	member.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: leader.Process.Pid}
	require.NoError(t, member.Start())

	began := time.Now()
	_, err = group.End(20*time.Second, nil)
	require.NoError(t, err)
	assert.Less(t, time.Since(began), 20*time.Second)
	assert.EqualError(t, member.Wait(), "signal: terminated")
}
