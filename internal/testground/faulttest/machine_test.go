package faulttest_test

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

// machine is one run of the program.
type machine struct {
	*emulator.Process
	guard     *watchedGuard
	consumers []*consumer
	slots     *worker.Slots // nil if each worker has its own
	limits    []limitChange // under the referee's mutex
	running   atomic.Int32  // handlers
	died      moment
	abandoned moment      // when it last gave up on a handler
	nearLast  moment      // when it last got a message with a receive or none to spare
	exited    atomic.Bool // it returned without being killed
}

func (m *machine) dead() bool   { return isClosed(m.Dead()) }
func (m *machine) killed() bool { return m.dead() && !m.exited.Load() }

// busy reports whether the machine has work, which may outlive its message: SQS can expire that, or give it to another
// worker as well. A send that is under way still lands then, and a job that is kept still runs when it is due.
func (m *machine) busy() bool {
	return slices.ContainsFunc(m.consumers, func(c *consumer) bool {
		keeps := slices.ContainsFunc(c.Status().Waiting, func(job worker.WaitingJob) bool { return job.Kept })
		return keeps || c.running.Load() > 0 || c.settling.Load() > 0
	})
}

func (m *machine) inRun() bool {
	for _, c := range m.consumers {
		if c.inRun.Load() {
			return true
		}
	}
	return false
}

// consumer is a worker, and what is known of it from outside.
type consumer struct {
	*worker.Worker
	machine *machine
	queue   *queue

	inRun   atomic.Bool
	stopped moment       // when a stop or drain last began
	began   moment       // when Run last did
	running atomic.Int32 // handlers

	informed                               atomic.Bool // it has read the queue's attributes
	pollFailed, pollAnswered, settleFailed moment      // a look-up of the queue counts as a poll
	storeFailed                            moment
	settling                               atomic.Int32 // calls that delete or copy messages, or change their visibility

	conduct
}

func (c *consumer) String() string { return c.queue.Name + " on " + c.machine.ID }

func (c *consumer) Run(ctx context.Context) error {
	c.began.mark()
	c.informed.Store(false)
	c.inRun.Store(true)
	defer c.inRun.Store(false)
	defer context.AfterFunc(ctx, c.stopped.mark)()
	return c.Worker.Run(ctx)
}

func (c *consumer) Drain(ctx context.Context) error {
	c.stopped.mark()
	return c.Worker.Drain(ctx)
}

// stoppedSince reports whether the worker has been stopping at any time since t.
func (c *consumer) stoppedSince(t time.Time) bool {
	return c.stopped.since(t) || c.stopped.since(c.began.get())
}

// watchedGuard notes when jobs have had to wait for protection.
type watchedGuard struct {
	*protect.Guard
	acquiring atomic.Int32
	acquired  moment // when an Acquire last ended
	waited    moment // when an Acquire last failed, or ended after a second or more
}

func (g *watchedGuard) Acquire(ctx context.Context, until time.Time) (func(), error) {
	began := time.Now()
	g.acquiring.Add(1)
	defer g.acquiring.Add(-1)
	release, err := g.Guard.Acquire(ctx, until)
	g.acquired.mark()
	if err != nil || time.Since(began) >= time.Second {
		g.waited.mark()
	}
	return release, err
}

// lastWait returns when a job was last waiting for protection.
func (g *watchedGuard) lastWait() time.Time {
	if g.acquiring.Load() > 0 {
		return time.Now()
	}
	return g.waited.get()
}

// moment is when something last happened. It is safe for concurrent use.
type moment struct{ at atomic.Pointer[time.Time] }

func (m *moment) mark() { m.at.Store(new(time.Now())) }

func (m *moment) markIf(happened bool) {
	if happened {
		m.mark()
	}
}

func (m *moment) get() time.Time {
	if at := m.at.Load(); at != nil {
		return *at
	}
	return time.Time{}
}

func (m *moment) since(t time.Time) bool { return m.at.Load() != nil && !m.get().Before(t) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
