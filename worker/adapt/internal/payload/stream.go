package payload

import (
	"context"
	"io"
)

// Stream returns a new reader of a payload, from its first byte.
type Stream func() *io.SectionReader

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
