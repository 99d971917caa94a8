package emulator

import "slices"

// Zones counts a fleet's machines in each of its Availability Zones.
type Zones []int

// ZoneName names the zone with the given index, from 0.
func ZoneName(zone int) string { return Region + string(rune('a'+zone)) }

// Emptiest returns the zone in which the next machine starts.
func (z Zones) Emptiest() int { return slices.Index(z, slices.Min(z)) }

// IsFullest reports whether no zone has more machines than this one.
func (z Zones) IsFullest(zone int) bool { return z[zone] == slices.Max(z) }

// Unbalanced reports whether moving one machine would make the zones more even.
func (z Zones) Unbalanced() bool { return slices.Max(z)-slices.Min(z) > 1 }
