package payload

import (
	"context"
	"io"
)

// Stream is a payload that stays in S3 while its job runs.
type Stream interface {
	// Open returns a new reader of the payload, from its first byte.
	Open() *io.SectionReader
	// OutlastCancellation lets reads go on after the job is cancelled, until its handler returns.
	OutlastCancellation()
}

type streamKey struct{}

// WithStream returns the context for a handler whose message has s in place of a body.
func WithStream(ctx context.Context, s Stream) context.Context {
	return context.WithValue(ctx, streamKey{}, s)
}

// StreamOf returns what [WithStream] was given, or nil.
func StreamOf(ctx context.Context) Stream {
	s, _ := ctx.Value(streamKey{}).(Stream)
	return s
}
