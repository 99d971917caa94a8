package track_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/storetest"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker/track"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestMemoryKeepsTheContract(t *testing.T) { storetest.Run(t, new(track.Memory)) }

func TestMemoryForgetsOnlyExpiredRecords(t *testing.T) {
	var store track.Memory
	for i := range 2000 {
		expires := time.Now().Add(time.Duration(i%2) * time.Hour)
		require.NoError(t, store.Save(t.Context(), strconv.Itoa(i), track.Record{Version: 1, Expires: expires}))
	}
	for key, version := range map[string]int64{"0": 0, "1": 1} {
		r, err := store.Load(t.Context(), key)
		require.NoError(t, err)
		assert.Equal(t, version, r.Version)
	}
}
