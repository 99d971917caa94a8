package lifecycle

import (
	"context"
	"sync"
	"time"
)

// margin is kept back from a deadline of AWS's. A worker needs 9 s of it to stop
// its handlers and hand their messages back, and the rest is for answering the hook.
const margin = 15 * time.Second

// budget is a context whose deadline can move. It lets one call of Drain learn
// of a Spot notice that comes after the call began.
type budget struct {
	context.Context // for its values alone
	done            chan struct{}

	mu       sync.Mutex
	deadline time.Time
	timer    *time.Timer
	err      error
}

func newBudget(ctx context.Context) *budget {
	return &budget{Context: context.WithoutCancel(ctx), done: make(chan struct{})}
}

func (b *budget) Done() <-chan struct{} { return b.done }

func (b *budget) Deadline() (time.Time, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.deadline, !b.deadline.IsZero()
}

func (b *budget) Err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.err
}

// limit sets the deadline a margin before the earliest of the limits. A zero limit is none.
func (b *budget) limit(limits ...time.Time) {
	var deadline time.Time
	for _, limit := range limits {
		if d := limit.Add(-margin); !limit.IsZero() && (deadline.IsZero() || d.Before(deadline)) {
			deadline = d
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil {
		return
	}
	b.disarm()
	if b.deadline = deadline; !deadline.IsZero() {
		b.timer = time.AfterFunc(time.Until(deadline), func() { b.end(context.DeadlineExceeded) })
	}
}

func (b *budget) end(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err == nil {
		b.disarm()
		b.err = err
		close(b.done)
	}
}

func (b *budget) disarm() {
	if b.timer != nil {
		b.timer.Stop()
	}
}
