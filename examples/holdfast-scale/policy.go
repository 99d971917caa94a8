package main

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/holdfast/holdfast/internal/scaleflags"
	"github.com/holdfast/holdfast/worker/scaling"
)

const policySynopsis = `-wait TIME -job TIME [flags]

Prints the target-tracking configuration that the AWS CLI's put-scaling-policy
takes. It calls nothing without -apply.`

func (a app) policy(ctx context.Context, args []string) error {
	f := scaleflags.New("policy")
	f.AddStartup()
	apply := f.Bool("apply", false, "also put the policy, as holdfast-QUEUE after the first queue")
	f.Bool("json", true, "accepted as on the other subcommands: the output is always JSON")
	if err := a.parse(f, args, policySynopsis); err != nil {
		return err
	}
	f.Config.Logger = slog.New(slog.NewTextHandler(a.stderr, nil))
	policy, err := scaling.NewPolicy(f.Config)
	if err != nil {
		return err
	}
	text, err := policy.JSON()
	if err != nil {
		return err
	}
	if *apply {
		awsCfg, err := a.loadAWS(ctx)
		if err != nil {
			return err
		}
		if err := policy.Apply(ctx, awsCfg); err != nil {
			return err
		}
		fmt.Fprintln(a.stderr, `The policy is in place. It needs Container Insights or group metrics: "holdfast-scale check" tells if they are on.`)
	}
	_, err = a.stdout.Write(text)
	return err
}
