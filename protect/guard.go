package protect

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/moment"
)

// Guard counts the holders of one machine's protection. A task, a pod or an
// instance has a single flag, so everything on it must share one Guard. It is
// safe for concurrent use.
type Guard struct {
	id       string
	setter   flagSetter
	log      *slog.Logger
	flushLog func()

	stop      context.CancelFunc // ends the loops
	abortCall context.CancelFunc // ends a protection call, which stop does not
	loops     sync.WaitGroup
	close     func() error
	wakeup    chan struct{} // wakes syncFlag

	// normal is a copy of state.normal, which spares each job most of its turns at mu. It may lag in becoming true.
	normal atomic.Bool

	mu      sync.Mutex
	kind    Kind
	closed  bool
	state   state
	wakeAt  time.Time     // when syncFlag's timer fires
	changed chan struct{} // closed and replaced when waiting callers should look again
}

// Ready blocks while this machine should take no new work: while the guard
// yields, and while the machine is out of service. After a failed request for
// protection, and on ECS during a deployment, it also waits for a grant.
// It fails only if ctx ends or the guard is closed.
func (g *Guard) Ready(ctx context.Context) error {
	if g.normal.Load() {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.state.retryAfterLaunch()
	return g.await(ctx, &g.state.inReady, g.state.ready)
}

// Acquire returns once the machine is protected up to until, which is when the
// work will have ended at the latest. Protection lasts until release in any
// case, but beyond until it depends on renewals, which ECS may refuse. The zero
// time asks for 12 hours, and ECS grants at most 48.
//
// Acquire retries refusals and faults itself, and ctx bounds only that wait: while
// protection is held, it succeeds at once even if ctx has ended. It serves a yielding
// machine too, since the work is already in hand. release does not block and may be
// called twice.
func (g *Guard) Acquire(ctx context.Context, until time.Time) (release func(), err error) {
	now := time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	s := &g.state
	until = s.noteDeadline(now, until)
	if g.closed || !s.flag.covers(until) {
		covered := func() bool { return s.flag.covers(moment.Later(time.Now(), until)) }
		if err := g.await(ctx, &s.inAcquire, func() bool { return covered() || s.mayRunUnprotected() }); err != nil {
			return nil, err
		}
		now, s.protectUntil = time.Now(), moment.Later(s.protectUntil, until)
		if !covered() && s.flag.setErr != nil {
			s.ignoredFault = s.flag.setErr
			if s.holders.count() == 0 {
				g.wake() // to go on asking while the job runs
			}
		}
	}
	id, began := s.holders.add(now), now
	return func() { g.release(id, began) }, nil
}

func (g *Guard) release(id holderID, began time.Time) {
	took := time.Since(began) // which reads one clock, where time.Now reads two
	g.mu.Lock()
	defer g.mu.Unlock()
	s := &g.state
	if s.release(id, began.Add(took), took) || s.holders.count() == 0 && s.clearAt().Before(g.wakeAt) {
		g.wake()
	}
}

// Close clears protection, even if it is still held, and stops the guard. It
// usually makes one call, and takes at most 10 s. Later calls return the same result.
func (g *Guard) Close() error { return g.close() }

// await returns once done reports true, and counts its caller in waiting
// meanwhile. It is called with g.mu held, and lets go of it only to wait.
func (g *Guard) await(ctx context.Context, waiting *int, done func() bool) error {
	for {
		switch {
		case g.closed:
			return ErrClosed
		case g.kind == KindNone || done():
			return nil
		case ctx.Err() != nil && g.state.flag.setErr != nil:
			return fmt.Errorf("protect: %w; the last attempt failed: %w", ctx.Err(), g.state.flag.setErr)
		case ctx.Err() != nil:
			return ctx.Err()
		}
		*waiting++
		g.wake()
		changed := g.changed
		g.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		g.mu.Lock()
		*waiting--
		g.wake() // syncFlag may have been keeping protection for this caller alone
	}
}

// update changes the guard from one of its own goroutines, and tells everyone who waits.
func (g *Guard) update(change func(s *state)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change(&g.state)
	g.broadcast()
	g.wake()
}

func (g *Guard) broadcast() {
	g.normal.Store(!g.closed && g.state.normal())
	close(g.changed)
	g.changed = make(chan struct{})
}

func (g *Guard) wake() {
	select {
	case g.wakeup <- struct{}{}:
	default:
	}
}
