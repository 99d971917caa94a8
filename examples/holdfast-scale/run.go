package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"

	"github.com/holdfast/holdfast/worker/scaling"
)

func (a app) run(ctx context.Context, args []string) error {
	f := newFlags("run", `-wait TIME -job TIME [flags]

Sets the fleet's desired count from the queue until it is interrupted. Run it
outside the fleet, and without a scaling policy.`)
	f.sizing()
	f.bounds()
	f.duration(&f.cfg.Interval, "interval", "the `time` between readings (default 10s)")
	f.duration(&f.cfg.ScaleInDelay, "scale-in-delay", "the `time` for which every reading must call for fewer workers (default 30s)")
	once := f.Bool("once", false, "take one step and print it; a scale-in takes about a minute to confirm")
	asJSON := f.Bool("json", false, "write the log and the step as JSON")
	if err := f.parse(args, a.stdout); err != nil {
		return err
	}
	f.cfg.Logger = slog.New(slog.NewTextHandler(a.stderr, nil))
	if *asJSON {
		f.cfg.Logger = slog.New(slog.NewJSONHandler(a.stderr, nil))
	}
	awsCfg, err := a.loadAWS(ctx)
	if err != nil {
		return err
	}
	scaler, err := scaling.NewScaler(awsCfg, f.cfg)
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
