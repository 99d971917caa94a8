package deadline_test

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/deadline"
)

func ExampleOf() {
	start := time.Now()
	current := start.Add(2 * time.Hour)
	drain := deadline.With(context.Background(), func() (time.Time, bool) { return current, true })
	derived, cancel := context.WithDeadline(drain, start.Add(time.Hour))
	defer cancel()

	before, _ := deadline.Of(derived)
	current = start.Add(105 * time.Second) // a Spot notice
	after, _ := deadline.Of(derived)
	fmt.Println(before.Sub(start), after.Sub(start))
	// Output: 1h0m0s 1m45s
}
