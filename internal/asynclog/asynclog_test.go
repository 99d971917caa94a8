package asynclog_test

import (
	"context"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/asynclog"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func textHandler(logs *testenv.Logs, level slog.Level) slog.Handler {
	return slog.NewTextHandler(logs, &slog.HandlerOptions{Level: level, ReplaceAttr: withoutTime})
}

// hooked calls before ahead of each method, with the message if there is one.
type hooked struct {
	slog.Handler
	before func(message string)
}

func (h hooked) Enabled(ctx context.Context, level slog.Level) bool {
	h.before("")
	return h.Handler.Enabled(ctx, level)
}

func (h hooked) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.before("")
	return hooked{h.Handler.WithAttrs(attrs), h.before}
}

func (h hooked) Handle(ctx context.Context, r slog.Record) error {
	h.before(r.Message)
	return h.Handler.Handle(ctx, r)
}

func TestABlockedLoggerDelaysNothingAndItsLossesAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logs testenv.Logs
		unblock := make(chan struct{})
		log := asynclog.New(slog.New(hooked{textHandler(&logs, slog.LevelInfo), func(string) { <-unblock }}))
		start := time.Now()
		log.With("id", 7).Info("first")
		synctest.Wait()
		for range 1<<14 + 100 {
			log.Debug("filler")
		}
		assert.Zero(t, time.Since(start))
		log.Flush()
		assert.Equal(t, time.Second, time.Since(start))

		close(unblock)
		log.Flush()
		assert.Equal(t, `level=INFO msg=first id=7
level=WARN msg="log lines were lost, because the logger was too slow or panicked" lost=100
`, logs.String())
	})
}

func TestALoggerThatPanicsOrExitsLosesOnlyThatLine(t *testing.T) {
	for name, fail := range map[string]func(){"panic": func() { panic("broken") }, "Goexit": runtime.Goexit} {
		synctest.Test(t, func(t *testing.T) {
			var logs testenv.Logs
			log := asynclog.New(slog.New(hooked{textHandler(&logs, slog.LevelInfo), func(message string) {
				if message == "bad" {
					fail()
				}
			}}))
			log.Info("bad")
			log.Info("good")
			log.Flush()
			assert.Contains(t, logs.String(), "msg=good", name)
			assert.Contains(t, logs.String(), "lost=1", name)

			broken := asynclog.New(slog.New(hooked{slog.DiscardHandler, func(string) { fail() }}))
			start := time.Now()
			broken.Info("any")
			broken.Flush()
			assert.Zero(t, time.Since(start), "a logger that always fails is not retried")
		})
	}
}

func TestLinesLeftOutAreCountedWhetherOrNotAnotherComes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logs testenv.Logs
		faults := asynclog.New(slog.New(textHandler(&logs, slog.LevelInfo))).Limit(1)
		for range 6 {
			faults.Error("poll failed")
			time.Sleep(8 * time.Second)
		}
		time.Sleep(30 * time.Second)
		assert.Equal(t, `level=ERROR msg="poll failed"
level=ERROR msg="poll failed" repeats=3
level=ERROR msg="repeats of a log line were left out" line="poll failed" repeats=1
`, logs.String())
	})
}

func TestOnlyDebugLevelLiftsTheLimit(t *testing.T) {
	for level, want := range map[slog.Level]int{slog.LevelDebug: 50, slog.LevelInfo: 2, slog.LevelError: 0} {
		synctest.Test(t, func(t *testing.T) {
			var logs testenv.Logs
			outer := asynclog.New(slog.New(textHandler(&logs, level)))
			faults := asynclog.New(outer.With("queue", "jobs")).Limit(1)
			for range 50 {
				faults.Warn("job failed")
			}
			outer.Flush()
			assert.Equal(t, want, strings.Count(logs.String(), "queue=jobs"), level)
		})
	}
}
