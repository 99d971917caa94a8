package backoff_test

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

func ExampleDelay() {
	first := backoff.Delay(1, 10*time.Second)
	late := backoff.Delay(1000, 10*time.Second)

	fmt.Println(500*time.Millisecond <= first && first <= time.Second)
	fmt.Println(5*time.Second <= late && late <= 10*time.Second)
	// Output:
	// true
	// true
}
