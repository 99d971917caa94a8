package unit_test

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/unit"
)

func ExampleCheck() {
	for _, d := range []time.Duration{0, time.Nanosecond, time.Millisecond, 30, -time.Second} {
		fmt.Println(unit.Check("Config.Linger", d))
	}
	// Output:
	// <nil>
	// <nil>
	// <nil>
	// Config.Linger is 30ns: give it a unit, as in 30 * time.Second
	// Config.Linger is -1s: it must be positive, or zero for the default
}
