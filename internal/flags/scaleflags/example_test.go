package scaleflags_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/urfave/cli/v3"

	"github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/flags/scaleflags"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker/scaling"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func ExampleSizing() {
	var config scaling.Config
	cmd := &cli.Command{Flags: scaleflags.Sizing(&config), Action: func(context.Context, *cli.Command) error {
		fmt.Println(config.Queues, config.Job, config.Wait)
		_, err := scaling.NewPolicy(config)
		return scaleflags.Explain(err, flags.Variable)
	}}
	fmt.Println(flags.Run(context.Background(), cmd, strings.Fields("-queue mail,job=4s,wait=30s -queue video -job 10min -wait 1d")))
	// Output:
	// [{mail 30s 4s 0} {video 0s 0s 0}] 10m0s 24h0m0s
	// HOLDFAST_ECS or HOLDFAST_ASG is required: name the ECS service or the Auto Scaling group
}
