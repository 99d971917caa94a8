package main

import (
	"context"
	"encoding/json"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/fleettest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestRowsAreWrittenWhileAlertsWaitForThePartner(t *testing.T) {
	fleettest.Test(t, fleettest.Config{Queues: []string{"alerts", "rows"}, Machines: 1}, func(t *testing.T, f *fleettest.Fleet) {
		var partnerUp atomic.Bool
		var tries, inserts, rows atomic.Int64
		notify = func(ctx context.Context, m *worker.Message) error {
			if tries.Add(1); !partnerUp.Load() {
				return errPartnerDown
			}
			return f.Work(ctx, m, time.Second)
		}
		insert = func(_ context.Context, batch []json.RawMessage) error {
			inserts.Add(1)
			rows.Add(int64(len(batch)))
			return nil
		}
		f.Deploy(run)

		f.Send("alerts", "first")
		time.Sleep(30 * time.Second)
		f.Send("alerts", "second", "third")
		f.Send("rows", append(slices.Repeat([]string{`{"n":1}`}, 149), "not JSON")...)
		time.Sleep(time.Minute)
		assert.EqualValues(t, 1, tries.Load(), "alerts are paused")
		assert.EqualValues(t, 2, inserts.Load())
		assert.EqualValues(t, 149, rows.Load())

		partnerUp.Store(true)
		report := f.Wait()
		assert.Subset(t, report.Finished, []string{"first", "second", "third"})
		assert.Equal(t, []string{"not JSON"}, report.DeadLettered)
	})
}

func TestPausedMachineCanBeScaledIn(t *testing.T) {
	fleettest.Test(t, fleettest.Config{Queues: []string{"alerts", "rows"}, Machines: 1}, func(t *testing.T, f *fleettest.Fleet) {
		notify = func(context.Context, *worker.Message) error { return errPartnerDown }
		f.Deploy(run)
		f.Send("alerts", "first")
		time.Sleep(time.Second)
		took := f.Scale(0)
		t.Log("scaled in after", took)
		assert.Less(t, took, 2*time.Minute)
	})
}
