package asgemu

import "time"

// SpotNotice is how far ahead AWS announces a reclaim.
const SpotNotice = 2 * time.Minute

// Interrupt posts a Spot interruption notice. After notice the machine is gone,
// without a SIGTERM, whatever its protection and hooks. Only then is it replaced.
func (i *Instance) Interrupt(notice time.Duration) {
	i.s.mu.Lock()
	defer i.s.mu.Unlock()
	i.metadata.reclaim = time.Now().Add(notice)
	i.reclaimer.set(i.s, notice, i.vanish)
}

// RecommendRebalance posts a rebalance recommendation, and does nothing more.
func (i *Instance) RecommendRebalance() {
	i.s.mu.Lock()
	defer i.s.mu.Unlock()
	i.metadata.warned = time.Now()
}
