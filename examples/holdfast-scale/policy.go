package main

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/urfave/cli/v3"

	"github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/flags/scaleflags"
	"github.com/holdfast/holdfast/worker/scaling"
)

type policyOptions struct {
	config scaling.Config
	apply  bool
}

func (a app) policy() *cli.Command {
	var o policyOptions
	return &cli.Command{
		Name: "policy", Usage: "print a target-tracking policy as JSON, or put it with -apply",
		UsageText:   "holdfast-scale policy " + required + " -wait TIME -job TIME [flags]",
		Description: "Prints the configuration that the AWS CLI's put-scaling-policy takes. It calls nothing without -apply.",
		Flags: append(scaleflags.Sizing(&o.config),
			startupFlag(&o.config),
			flags.Switch("apply", &o.apply, "also put the policy, as holdfast-QUEUE after the first queue"),
			flags.Switch("json", new(bool), "accepted as on the other subcommands: the output is always JSON"),
		),
		Action: action(&o.config, func(ctx context.Context) error { return a.printPolicy(ctx, o) }),
	}
}

func startupFlag(c *scaling.Config) cli.Flag {
	return flags.Value("startup", &c.Startup, flags.Delay, "the `TIME` that a new worker needs before it takes a job (default: 1m)")
}

func (a app) printPolicy(ctx context.Context, o policyOptions) error {
	o.config.Logger = slog.New(slog.NewTextHandler(a.stderr, nil))
	policy, err := scaling.NewPolicy(o.config)
	if err != nil {
		return err
	}
	text, err := policy.JSON()
	if err != nil {
		return err
	}
	if o.apply {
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
