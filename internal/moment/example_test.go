package moment_test

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/moment"
)

func Example() {
	var none time.Time
	at := func(hour int) time.Time { return time.Date(2030, 1, 1, hour, 0, 0, 0, time.UTC) }

	fmt.Println(moment.Later(at(9), at(11)).Hour(), moment.Later(at(9), none).Hour())
	fmt.Println(moment.Earlier(at(11), at(9)).Hour(), moment.Earlier(at(9), none).Hour(), moment.Earlier(none, at(9)).Hour())
	fmt.Println(moment.Next(at(10), at(12), at(10), at(11), none).Hour(), moment.Next(at(10), at(9)).IsZero())
	// Output:
	// 11 9
	// 9 9 9
	// 11 true
}
