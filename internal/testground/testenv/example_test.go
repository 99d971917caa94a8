package testenv_test

import (
	"fmt"
	"os"

	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func ExampleSeal() {
	_ = os.Setenv("AWS_PROFILE", "production")
	testenv.Seal()

	fmt.Printf("%q %s\n", os.Getenv("AWS_PROFILE"), os.Getenv("AWS_ENDPOINT_URL"))
	// Output: "" http://127.0.0.1:1
}
