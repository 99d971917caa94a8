package adapt

import (
	"context"
	"os"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/internal/process"
	"github.com/holdfast/holdfast/worker"
)

const (
	// killDelay, with a second for the program's pipes, stays inside the 5 s that a cancelled handler has.
	killDelay = 3 * time.Second
	// startupTime lets a program install its handler for the stop signal, which would otherwise kill it.
	startupTime = 2 * time.Second
	// resultDelay is how long a cancellation waits for a result that may be there already.
	// A worker that was frozen learns of a job's end and of its lost lease at the same moment.
	resultDelay = 100 * time.Millisecond
	// maxSignalLag is how far apart a loop of kill(1) sends its signals, on a busy machine.
	maxSignalLag = 100 * time.Millisecond
)

// exitSignals are those that programs and their frameworks take as a request to exit.
var exitSignals = []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT}

// ending is what a program had been told by the time it ended.
type ending int

const (
	undisturbed ending = iota
	warned
	cancelled
	killed
)

// watch passes on a stop, and returns when the program has exited or must be ended.
func (c command) watch(ctx context.Context, program *process.Group) (end ending) {
	var stopping <-chan struct{}
	if c.cfg.StopSignal != nil {
		stopping = worker.Stopping(ctx)
	}
	var signalDue <-chan time.Time
	for started := time.Now(); ; {
		select {
		case <-stopping:
			stopping, signalDue = nil, time.After(stopSignalDelay(ctx, started))
		case <-signalDue:
			if program.Running() {
				end = warned
				program.Signal(c.cfg.StopSignal)
			}
		case <-ctx.Done():
			if hasExited(program) {
				return end
			}
			return cancelled
		case <-c.cfg.Kill:
			return killed
		case <-program.Exited():
			return end
		}
	}
}

// stopSignalDelay is the rest of the program's startupTime, but leaves it half of a short stop.
func stopSignalDelay(ctx context.Context, started time.Time) time.Duration {
	delay := startupTime - time.Since(started)
	if deadline, ok := worker.StopDeadline(ctx); ok {
		return min(delay, time.Until(deadline)/2)
	}
	return delay
}

func hasExited(program *process.Group) bool {
	select {
	case <-program.Exited():
		return true
	case <-time.After(resultDelay):
		return !program.Running()
	}
}

// signalledToo reports whether a signal to every process reached a program that ran for took. systemd, pkill and
// kill -1 reach the witness first. A script that kills children before their parents gets a moment to catch up,
// which costs a job at most 3% of its time.
func signalledToo(ctx context.Context, witness *process.Witness, took time.Duration) bool {
	time.Sleep(min(took/32, maxSignalLag).Truncate(time.Millisecond))
	return witness.Signalled(worker.Stopping(ctx))
}
