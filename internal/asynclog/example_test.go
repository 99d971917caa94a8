package asynclog_test

import (
	"log/slog"
	"os"

	"github.com/holdfast/holdfast/internal/asynclog"
)

func ExampleLog_Limit() {
	log := asynclog.New(slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: withoutTime})))
	defer log.Flush()

	faults := log.Limit(2)
	for attempt := range 450 {
		faults.Warn("poll failed", "attempt", attempt)
	}
	// Output:
	// level=WARN msg="poll failed" attempt=0
	// level=WARN msg="poll failed" attempt=1
	// level=WARN msg="repeats of a log line were left out" line="poll failed" repeats=448
}

func withoutTime(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return a
}
