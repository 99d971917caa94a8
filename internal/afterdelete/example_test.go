package afterdelete_test

import (
	"context"
	"fmt"

	"github.com/holdfast/holdfast/internal/afterdelete"
)

func ExampleRegister() {
	cleanUp := func(context.Context) error { return nil }
	fmt.Println("outside a handler:", afterdelete.Register(context.Background(), cleanUp))
	// Output: outside a handler: false
}
