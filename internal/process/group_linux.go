package process

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
)

// ownGroup also has the program die with a worker that is killed, even before [tether] has been called.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// tether has the kernel kill a process group when this process dies, since nothing would keep its
// message hidden. We hold both ends of a pipe. When either closes, the other sends its owner the
// signal for "input or output is possible": its owner is the group, and that signal is SIGKILL.
// See F_SETOWN and F_SETSIG in fcntl(2). Where a call is refused, only the program itself dies with us.
func tether(group int) (untether func()) {
	var ends [2]int
	if syscall.Pipe2(ends[:], syscall.O_CLOEXEC) != nil {
		return func() {}
	}
	for _, end := range ends {
		_ = fcntl(end, syscall.F_SETSIG, int(syscall.SIGKILL)) && fcntl(end, syscall.F_SETOWN, -group) && fcntl(end, syscall.F_SETFL, syscall.O_ASYNC)
	}
	return func() {
		for _, end := range ends {
			_ = syscall.Close(end) // which cannot fail for a pipe
		}
	}
}

func fcntl(fd, command, argument int) (ok bool) {
	_, _, errno := syscall.RawSyscall(syscall.SYS_FCNTL, uintptr(fd), uintptr(command), uintptr(argument))
	return errno == 0
}

// onlyZombies reports whether every process of a group has exited, and waits only to be reaped.
// Signals still find such a process, and in a container it may never be reaped.
func onlyZombies(group int) (found bool) {
	entries, _ := os.ReadDir("/proc") // without which nothing is found
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if its, err := syscall.Getpgid(pid); err != nil || its != group {
			continue
		}
		status, err := os.ReadFile("/proc/" + entry.Name() + "/status")
		if err == nil && (!bytes.Contains(status, []byte("\nState:\tZ")) || !bytes.Contains(status, []byte("\nThreads:\t1\n"))) {
			return false
		}
		found = true
	}
	return found
}

// sleepsUndisturbed reports whether a child of ours is asleep, with no signal on its way. Sending one ends both at once.
func sleepsUndisturbed(pid int) bool {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status") // which may be of another namespace's process
	has := func(line string) bool { return bytes.Contains(status, []byte("\n"+line+"\n")) }
	return has("PPid:\t"+strconv.Itoa(os.Getpid())) && has("State:\tS (sleeping)") && has("ShdPnd:\t0000000000000000")
}
