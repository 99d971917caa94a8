package scaleflags_test

import (
	"fmt"
	"testing"

	"github.com/holdfast/holdfast/internal/scaleflags"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func ExampleNew() {
	flags := scaleflags.New("run")
	if err := flags.Parse([]string{"-queue", "mail,job=4s,wait=30s", "-queue", "video", "-job", "10min", "-wait", "1d"}); err != nil {
		panic(err)
	}
	fmt.Println(flags.Config.Queues, flags.Config.Job, flags.Config.Wait)
	// Output: [{mail 30s 4s 0} {video 0s 0s 0}] 10m0s 24h0m0s
}
