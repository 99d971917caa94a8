package lifecycle

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/deadline"
	"github.com/holdfast/holdfast/internal/moment"
)

// deadlineMargin is kept back from a deadline of AWS's. A worker needs 9 s of it to stop
// its handlers and hand their messages back, and the rest is for completing the hook.
const deadlineMargin = 15 * time.Second

// DrainDeadline returns when ctx will end, as far as is known now. ctx is the one
// that [Service.Drain] was given, or one derived from it. A Spot notice that comes
// during the drain makes this earlier than ctx.Deadline, which never changes.
func DrainDeadline(ctx context.Context) (time.Time, bool) { return deadline.Of(ctx) }

// drainContext is the context of a call to Drain. A context may end before its
// Deadline but may never change it, so the time that can move travels as a value.
// It is not a [context.WithCancel], whose Err could not be DeadlineExceeded.
type drainContext struct {
	context.Context // for its values alone
	done            chan struct{}
	fixed           time.Time // the Deadline; zero for none

	mu      sync.Mutex
	current time.Time // never after fixed; zero for none
	timer   *time.Timer
	err     error
}

// newDrainContext returns a context with the given Deadline. The caller must then call endAt.
func newDrainContext(ctx context.Context, fixed time.Time) *drainContext {
	d := &drainContext{done: make(chan struct{}), fixed: fixed}
	d.Context = deadline.With(context.WithoutCancel(ctx), d.currentDeadline)
	return d
}

func (d *drainContext) Done() <-chan struct{} { return d.done }

func (d *drainContext) Deadline() (time.Time, bool) { return d.fixed, !d.fixed.IsZero() }

func (d *drainContext) Err() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.err
}

func (d *drainContext) currentDeadline() (time.Time, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.current, !d.current.IsZero()
}

// endAt makes the context end at t or at its Deadline, whichever is first. It replaces an earlier call.
func (d *drainContext) endAt(t time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil {
		return
	}
	d.stopTimer()
	if d.current = moment.Earlier(t, d.fixed); !d.current.IsZero() {
		d.timer = time.AfterFunc(time.Until(d.current), func() { d.end(context.DeadlineExceeded) })
	}
}

func (d *drainContext) end(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err == nil {
		d.stopTimer()
		d.err = err
		close(d.done)
	}
}

func (d *drainContext) stopTimer() {
	if d.timer != nil {
		d.timer.Stop()
	}
}

// drainDeadline leaves the margin before the earlier of two times at which the instance goes. Zero means none.
func drainDeadline(hookExpiry, spotReclaim time.Time) time.Time {
	first := moment.Earlier(hookExpiry, spotReclaim)
	if first.IsZero() {
		return first
	}
	return first.Add(-deadlineMargin)
}
