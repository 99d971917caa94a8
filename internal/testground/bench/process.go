package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// timeLimit bounds one trial.
const timeLimit = 3 * time.Minute

// runUntil runs cmd, kills it when done is closed, and returns its peak memory in MiB.
func runUntil(ctx context.Context, cmd *exec.Cmd, done <-chan struct{}) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // it never ends well
		close(exited)
	}()
	defer func() {
		_ = cmd.Process.Kill() // unless it has exited
		<-exited
	}()

	select {
	case <-done:
		return peakMemory(cmd.Process.Pid)
	case <-exited:
		return 0, fmt.Errorf("it ended early: %v", cmd.ProcessState)
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// peakMemory asks /proc, since the figure that comes with an exit status starts from the parent's.
func peakMemory(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, fmt.Errorf("the benchmark needs Linux: %w", err)
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	return kib / 1024, err
}
