package settle_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/queueref"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker/internal/fate"
	"github.com/holdfast/holdfast/worker/internal/queue"
	"github.com/holdfast/holdfast/worker/internal/settle"
	"github.com/holdfast/holdfast/worker/internal/stop"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type rig struct {
	*settle.Settler
	cloud *emulator.Cloud
	jobs  *sqsemu.Queue
}

func newRig() rig {
	ctx, cloud := context.Background(), emulator.New()
	service := sqsemu.New(cloud)
	jobs, client, s := service.Create("jobs", sqsemu.QueueConfig{}), service.Client(nil), stop.New(ctx, time.Second, errors.New("stopping"))
	q := queue.New(s.Settling, client, client, queueref.Ref{Name: "jobs"}, slog.New(slog.DiscardHandler))
	if err := errors.Join(q.Find(ctx), q.Read(ctx)); err != nil {
		panic(err)
	}
	ignore := func(*settle.Message, error) {}
	return rig{settle.New(settle.Config{Queue: q, Stop: s, MinLease: time.Minute, MaxLease: time.Minute, OnRenewError: func(error) {}, OnLeaseLost: ignore, OnSettleError: ignore}), cloud, jobs}
}

func (r rig) close() {
	r.Stop.Close()
	r.Close()
	r.cloud.Close()
}

func (r rig) receive() *settle.Message {
	began := time.Now()
	raw, err := r.Queue.Receive(context.Background(), 1, queue.LongWait, time.Minute)
	if err != nil {
		panic(err)
	}
	return r.Hold(raw[0], began)
}

func (r rig) delete(m *settle.Message) bool {
	done := make(chan bool, 1)
	r.Delete(m, func() {}, func(confirmed bool) { done <- confirmed })
	return <-done
}

func scenario(t *testing.T, test func(*testing.T, rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig()
		defer r.close()
		test(t, r)
	})
}

func TestAJobsHistoryTravelsInItsCopyOrStaysInMemory(t *testing.T) {
	for _, action := range []fate.Action{fate.Copy, fate.Release} {
		scenario(t, func(t *testing.T, r rig) {
			id := r.jobs.Send("job")
			m := r.receive()
			m.Checkpoint, m.LastError = []byte("step 7"), "down"
			f := fate.Fate{Action: action, HideFor: time.Second, History: fate.History{
				FirstSent: m.FirstSent, FailingSince: time.UnixMilli(7000), Restarts: 2, IdleCopies: 3, Failures: 4, Earlier: 4,
			}}
			if action == fate.Copy {
				require.NoError(t, r.Copy(m, f))
				require.True(t, r.delete(m))
			} else {
				require.True(t, r.Release(m, f))
			}

			again := r.receive()
			assert.Equal(t, f.History, again.History)
			assert.Equal(t, []string{id, "step 7", "down"}, []string{again.ID, string(again.Checkpoint), again.LastError})
			assert.Equal(t, action == fate.Release, again.Unsaved(again.Checkpoint))
			assert.False(t, again.MayHaveKilled)
		})
	}
}

func TestKeptMessagesComeBackWhenDueAndTheirMemoryIsBounded(t *testing.T) {
	scenario(t, func(t *testing.T, r rig) {
		var kept []*settle.Message
		for due := 40; ; due-- {
			r.jobs.Send(strings.Repeat("x", 1<<20))
			m := r.receive()
			if r.Keep(m, fate.Fate{History: fate.History{NotBefore: time.Now().Add(time.Duration(due) * time.Minute)}}) != nil {
				break
			}
			kept = append(kept, m)
		}
		require.Len(t, kept, 32)
		assert.Empty(t, r.TakeKept(10))
		time.Sleep(time.Until(r.NextKept()))
		assert.Equal(t, kept[31:], r.TakeKept(10))
		assert.Len(t, r.Waiting(), 31)
		r.Stop.Begin(t.Context())
		assert.Len(t, r.Evict(), 31)
		assert.Error(t, r.Keep(kept[0], fate.Fate{}))
		assert.Zero(t, r.jobs.Depth().Visible)
	})
}

func TestADenialIsToldOnceAndSparesCallsForAMinute(t *testing.T) {
	scenario(t, func(t *testing.T, r rig) {
		r.jobs.Send("job")
		m := r.receive()
		r.cloud.Deny("sqs:SendMessage")
		var before []bool
		for _, pause := range []time.Duration{0, time.Second, time.Minute} {
			time.Sleep(pause)
			err := r.Copy(m, fate.Fate{})
			require.ErrorContains(t, err, "sqs:SendMessage")
			before = append(before, errors.Is(err, settle.ErrDeniedBefore))
		}
		assert.Equal(t, []bool{false, true, true}, before)
		assert.Equal(t, 2, r.cloud.Calls()["sqs:SendMessage"])
	})
}

func ExampleSettler_Delete() {
	r := newRig()
	defer r.close()
	r.jobs.Send("job")
	m := r.receive()
	fmt.Println(r.Held(), r.delete(m), r.Held())
	// Output: 1 true 0
}
