// Package moment picks one of two times, which the built-in min and max cannot. The zero time stands for none.
package moment

import "time"

// Later returns the later of a and b.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Earlier returns the earlier of a and b, leaving out one that is zero.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Next returns the earliest of times that is after now, or the zero time.
func Next(now time.Time, times ...time.Time) (next time.Time) {
	for _, t := range times {
		if t.After(now) {
			next = Earlier(next, t)
		}
	}
	return next
}
