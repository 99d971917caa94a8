//go:build unix

package process_test

import (
	"fmt"
	"io"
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

func ExampleTail() {
	tail, err := process.NewTail(io.Discard)
	if err != nil {
		fmt.Println(err)
		return
	}
	cmd := exec.Command("sh", "-c", "echo no such scene >&2; exit 1")
	cmd.Stderr = tail.File
	fmt.Print(cmd.Run(), process.TailLabel, tail.Close())
	// Output: exit status 1; its standard error ended with: no such scene
}
