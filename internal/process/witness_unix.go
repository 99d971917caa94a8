//go:build unix

package process

import (
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

const (
	// witnessName is how [ServeAsWitness] knows its part.
	witnessName = "holdfast-witness"
	// signalSpread is how long a signal for every process may take to reach them all, one after another.
	signalSpread = 100 * time.Millisecond
	// stopDelay is how long this process may take to act on its own signal.
	stopDelay = time.Second
)

// witnesses has the one that new callers of [Watch] share.
var witnesses struct {
	sync.Mutex
	current *Witness
	self    string // this program's path, if it can serve as one
}

// Witness tells a signal to every process, such as systemd sends at a stop, from a signal to this one alone.
// The first reaches running programs too, and one that isAlive it with exit code 0 may not have finished.
//
// It is an idle cat(1) in a process group of its own, which nothing else has a reason to signal. It starts before
// the programs, so that a sender who goes by age reaches it first, and it ends when this process does.
type Witness struct {
	mu     sync.Mutex
	cmd    *exec.Cmd
	input  io.Writer
	output io.Reader
}

// Watch returns a witness that is alive now. It is nil, and sees nothing, if none can be started.
func Watch() *Witness {
	witnesses.Lock()
	defer witnesses.Unlock()
	if witnesses.current == nil || !witnesses.current.isAlive() {
		witnesses.current = startWitness()
	}
	return witnesses.current
}

func startWitness() *Witness {
	path, err := exec.LookPath("cat")
	cmd := &exec.Cmd{Path: path, Args: []string{"cat"}, Dir: "/", SysProcAttr: &syscall.SysProcAttr{Setpgid: true}}
	if err != nil {
		cmd.Path, cmd.Args = witnesses.self, []string{witnessName}
	}
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if cmd.Start() != nil || inputErr != nil || outputErr != nil {
		return nil
	}
	return &Witness{cmd: cmd, input: input, output: output}
}

// Signalled reports whether a signal has reached every process since [Watch] returned w. stopping is closed
// when this process begins to stop. Whichever of the two has had the signal, the other is given time to get it.
func (w *Witness) Signalled(stopping <-chan struct{}) bool {
	if w == nil {
		return false
	}
	select {
	case <-stopping:
		time.Sleep(signalSpread)
	default:
	}
	if w.isAlive() {
		return false
	}
	select {
	case <-stopping:
	case <-time.After(stopDelay):
	}
	return true
}

// isAlive has w echo a byte if need be. A process that was sent a fatal signal never runs again, though it may take a while to die.
func (w *Witness) isAlive() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cmd.ProcessState != nil {
		return false
	}
	if sleepsUndisturbed(w.cmd.Process.Pid) { // which on a busy machine saves the job a wait for w's turn to run
		return true
	}
	_ = w.cmd.Process.Signal(syscall.SIGCONT) // or one that was stopped would never answer
	echo := []byte{'\n'}
	_, _ = w.input.Write(echo) // if that fails, so does the read
	if _, err := io.ReadFull(w.output, echo); err == nil {
		return true
	}
	_ = w.cmd.Wait() // whose error only names the signal
	return false
}

// ServeAsWitness lets this program stand in for cat(1), which small container images lack.
// Call it first in main. It does not return in a process that was started as the witness.
func ServeAsWitness() {
	if os.Args[0] != witnessName {
		witnesses.self, _ = os.Executable() // without which there is no stand-in
		return
	}
	runtime.LockOSThread() // a signal goes to the main thread, which so takes it before it can echo
	_, _ = io.Copy(os.Stdout, os.Stdin)
	os.Exit(0)
}
