// Package afterdelete lets an adapter clean up once its job is over for good: the
// handler returned nil, and SQS confirmed the message's delete.
package afterdelete

import "context"

// Func cleans up. The worker bounds ctx, and logs an error.
type Func func(ctx context.Context) error

// Registry is the worker's side.
type Registry interface{ AfterDelete(f Func) }

// Key is the context key under which a handler's context has its [Registry].
type Key struct{}

// Register has f called after the delete, and reports whether ctx is the context of a
// [worker.Handler]. f is not called after a failure, a discard, a copy or a dead-lettering.
func Register(ctx context.Context, f Func) bool {
	registry, ok := ctx.Value(Key{}).(Registry)
	if ok {
		registry.AfterDelete(f)
	}
	return ok
}
