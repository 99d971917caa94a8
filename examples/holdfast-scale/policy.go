package main

import (
	"context"
	"fmt"

	"github.com/holdfast/holdfast/worker/scaling"
)

func (a app) policy(ctx context.Context, args []string) error {
	f := newFlags("policy", `-wait TIME -job TIME [flags]

Prints the target-tracking configuration that the AWS CLI's put-scaling-policy
takes. It calls nothing without -apply.`)
	f.sizing()
	f.startup()
	apply := f.Bool("apply", false, "also put the policy, as holdfast-QUEUE")
	f.Bool("json", true, "accepted as on the other subcommands: the output is always JSON")
	if err := f.parse(args, a.stdout); err != nil {
		return err
	}
	policy, err := scaling.NewPolicy(f.cfg)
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
