package faulttest_test

import (
	"math/rand/v2"
	"sync"
	"time"
)

// dice is a seeded source of choices that is safe for concurrent use.
type dice struct {
	mu  sync.Mutex
	rng *rand.Rand
}

func newDice(seed, stream uint64) *dice { return &dice{rng: rand.New(rand.NewPCG(seed, stream))} }

func (d *dice) float() float64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rng.Float64()
}

func (d *dice) chance(p float64) bool { return d.float() < p }
func (d *dice) below(n int) int       { return int(d.float() * float64(n)) }

func (d *dice) upTo(most time.Duration) time.Duration {
	return time.Duration(d.float() * float64(most))
}

// rate is zero half the time, so that each fault is also seen without the others.
func (d *dice) rate(most float64) float64 { return max(0, 2*d.float()-1) * most }

func pick[T any](d *dice, choices ...T) T { return choices[d.below(len(choices))] }
