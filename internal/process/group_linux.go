package process

import "syscall"

// ownGroup also has the program die with a worker that is killed, since nothing would keep its message hidden.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
