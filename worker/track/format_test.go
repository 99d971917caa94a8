package track_test

import (
	"context"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/track"
)

// golden is what users have in their stores. Never change it: every release must go on reading it.
const golden = `{"version":1,"state":"running",` +
	`"bodySha256":"230d8358dc8e8890b4c58deeb62912ee2f20357ae92a5cc861b98e68fe31acb5",` +
	`"owner":"OWNER","until":946684990000,"cancel":false,"checkpoint":"MTI=","note":"page 12",` +
	`"lastError":"retry after 1m0s: no such report","machine":"MACHINE","messageId":"ID",` +
	`"runs":2,"started":946684800000,"updated":946684870000}`

const day = 24 * time.Hour

func TestTheTrackerWritesTheGoldenRecord(t *testing.T) {
	withRig(t, fifo, func(t *testing.T, r *rig) {
		r.start(inTurn(returns(worker.RetryAfter(time.Minute, errBad)), func(ctx context.Context, m *worker.Message) error {
			worker.Note(ctx, "page 12")
			assert.NoError(t, worker.Checkpoint(ctx, []byte("12")))
			return takes(time.Hour)(ctx, m)
		}), worker.Config{})
		r.send(key, "body")
		pass(70 * time.Second)

		stored, err := r.memory.Load(t.Context(), "jobs/7")
		require.NoError(t, err)
		host, err := os.Hostname()
		require.NoError(t, err)
		want := strings.NewReplacer("MACHINE", host, "ID", r.queue.Fates()[0].ID).Replace(golden)
		assert.Equal(t, want, regexp.MustCompile(`"owner":"[^"]+"`).ReplaceAllString(string(stored.Data), `"owner":"OWNER"`))
		assert.EqualValues(t, 4, stored.Version)
		assert.Equal(t, 28*day, time.Until(stored.Expires))
	})
}

func TestTheTrackerReadsTheGoldenRecordAndSkipsFieldsThatItDoesNotKnow(t *testing.T) {
	withRig(t, standard, func(t *testing.T, r *rig) {
		data := strings.Replace(golden, "{", `{"later":[1],`, 1)
		require.NoError(t, r.memory.Save(t.Context(), "jobs/7", track.Record{Version: 1, Data: []byte(data), Expires: time.Now().Add(day)}))
		assert.Equal(t, track.Job{
			State: track.Running, Note: "page 12", LastError: "retry after 1m0s: no such report", Machine: "MACHINE", MessageID: "ID",
			Runs: 2, Started: time.UnixMilli(946684800000), Updated: time.UnixMilli(946684870000),
		}, r.job())

		r.start(returns(nil), worker.Config{})
		r.send(key, "body")
		r.endsAs(track.Done, 1, 0)
		assert.Equal(t, "12", r.runs()[0].checkpoint)
		assert.False(t, r.runs()[0].began.Before(time.UnixMilli(946684990000)))
	})
}

func TestARecordThatCannotBeReadFailsItsMessageAndIsNeverOverwritten(t *testing.T) {
	for data, want := range map[string]string{
		"nonsense":                    "garbled",
		"{}":                          "garbled",
		`{"version":1,"state":"odd"}`: "garbled",
		`{"version":2,"state":7}`:     "upgrade Holdfast",
	} {
		withRig(t, standard, func(t *testing.T, r *rig) {
			theirs := track.Record{Version: 1, Data: []byte(data), Expires: time.Now().Add(day)}
			require.NoError(t, r.memory.Save(t.Context(), "jobs/7", theirs))
			m := r.start(returns(nil), worker.Config{RetryFor: -1})
			r.send(key, "body")
			r.drain()

			assert.Empty(t, r.runs())
			assert.Len(t, r.dead.Fates(), 1)
			assert.NoError(t, m.Health())
			assert.ErrorContains(t, r.tracker.Cancel(t.Context(), key), want)
			stored, err := r.memory.Load(t.Context(), "jobs/7")
			require.NoError(t, err)
			assert.Equal(t, theirs, stored)
		})
	}
}

func TestAKeyThatAStoreMightRefuseIsHashed(t *testing.T) {
	long := strings.Repeat("k", 256)
	for key, stored := range map[string]string{
		"a/b#ü":    "jobs/a/b#ü",
		long:       "jobs/" + long,
		long + "k": "jobs#" + attribute.HashBody(long+"k"),
		"\xff":     "jobs#" + attribute.HashBody("\xff"),
		"\x00":     "jobs#6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d",
	} {
		var store track.Memory
		require.NoError(t, newTracker(t, &store).Cancel(t.Context(), key))
		record, err := store.Load(t.Context(), stored)
		require.NoError(t, err)
		assert.EqualValues(t, 1, record.Version, "%q", key)
	}
}

func TestTheKeyIsTheConfigsThenTheAttributesThenTheID(t *testing.T) {
	tracker, err := track.New(new(track.Memory), track.Config{Name: "jobs", Key: func(m *worker.Message) string { return m.GroupID }})
	require.NoError(t, err)
	keyed := attribute.Map{attribute.Key: attribute.String("attribute")}
	for want, m := range map[string]*worker.Message{
		"config": {GroupID: "config", Attributes: keyed, ID: "id"}, "attribute": {Attributes: keyed, ID: "id"}, "id": {ID: "id"},
	} {
		require.NoError(t, tracker.Handler(returns(nil))(t.Context(), m))
		assert.ErrorIs(t, tracker.Cancel(t.Context(), want), track.ErrDone, want)
	}
	assert.ErrorContains(t, tracker.Handler(returns(nil))(t.Context(), &worker.Message{}), "key is empty")
	assert.ErrorContains(t, tracker.Cancel(t.Context(), ""), "key is empty")
}

func TestAnExpiredRecordCountsAsAbsentThoughTheStoreStillHasIt(t *testing.T) {
	for remember, kept := range map[time.Duration]time.Duration{0: 14 * day, time.Hour: time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			tracker, err := track.New(new(track.Memory), track.Config{Name: "jobs", Remember: remember})
			require.NoError(t, err)
			h := tracker.Handler(returns(nil))
			require.NoError(t, h(t.Context(), &worker.Message{ID: key}))
			time.Sleep(kept - time.Second)
			assert.ErrorIs(t, h(t.Context(), &worker.Message{ID: key}), track.ErrDone)
			time.Sleep(time.Second)
			assert.NoError(t, h(t.Context(), &worker.Message{ID: key, Body: "even another body"}))
		})
	}
}
