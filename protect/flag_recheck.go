package protect

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

const (
	// recheckInterval fits two checks into 10 minutes, and holds 1,000 machines
	// to 3.7 calls a second.
	recheckInterval = 270 * time.Second
	// recentGrant is how long a grant goes unchecked. A read might still show the old
	// flag at first. It also outlasts a large fleet's linger, so that machines which
	// already make the most calls, by setting and clearing, make no more.
	recentGrant = 55 * time.Second
)

// recheck restores protection that something else has cleared. Each check is one
// call: a read of the flag or, where that does not work, a repeat of the grant.
func (g *Guard) recheck(ctx context.Context) {
	backoff.Sleep(ctx, rand.N(recheckInterval)) // so that a fleet's checks are spread evenly
	ticker := time.NewTicker(recheckInterval)
	defer ticker.Stop()
	var readErr error
	for ctx.Err() == nil {
		g.mu.Lock()
		isOn, grantedAt := g.state.flag.value == on, g.state.flag.grantedAt
		g.mu.Unlock()
		switch {
		case !isOn || time.Since(grantedAt) < recentGrant:
		case readErr == nil:
			readErr = g.readFlag(ctx, grantedAt)
		default:
			g.update(func(s *state) { s.flag.repeatGrant = true })
			if !isDenied(readErr) {
				readErr = nil // the next read may work
			}
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

// readFlag asks whether the grant that was made at grantedAt still stands.
func (g *Guard) readFlag(ctx context.Context, grantedAt time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, maxCallTimeout)
	defer cancel()
	protected, err := g.setter.isProtected(ctx)
	if err != nil || protected {
		return err
	}
	g.update(func(s *state) {
		if s.flag.value == on && s.flag.grantedAt.Equal(grantedAt) { // or else the guard itself changed it meanwhile
			s.flag.value = unknown
			g.log.Warn("protect: something else cleared this machine's protection, most likely another process on it that has a guard; restoring it")
		}
	})
	return nil
}
