package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/flags/scaleflags"
	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/worker/scaling"
)

type checkOptions struct {
	config       scaling.Config
	check        scaling.CheckConfig
	strict, json bool
}

func (a app) check() *cli.Command {
	var o checkOptions
	return &cli.Command{
		Name: "check", Usage: "explain why the fleet will not scale, or will lose jobs",
		UsageText:   "holdfast-scale check " + required + " [flags]",
		Description: "It only reads. Give it the same sizing flags as policy or run.",
		Flags: append(slices.Concat(scaleflags.Sizing(&o.config), scaleflags.Bounds(&o.config)),
			startupFlag(&o.config),
			flags.Switch("direct", &o.check.Direct, "the direct scaler sizes this fleet, not a policy"),
			flags.Value("longest-job", &o.check.LongestJob, flags.Duration, "the `TIME` that a termination hook must outlast"),
			flags.Value("shutdown-grace", &o.check.ShutdownGrace, flags.Delay, "the workers' ShutdownGrace, a `TIME` (default: the task definition's, or 20s)"),
			flags.Value("retry-for", &o.check.RetryFor, retryTime, "the workers' RetryFor, a `TIME`, or off (default: the task definition's, or 1h)"),
			flags.Value("termination-hook", &o.check.TerminationHook, flags.Text, "the `NAME` of the termination hook that workers answer (default: holdfast)"),
			flags.Value("launch-hook", &o.check.LaunchHook, flags.Text, "the `NAME` of the launch hook that workers answer (default: holdfast-launch)"),
			flags.Switch("strict", &o.strict, "fail on warnings too"),
			flags.Switch("json", &o.json, "print the findings as JSON"),
		),
		Action: action(&o.config, func(ctx context.Context) error { return a.printFindings(ctx, o) }),
	}
}

// retryTime takes off and zero as the library's negative time, as holdfast-run does.
func retryTime(text string) (time.Duration, error) {
	if on, err := flags.Bool(text); err == nil && !on {
		return -1, nil
	}
	d, err := setting.Duration(text)
	return cmp.Or(d, -1), err
}

func (a app) printFindings(ctx context.Context, o checkOptions) error {
	awsCfg, err := a.loadAWS(ctx)
	if err != nil {
		return err
	}
	report, err := scaling.Check(ctx, awsCfg, o.config, o.check)
	if err != nil {
		return err
	}
	if o.json {
		err = json.NewEncoder(a.stdout).Encode(report)
	} else {
		_, err = fmt.Fprint(a.stdout, describe(report))
	}
	switch {
	case err != nil:
		return err
	case report.Has(scaling.LevelError), o.strict && report.Has(scaling.LevelWarning):
		return flags.Exit(exitFindings, "the check did not pass")
	case !report.Passed():
		return flags.Exit(exitUnchecked, "the check did not pass, since part of it could not run")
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
