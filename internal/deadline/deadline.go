// Package deadline carries a deadline that can move. A Spot notice shortens a drain
// that is under way, but a [context.Context] may never change its Deadline. So
// package lifecycle passes the current one as a value, and package worker reads it.
package deadline

import (
	"context"
	"time"
)

type key struct{}

// Func returns the deadline as it stands now, and false if there is none.
type Func func() (time.Time, bool)

// With returns a context for which [Of] consults current.
func With(ctx context.Context, current Func) context.Context {
	return context.WithValue(ctx, key{}, current)
}

// Of returns the earlier of ctx's own deadline and the one that it carries.
func Of(ctx context.Context) (time.Time, bool) {
	fixed, hasFixed := ctx.Deadline()
	if current, ok := ctx.Value(key{}).(Func); ok {
		if moving, hasMoving := current(); hasMoving && (!hasFixed || moving.Before(fixed)) {
			return moving, true
		}
	}
	return fixed, hasFixed
}
