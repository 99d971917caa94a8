package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"regexp"
	"strings"
	"time"

	"github.com/aws/smithy-go/logging"

	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/worker"
)

func (s settings) logger(w io.Writer) *slog.Logger {
	opts := &slog.HandlerOptions{Level: s.logLevel, ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
		if a.Key == slog.MessageKey {
			a.Value = slog.StringValue(inFlags(a.Value.String()))
		}
		return setting.DurationsAsText(groups, a)
	}}
	if s.logFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, opts))
	}
	return slog.New(slog.NewTextHandler(w, opts))
}

// sdkLogger keeps the SDK's rare warnings in the format of the other lines.
var sdkLogger = logging.LoggerFunc(func(_ logging.Classification, format string, args ...any) {
	slog.Warn("the AWS SDK warns", "warning", fmt.Sprintf(format, args...))
})

// logJobs adds the jobs that go well, of which the worker itself says nothing.
// sent_at and seconds are what a trace for the simulation is made of.
func logJobs(queue string, next worker.Handler) worker.Handler {
	return func(ctx context.Context, m *worker.Message) error {
		log := slog.With("queue", queue, "message_id", m.ID, "receive_count", m.ReceiveCount)
		began := time.Now()
		log.Debug("job started", "waited", max(0, began.Sub(m.SentAt)))
		err := next(ctx, m)
		if took := time.Since(began); err == nil {
			log.Debug("job succeeded", "took", took, "sent_at", m.SentAt.UTC(), "seconds", took.Seconds())
		}
		return err
	}
}

var (
	configField = regexp.MustCompile(`\b(?:HTTP|Command)?Config\.(\w+)`)
	wordStart   = regexp.MustCompile(`([a-z])([A-Z])`)
	// libraryOnly is what means nothing on a command line, where zero is refused.
	libraryOnly = regexp.MustCompile(`(?m)^(?:worker|protect|lifecycle|adapt|s3payload): |, or zero for the default`)
)

// inFlags words the library's text for the command line. Each flag is named for
// its field: -min-lease for Config.MinLease.
func inFlags(text string) string {
	return configField.ReplaceAllStringFunc(libraryOnly.ReplaceAllString(text, ""), func(match string) string {
		_, field, _ := strings.Cut(match, ".")
		if field == "Sender" {
			return "-copies"
		}
		return "-" + strings.ToLower(wordStart.ReplaceAllString(field, "$1-$2"))
	})
}
