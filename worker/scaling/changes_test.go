package scaling_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

const rivalWarning = "something else keeps changing the desired count"

func TestTwoScalersOnOneFleetBothWarn(t *testing.T) {
	onBothFleets(t, setup{idle: true}, func(t *testing.T, r *rig) {
		r.send(3*31, time.Second)
		r.runScaler()
		time.Sleep(5 * time.Second)
		var rivalLogs testenv.Logs
		r.cfg.Queue, r.cfg.Logger = r.sqs.Create("empty", sqsemu.QueueConfig{}).Name, rivalLogs.Logger()
		r.runScaler()
		time.Sleep(2 * time.Minute)
		assert.Contains(t, r.logs.String(), rivalWarning)
		assert.Contains(t, rivalLogs.String(), rivalWarning)
	})
}

func TestSchedulesAndAnOccasionalChangeAreNoRival(t *testing.T) {
	testenv.Slow(t)
	setup{asg: true, idle: true}.run(t, func(t *testing.T, r *rig) {
		r.runScaler()
		for least := range 6 {
			r.setBounds(least, 50)
			time.Sleep(time.Minute)
		}
		for range 3 {
			r.SetDesired(20)
			time.Sleep(16 * time.Minute)
		}
		assert.Equal(t, 5, r.Desired())
		assert.NotContains(t, r.logs.String(), rivalWarning)
	})
}

func TestStepsWithoutMemoryKeepTheirScaleInsApart(t *testing.T) {
	testenv.Slow(t)
	onBothFleets(t, setup{}, func(t *testing.T, r *rig) {
		r.windDown(20 * time.Second)
		r.stepEveryMinute()
		r.nextScaleIn()
		for range 2 {
			assert.GreaterOrEqual(t, r.nextScaleIn(), 90*time.Second)
		}
		assert.NotContains(t, r.logs.String(), rivalWarning)
	})
}

func TestAStepWithNinetySecondsStillScalesInBesideARunningJob(t *testing.T) {
	setup{}.run(t, func(t *testing.T, r *rig) {
		r.SetDesired(3)
		r.send(1, time.Hour)
		r.await(2*time.Minute, r.busy(1))
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		d, err := r.scaler().Step(ctx)
		require.NoError(t, err)
		assert.Equal(t, 1, d.Desired)
	})
}

// fullPipe is a log that nobody reads until it is closed.
type fullPipe chan struct{}

func (p fullPipe) Write(b []byte) (int, error) { <-p; return len(b), nil }

func TestABlockedLoggerDelaysNoChange(t *testing.T) {
	setup{idle: true}.run(t, func(_ *testing.T, r *rig) {
		pipe := make(fullPipe)
		defer close(pipe)
		r.cfg.Logger = slog.New(slog.NewTextHandler(pipe, nil))
		r.runScaler()
		for want := 1; want <= 3; want++ {
			r.send(31, time.Second)
			r.await(11*time.Second, func() bool { return r.Desired() == want })
		}
	})
}
