package main

import (
	"fmt"
	"io"
	"log/slog"
	"regexp"
	"strings"

	"github.com/aws/smithy-go/logging"

	"github.com/holdfast/holdfast/worker"
)

func (s settings) logger(w io.Writer) *slog.Logger {
	opts := &slog.HandlerOptions{Level: s.logLevel, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.MessageKey {
			a.Value = slog.StringValue(inFlags(a.Value.String()))
		}
		return a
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

// logEvent adds the jobs that go well, of which the worker itself says nothing.
func logEvent(e worker.Event) {
	switch e.Kind {
	case worker.EventStarted:
		slog.Debug("job started", "message_id", e.MessageID, "receive_count", e.ReceiveCount, "waited", e.Duration)
	case worker.EventSucceeded:
		slog.Debug("job succeeded", "message_id", e.MessageID, "receive_count", e.ReceiveCount, "took", e.Duration)
	}
}

var (
	configField = regexp.MustCompile(`\b(?:HTTP|Command)?Config\.(\w+)`)
	wordStart   = regexp.MustCompile(`([a-z])([A-Z])`)
	// libraryOnly is what means nothing on a command line, where zero is refused.
	libraryOnly = regexp.MustCompile(`(?m)^(?:worker|protect|lifecycle|adapt): |, or zero for the default`)
)

// inFlags words the library's text for the command line. Each flag is named for
// its field: -min-lease for Config.MinLease.
func inFlags(text string) string {
	return configField.ReplaceAllStringFunc(libraryOnly.ReplaceAllString(text, ""), func(match string) string {
		_, field, _ := strings.Cut(match, ".")
		return "-" + strings.ToLower(wordStart.ReplaceAllString(field, "$1-$2"))
	})
}
