//go:build unix

package process_test

import (
	"fmt"
	"os/exec"
	"time"

	"github.com/holdfast/holdfast/internal/process"
)

func Example() {
	group, err := process.Start(exec.Command("sleep", "60"))
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(group.Running())
	fmt.Println(group.End(time.Minute, nil))
	// Output:
	// true
	// signal: terminated <nil>
}
