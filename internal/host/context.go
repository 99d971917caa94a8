package host

import "context"

type deadKey struct{}

// WithDeath returns a context for a process on an emulated machine, which is killed when dead is closed.
func WithDeath(ctx context.Context, dead <-chan struct{}) context.Context {
	return context.WithValue(ctx, deadKey{}, dead)
}

// Dead reports whether ctx belongs to an emulated process that was killed. Its goroutines run on,
// so whatever machines share in memory must refuse them. In production it is always false.
func Dead(ctx context.Context) bool {
	dead, _ := ctx.Value(deadKey{}).(<-chan struct{})
	select {
	case <-dead:
		return true
	default:
		return false
	}
}
