package jobkey_test

import (
	"fmt"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/jobkey"
)

func ExampleOf() {
	fmt.Println(jobkey.Of(attribute.Map{attribute.Key: attribute.String("report-7")}, "5fea7756"))
	fmt.Println(jobkey.Of(nil, "5fea7756"))
	// Output:
	// report-7
	// 5fea7756
}
