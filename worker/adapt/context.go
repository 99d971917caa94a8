package adapt

import (
	"context"
	"io"
	"strings"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt/internal/payload"
)

// maxFact is far above what AWS allows a subject, a source or a detail type.
const maxFact = 1024

type (
	messageKey     struct{}
	snsKey         struct{}
	eventBridgeKey struct{}
)

// Message returns the message behind a call from [JSON], [S3] or [HTTP], whose
// handlers are not given it. Elsewhere it returns nil.
func Message(ctx context.Context) *worker.Message {
	m, _ := ctx.Value(messageKey{}).(*worker.Message)
	return m
}

func withMessage(ctx context.Context, m *worker.Message) context.Context {
	return context.WithValue(ctx, messageKey{}, m)
}

// Body returns a new reader of m's body. That is m.Body, unless package s3payload
// streams the body from S3: m.Body is then empty, and the reader lasts until the
// handler returns. [Command], [HTTP] and [Post] read every body in this way.
func Body(ctx context.Context, m *worker.Message) *io.SectionReader {
	if stream := payload.StreamOf(ctx); stream != nil && m.Body == "" {
		return stream.Open()
	}
	return io.NewSectionReader(strings.NewReader(m.Body), 0, int64(len(m.Body)))
}

// envelopeFacts returns what programs and web applications are told of the envelopes
// that were opened. A value is empty if there was none, and always fits a variable.
func envelopeFacts(ctx context.Context) []attribute {
	sns, _ := FromSNS(ctx)
	event, _ := FromEventBridge(ctx)
	facts := []attribute{
		{"Sns-Topic-Arn", sns.TopicARN}, {"Sns-Subject", sns.Subject},
		{"Event-Id", event.ID}, {"Event-Source", event.Source}, {"Event-Detail-Type", event.DetailType},
	}
	for i, fact := range facts {
		short := strings.ToValidUTF8(fact.value[:min(len(fact.value), maxFact)], "")
		facts[i].value = strings.ReplaceAll(short, "\x00", "")
	}
	return facts
}
