package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// actAsInit does the duties of a container's first process, if this is one, and
// returns the exit code. The worker runs in a child: a wait for any orphan, made
// in the worker's own process, could take a job's exit code from it.
func actAsInit() (code int, ok bool) {
	if os.Getpid() != 1 {
		return 0, false
	}
	code, err := superviseSelf()
	if err != nil {
		fmt.Fprintln(os.Stderr, "holdfast-run: as the first process:", err)
		return exitFailed, true
	}
	return code, true
}

func superviseSelf() (code int, _ error) {
	signals := make(chan os.Signal, 4) // one of each
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	child, err := os.StartProcess(self, os.Args, &os.ProcAttr{
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		Sys:   &syscall.SysProcAttr{Setsid: true}, // or one Ctrl-C would reach it twice: from the terminal, and from here
	})
	if err != nil {
		return 0, err
	}
	go func() {
		for sig := range signals {
			_ = child.Signal(sig) // which fails only if it has ended
		}
	}()
	return reapUntil(child.Pid)
}

// reapUntil waits for every child, orphans included, until pid ends. It returns that one's exit code, as a shell would.
func reapUntil(pid int) (code int, _ error) {
	for {
		var status syscall.WaitStatus
		switch ended, err := syscall.Wait4(-1, &status, 0, nil); {
		case err != nil && !errors.Is(err, syscall.EINTR):
			return 0, err
		case ended == pid && status.Signaled():
			return 128 + int(status.Signal()), nil
		case ended == pid:
			return status.ExitStatus(), nil
		}
	}
}
