// Package storetest is the contract that every [track.Store] must keep.
package storetest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker/track"
)

// Run holds an empty store to the contract.
func Run(t *testing.T, store track.Store) {
	s := subject{store, time.Now().Add(time.Hour).Truncate(time.Second)}
	t.Run("a missing key has the zero record", s.missing)
	t.Run("only the next version is saved", s.versions)
	t.Run("keys and data are kept exactly", s.exact)
	t.Run("the caller keeps its bytes", s.bytes)
	t.Run("one of many writers wins", s.race)
	t.Run("an expired record can be followed", s.expired)
	t.Run("a call ends with its context", s.cancelled)
}

type subject struct {
	track.Store
	expires time.Time
}

func (s subject) record(version int64, data string) track.Record {
	return track.Record{Version: version, Data: []byte(data), Expires: s.expires}
}

func (s subject) holds(t *testing.T, key string, want track.Record) {
	t.Helper()
	got, err := s.Load(t.Context(), key)
	require.NoError(t, err)
	assert.Equal(t, want.Version, got.Version)
	assert.Equal(t, string(want.Data), string(got.Data))
	assert.WithinDuration(t, want.Expires, got.Expires, 0)
}

func (s subject) missing(t *testing.T) {
	r, err := s.Load(t.Context(), "missing")
	require.NoError(t, err)
	assert.Zero(t, r)
}

func (s subject) versions(t *testing.T) {
	const key = "versions"
	for next := int64(1); next <= 3; next++ {
		for _, wrong := range []int64{next - 1, next + 1} {
			assert.ErrorIs(t, s.Save(t.Context(), key, s.record(wrong, "wrong")), track.ErrConflict, "version %d in place of %d", wrong, next)
		}
		r := s.record(next, fmt.Sprint("write ", next))
		r.Expires = r.Expires.Add(time.Duration(next) * time.Hour)
		require.NoError(t, s.Save(t.Context(), key, r))
		s.holds(t, key, r)
	}
}

func (s subject) exact(t *testing.T) {
	all := map[string]string{
		"jobs/a":                           `{"b": 1,  "a":"\u0000"}`,
		"jobs/A":                           "not JSON",
		"jobs/a ":                          strings.Repeat("x", 64<<10-1),
		"jobs/Zürich 🦀":                    "Zürich 🦀\n",
		`jobs/'; -- "%_\`:                  `'; -- "%_\x00`,
		"jobs/" + strings.Repeat("é", 500): "a long key",
	}
	for key, data := range all {
		require.NoError(t, s.Save(t.Context(), key, s.record(1, data)), key)
	}
	for key, data := range all {
		s.holds(t, key, s.record(1, data))
	}
}

func (s subject) bytes(t *testing.T) {
	saved := s.record(1, "data")
	require.NoError(t, s.Save(t.Context(), "bytes", saved))
	clear(saved.Data)
	loaded, err := s.Load(t.Context(), "bytes")
	require.NoError(t, err)
	clear(loaded.Data)
	s.holds(t, "bytes", s.record(1, "data"))
}

func (s subject) race(t *testing.T) {
	for version := int64(1); version <= 3; version++ {
		var writers sync.WaitGroup
		winners := make(chan string, 8)
		for i := range cap(winners) {
			writers.Go(func() {
				data := fmt.Sprint("writer ", i)
				if err := s.Save(t.Context(), "race", s.record(version, data)); !errors.Is(err, track.ErrConflict) && assert.NoError(t, err) {
					winners <- data
				}
			})
		}
		writers.Wait()
		require.Len(t, winners, 1)
		s.holds(t, "race", s.record(version, <-winners))
	}
}

// A store may or may not have deleted the record. Either way a save goes on from the version that it loads.
func (s subject) expired(t *testing.T) {
	require.NoError(t, s.Save(t.Context(), "expired", track.Record{Version: 1, Data: []byte("old"), Expires: s.expires.Add(-2 * time.Hour)}))
	old, err := s.Load(t.Context(), "expired")
	require.NoError(t, err)
	assert.True(t, old.Expires.Before(time.Now()))
	require.NoError(t, s.Save(t.Context(), "expired", s.record(old.Version+1, "new")))
	s.holds(t, "expired", s.record(old.Version+1, "new"))
}

func (s subject) cancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := s.Load(ctx, "cancelled")
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorIs(t, s.Save(ctx, "cancelled", s.record(1, "data")), context.Canceled)
}
