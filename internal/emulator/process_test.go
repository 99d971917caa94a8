package emulator_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/host"
)

// stubborn ignores SIGTERM.
func stubborn(_ context.Context, p *emulator.Process) error {
	<-p.Dead()
	return nil
}

func TestAProcessHasItsOwnNameAndVariables(t *testing.T) {
	onVirtualTime(t, func(t *testing.T, a account) {
		var seen []emulator.Call
		a.Inject(func(c emulator.Call) emulator.Fault {
			seen = append(seen, c)
			return emulator.Fault{}
		})
		p := a.Start("task-1", map[string]string{"QUEUE": "jobs"}, stubborn)
		assert.NoError(t, a.send(t.Context(), p.Config()))
		assert.NoError(t, a.send(t.Context(), a.Config()))
		assert.Equal(t, []emulator.Call{{Action: sendMessage, Caller: "task-1", AccessKey: "test"}, {Action: sendMessage, AccessKey: "test"}}, seen)

		getenv := host.Of(p.Config()).Getenv
		assert.Equal(t, "jobs", getenv("QUEUE"))
		assert.Empty(t, getenv("AWS_REGION"), "which the real environment sets")
		assert.Equal(t, "true", getenv("AWS_EC2_METADATA_DISABLED"))
	})
}

func TestStopSignalsAtOnceAndKillsAfterTheTimeout(t *testing.T) {
	onVirtualTime(t, func(t *testing.T, a account) {
		polite := a.Start("polite", nil, func(ctx context.Context, p *emulator.Process) error {
			<-ctx.Done()
			return a.send(context.WithoutCancel(ctx), p.Config())
		})
		deaf := a.Start("deaf", nil, stubborn)
		start := time.Now()
		polite.Stop(30 * time.Second)
		deaf.Stop(30 * time.Second)

		assert.NoError(t, polite.Wait(), "its network outlasts the signal")
		assert.Zero(t, time.Since(start))
		<-deaf.Dead()
		assert.Equal(t, 30*time.Second, time.Since(start))
	})
}

func TestAKilledProcessAffectsNothing(t *testing.T) {
	onVirtualTime(t, func(t *testing.T, a account) {
		p := a.Start("task-1", nil, stubborn)
		remove := a.Fail(emulator.Fault{Delay: time.Minute})
		time.AfterFunc(time.Second, p.Kill)
		assert.ErrorIs(t, a.send(t.Context(), p.Config()), emulator.ErrConnectionLost, "a call under way")

		remove()
		assert.ErrorIs(t, a.send(t.Context(), p.Config()), emulator.ErrConnectionLost, "a later call")
		assert.Zero(t, a.effects())
	})
}

func TestAFreezeHoldsCallsAndReplies(t *testing.T) {
	onVirtualTime(t, func(t *testing.T, a account) {
		p := a.Start("i-1", nil, stubborn)
		start := time.Now()
		time.AfterFunc(time.Hour, p.Freeze())
		assert.NoError(t, a.send(t.Context(), p.Config()))
		assert.Equal(t, time.Hour, a.queue.Fates()[0].SentAt.Sub(start))

		start = time.Now()
		a.Fail(emulator.Fault{ReplyDelay: time.Minute})
		time.AfterFunc(time.Second, func() { time.AfterFunc(time.Hour, p.Freeze()) })
		assert.NoError(t, a.send(t.Context(), p.Config()))
		assert.Equal(t, start, a.queue.Fates()[1].SentAt)
		assert.Equal(t, time.Hour+time.Second, time.Since(start))
	})
}
