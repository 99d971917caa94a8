package emulator

import (
	"sync"
	"time"
)

// Bucket is one of AWS's token-bucket throttles. It starts full.
type Bucket struct {
	Burst, PerSecond float64

	mu    sync.Mutex
	spent float64
	at    time.Time
}

// Take spends a token, and reports whether there was one.
func (b *Bucket) Take() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.spent, b.at = max(0, b.spent-now.Sub(b.at).Seconds()*b.PerSecond), now
	if b.spent+1 > b.Burst {
		return false
	}
	b.spent++
	return true
}
