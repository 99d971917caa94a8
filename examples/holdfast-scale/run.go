package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"

	"github.com/holdfast/holdfast/internal/scaleflags"
	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/worker/scaling"
)

const runSynopsis = `-wait TIME -job TIME [flags]

Sets the fleet's desired count from its queues until it is interrupted. Run it
outside the fleet, and without a scaling policy.`

func (a app) run(ctx context.Context, args []string) error {
	f := scaleflags.New("run")
	f.AddBounds()
	f.AddPace()
	once := f.Bool("once", false, "take one step and print it; a scale-in takes up to 90s to confirm")
	asJSON := f.Bool("json", false, "write the log and the step as JSON")
	if err := a.parse(f, args, runSynopsis); err != nil {
		return err
	}
	f.Config.Logger = slog.New(slog.NewTextHandler(a.stderr, nil))
	if *asJSON {
		f.Config.Logger = slog.New(slog.NewJSONHandler(a.stderr, &slog.HandlerOptions{ReplaceAttr: setting.DurationsAsText}))
	}
	awsCfg, err := a.loadAWS(ctx)
	if err != nil {
		return err
	}
	scaler, err := scaling.NewScaler(awsCfg, f.Config)
	if err != nil {
		return err
	}
	if !*once {
		return scaler.Run(ctx)
	}
	d, err := scaler.Step(ctx)
	if err != nil {
		return err
	}
	if *asJSON {
		return json.NewEncoder(a.stdout).Encode(d)
	}
	_, err = fmt.Fprintf(a.stdout, "%d visible, %d in flight: desired count %d, was %d\n", d.Visible, d.InFlight, d.Desired, d.Previous)
	return err
}
