// Command demo runs real workers on an emulated AWS, and scales them in mid-job.
// One job checkpoints, and moves to another machine.
// The demo needs no AWS account and calls nothing beyond loopback.
//
// It exits with 1 if a promise broke, which -unprotected brings about on purpose.
package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/holdfast/holdfast/internal/emulator"
)

func main() {
	unprotected := flag.Bool("unprotected", false, "run without the guard, to see jobs being killed")
	flag.Parse()
	if err := demo(*unprotected); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func demo(unprotected bool) error {
	cloud := emulator.New()
	defer cloud.Close()
	s := newScenario(cloud, unprotected)
	if err := cloud.Listen(); err != nil {
		return err
	}
	info, err := os.Stdout.Stat()
	if err != nil {
		return err
	}
	return s.play(newScreen(os.Stdout, info.Mode()&os.ModeCharDevice != 0))
}
