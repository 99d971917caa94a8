package process

import (
	"os"
	"syscall"
)

// ownGroup keeps the console's Ctrl-C from the program.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

// signalGroup can only kill, and only p, so there is never a group left to wait for.
func signalGroup(p *os.Process, sig os.Signal) bool {
	if sig == os.Kill || sig == syscall.SIGTERM {
		_ = p.Kill() // which fails only if it has ended
	}
	return false
}

// checkInterpreter has nothing to check, since Windows goes by a file's extension.
func checkInterpreter(string) error { return nil }
