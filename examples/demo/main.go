// Command demo runs real workers on an emulated AWS, and scales them in mid-job.
// One job checkpoints, and moves to another machine after a Spot notice. Others ride out an outage.
// The demo needs no AWS account and calls nothing beyond loopback.
//
// It exits with 1 if a promise broke, which -unprotected brings about on purpose.
package main

import (
	"context"
	"os"

	"github.com/urfave/cli/v3"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/flags"
)

func main() {
	var unprotected bool
	os.Exit(flags.Main(context.Background(), &cli.Command{
		Name: "demo", Usage: "scale in real workers on an emulated AWS",
		Flags:  []cli.Flag{flags.Switch("unprotected", &unprotected, "run without the guard, to see jobs being killed")},
		Action: func(context.Context, *cli.Command) error { return demo(unprotected) },
	}, os.Args[1:]))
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
