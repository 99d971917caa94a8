package jobhook_test

import (
	"context"
	"fmt"

	"github.com/holdfast/holdfast/internal/jobhook"
)

func ExampleFrom() {
	_, ok := jobhook.From(context.Background()) // as when a test calls a handler directly
	fmt.Println(ok)
	// Output: false
}
