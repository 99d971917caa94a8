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
	// signalSpread is how long a signal for every process may take to reach them all, one after another.
	signalSpread = 100 * time.Millisecond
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

// everyProcessSignalled reports whether the signal that stops the worker went to the program too.
// Whichever of the worker and the witness has had a signal, the other is given time to get it.
func everyProcessSignalled(ctx context.Context, witness *process.Witness) bool {
	select {
	case <-worker.Stopping(ctx):
		time.Sleep(signalSpread)
		return witness.Signalled()
	default:
	}
	if !witness.Signalled() {
		return false
	}
	select { // until the worker is stopping, ErrShutdown counts as a failure
	case <-worker.Stopping(ctx):
	case <-time.After(10 * signalSpread):
	}
	return true
}
