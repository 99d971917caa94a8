// Package unit catches a duration that was written as a bare number, which Go reads as nanoseconds.
package unit

import (
	"fmt"
	"time"
)

// Check refuses a negative setting, and one under a millisecond. It lets one
// nanosecond pass, which is how to ask for no time where zero means the default.
func Check(setting string, d time.Duration) error {
	switch {
	case d < 0:
		return fmt.Errorf("%s is %v: it must be positive, or zero for the default", setting, d)
	case d > time.Nanosecond && d < time.Millisecond:
		return fmt.Errorf("%s is %v: give it a unit, as in %d * time.Second", setting, d, d)
	}
	return nil
}
