package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"

	"github.com/urfave/cli/v3"

	"github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/flags/scaleflags"
	"github.com/holdfast/holdfast/worker/scaling"
)

type runOptions struct {
	config     scaling.Config
	once, json bool
}

func (a app) run() *cli.Command {
	var o runOptions
	return &cli.Command{
		Name: "run", Usage: "set the desired count from the queue, in place of a policy",
		UsageText:   "holdfast-scale run " + required + " -wait TIME -job TIME [flags]",
		Description: "Goes on until it is interrupted. Run it outside the fleet, and without a scaling policy.",
		Flags: append(scaleflags.Scaler(&o.config),
			flags.Switch("once", &o.once, "take one step and print it; a scale-in takes up to 90s to confirm, or 5m while messages are delayed"),
			flags.Switch("json", &o.json, "write the log and the step as JSON"),
		),
		Action: action(&o.config, func(ctx context.Context) error { return a.scale(ctx, o) }),
	}
}

func (a app) scale(ctx context.Context, o runOptions) error {
	o.config.Logger = slog.New(slog.NewTextHandler(a.stderr, nil))
	if o.json {
		o.config.Logger = slog.New(slog.NewJSONHandler(a.stderr, &slog.HandlerOptions{ReplaceAttr: flags.DurationsAsText}))
	}
	awsCfg, err := a.loadAWS(ctx)
	if err != nil {
		return err
	}
	scaler, err := scaling.NewScaler(awsCfg, o.config)
	if err != nil {
		return err
	}
	if !o.once {
		return scaler.Run(ctx)
	}
	d, err := scaler.Step(ctx)
	if err != nil {
		return err
	}
	if o.json {
		return json.NewEncoder(a.stdout).Encode(d)
	}
	_, err = fmt.Fprintf(a.stdout, "%d visible, %d in flight: desired count %d, was %d\n", d.Visible, d.InFlight, d.Desired, d.Previous)
	return err
}
