package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/holdfast/holdfast/internal/scaleflags"
	"github.com/holdfast/holdfast/worker/scaling"
)

const checkSynopsis = `[flags]

Explains why the fleet will not scale, or will lose jobs. It only reads.
Give it the same sizing flags as policy or run.`

func (a app) check(ctx context.Context, args []string) error {
	f := scaleflags.New("check")
	f.AddStartup()
	f.AddBounds()
	var opts scaling.CheckConfig
	f.BoolVar(&opts.Direct, "direct", false, "the direct scaler sizes this fleet, not a policy")
	f.Time(&opts.LongestJob, "longest-job", "the `time` that a termination hook must outlast")
	f.Delay(&opts.ShutdownGrace, "shutdown-grace", "the workers' ShutdownGrace, a `time` (default: the task definition's, or 20s)")
	f.Text(&opts.TerminationHook, "termination-hook", "the `name` of the termination hook that workers answer (default holdfast)")
	f.Text(&opts.LaunchHook, "launch-hook", "the `name` of the launch hook that workers answer (default holdfast-launch)")
	strict := f.Bool("strict", false, "fail on warnings too")
	asJSON := f.Bool("json", false, "print the findings as JSON")
	if err := a.parse(f, args, checkSynopsis); err != nil {
		return err
	}
	awsCfg, err := a.loadAWS(ctx)
	if err != nil {
		return err
	}
	report, err := scaling.Check(ctx, awsCfg, f.Config, opts)
	if err != nil {
		return err
	}
	if *asJSON {
		err = json.NewEncoder(a.stdout).Encode(report)
	} else {
		_, err = fmt.Fprint(a.stdout, describe(report))
	}
	switch {
	case err != nil:
		return err
	case report.Has(scaling.LevelError), *strict && report.Has(scaling.LevelWarning):
		return exitError{exitFindings, "the check did not pass"}
	case !report.Passed():
		return exitError{exitUnchecked, "the check did not pass, since part of it could not run"}
	}
	return nil
}

func describe(report scaling.Report) (text string) {
	if len(report.Findings) == 0 {
		return "No findings.\n"
	}
	for _, f := range report.Findings {
		text += fmt.Sprintf("%s [%s] %s\n    %s\n", f.Level, f.Kind, f.Problem, f.Cure)
	}
	return text
}
