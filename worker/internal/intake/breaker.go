package intake

import (
	"time"

	"github.com/holdfast/holdfast/internal/moment"
)

const (
	// probeInterval is the time between new messages while the breaker is open.
	probeInterval = 5 * time.Second
	// A parked retry that fails costs debtFactor times its share of the slots' time, and at least minDebt. Above
	// allowedDebt none is run. So bad messages take a quarter of the slots' time at most, and an outage one call a second.
	debtFactor                    = 4
	minDebt, allowedDebt, maxDebt = time.Second, 10 * time.Second, time.Minute
)

// breaker notices when every job fails, as in an outage of something that the handler needs. It
// only slows polls and raises the alarm: no message depends on it. It does no I/O and reads no clock.
type breaker struct {
	threshold int       // 0 for never
	failures  int       // of first attempts, since the last success
	openedAt  time.Time // zero while it is closed
	lastErr   error

	nextProbe, pacedUntil time.Time
	urgentUntil           time.Time // until then, a message may come round that is too old to be kept waiting
}

func (b *breaker) isOpen() bool { return !b.openedAt.IsZero() }

// failed notes a job that failed, and reports whether that opens the breaker. Each running
// job excuses one failure, since bad messages fail sooner than good ones finish.
func (b *breaker) failed(r Result, running int, now time.Time) (opened bool) {
	b.failures, b.lastErr = b.failures+r.FirstFailures, r.Err
	// Probes that run well beyond the time that failures take are doing real work. Waiting
	// for a long job to succeed would leave the other slots idle.
	b.pacedUntil = moment.Later(b.pacedUntil, now.Add(3*probeInterval+2*r.Took))
	if b.threshold == 0 || b.isOpen() || b.failures-running < b.threshold {
		return false
	}
	b.openedAt, b.nextProbe = now, now
	return true
}

// succeeded notes a job that began then, and reports whether that closes the breaker. One from before the outage says nothing of it.
func (b *breaker) succeeded(began time.Time) (closed bool) {
	if closed = b.isOpen() && !began.Before(b.openedAt); closed {
		b.openedAt = time.Time{}
	}
	b.failures = 0
	return closed
}

// paces reports whether polls must ask for one message at a time, and not before nextProbe.
func (b *breaker) paces(now time.Time) bool {
	return b.isOpen() && now.After(b.urgentUntil) && !now.After(b.pacedUntil)
}

// budget limits the parked retries that fail. Its debt is the time until paidAt.
type budget struct{ paidAt time.Time }

func (b *budget) charge(took time.Duration, slots int, now time.Time) {
	debt := moment.Later(b.paidAt, now).Sub(now) + max(minDebt, debtFactor*took/time.Duration(max(slots, 1)))
	b.paidAt = now.Add(min(debt, maxDebt))
}

func (b *budget) spent(now time.Time) bool { return b.paidAt.Sub(now) > allowedDebt }
