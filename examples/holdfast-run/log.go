package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/aws/smithy-go/logging"

	cliflag "github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/worker"
)

func (f *flags) logger(w io.Writer) *slog.Logger {
	opts := &slog.HandlerOptions{Level: f.logLevel, ReplaceAttr: cliflag.DurationsAsText}
	if f.logFormat == "json" {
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
