package track

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/host"
)

// ErrConflict is what [Store.Save] returns, perhaps wrapped, if the record has changed since it was read.
var ErrConflict = errors.New("track: the record has changed")

// Store keeps one [Record] for each key. A key is UTF-8 with no control characters, of under 1 KiB.
// The methods are called concurrently, and must return when ctx ends.
type Store interface {
	// Load returns the record that was saved last, or the zero Record if there is none.
	Load(ctx context.Context, key string) (Record, error)
	// Save stores r only if the stored Version is r.Version-1, and otherwise returns [ErrConflict].
	// The check and the write are one step. A key with no record has Version 0.
	Save(ctx context.Context, key string, r Record) error
}

// Record is what a [Store] keeps for one job.
type Record struct {
	// Version counts the record's writes, from 1.
	Version int64
	// Data is UTF-8 with no NUL, of under 64 KiB.
	Data []byte
	// Expires is when the store may delete the record. It may do so late, and keep only whole seconds.
	Expires time.Time
}

// Memory is a [Store] inside one process, for tests. The zero value is ready to use.
// The machines of package fleettest may share one: a machine that crashes can no longer write to it.
type Memory struct {
	mu      sync.Mutex
	records map[string]Record
	sweepAt int // the number of records at which to delete the expired ones
}

// Load implements [Store].
func (m *Memory) Load(ctx context.Context, key string) (Record, error) {
	if err := ctx.Err(); err != nil {
		return Record{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.records[key]
	r.Data = slices.Clone(r.Data)
	return r, nil
}

// Save implements [Store].
func (m *Memory) Save(ctx context.Context, key string, r Record) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if host.Dead(ctx) {
		return errors.New("the emulated machine is dead")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.records[key].Version != r.Version-1 {
		return ErrConflict
	}
	if len(m.records) >= m.sweepAt {
		m.sweep()
	}
	r.Data = slices.Clone(r.Data)
	m.records[key] = r
	return nil
}

// sweep runs each time that the records have doubled, so that a Save takes constant time on average.
func (m *Memory) sweep() {
	const fewest = 1024
	kept, now := map[string]Record{}, time.Now()
	for key, r := range m.records {
		if !r.expired(now) {
			kept[key] = r
		}
	}
	m.records, m.sweepAt = kept, max(fewest, 2*len(kept))
}

func (r Record) expired(now time.Time) bool { return !r.Expires.IsZero() && !now.Before(r.Expires) }
