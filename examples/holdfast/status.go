package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/urfave/cli/v3"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/queueinfo"
	"github.com/holdfast/holdfast/internal/queueref"
	"github.com/holdfast/holdfast/internal/setting"
)

// watchEvery takes little from the account's limits on calls, which the workers share.
const watchEvery = 5 * time.Second

type statusOptions struct {
	queues      []string
	ecs, asg    fleet.Ref
	watch, json bool
}

func (a app) statusCommand() *cli.Command {
	var o statusOptions
	return &cli.Command{
		Name: "status", Usage: "show the queues, the fleet, and what a deployment or a scale-in waits for", ArgsUsage: "[QUEUE...]",
		UsageText:   "holdfast status -queue QUEUE... [-ecs CLUSTER/SERVICE | -asg NAME] [flags]",
		Description: "It only reads, and receives no message.",
		Flags: []cli.Flag{
			flags.List("queue", &o.queues, flags.Words, "a `QUEUE`'s URL, name or ARN. Repeat it for more"),
			flags.Value("ecs", &o.ecs, fleet.ParseService, "the ECS service, as `CLUSTER/SERVICE` or its ARN"),
			flags.Value("asg", &o.asg, fleet.ParseGroup, "the Auto Scaling group's `NAME` or ARN"),
			flags.Switch("watch", &o.watch, "show it again every 5s, until Ctrl-C"),
			jsonFlag(&o.json),
		},
		Action: func(ctx context.Context, cmd *cli.Command) error {
			o.queues = append(o.queues, cmd.Args().Slice()...)
			return a.status(ctx, o)
		},
	}
}

// queueRefs reads each queue once. It takes a list as holdfast-run does, and ignores the options in it.
func (o statusOptions) queueRefs() (refs []queueref.Ref, _ error) {
	items, err := setting.Queues(strings.Join(o.queues, " "))
	if err != nil {
		return nil, usageError("-queue: %w", err)
	}
	for _, item := range items {
		ref, err := queueref.Parse(item.Text)
		if err != nil {
			return nil, usageError("-queue: %w", err)
		}
		if !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	if len(refs) == 0 {
		return nil, errNoQueue
	}
	return refs, nil
}

func (a app) status(ctx context.Context, o statusOptions) error {
	refs, err := o.queueRefs()
	if err != nil {
		return err
	}
	if o.ecs.Service != "" && o.asg.Group != "" {
		return usageError("-ecs and -asg are both set: give one")
	}
	awsCfg, err := a.loadAWS(ctx)
	if err != nil {
		return err
	}
	// As for holdfast-scale, one ARN or URL sets the Region for whatever has only a name.
	r := statusReader{fleetRef: cmp.Or(o.ecs, o.asg)}
	awsCfg.Region = cmp.Or(r.fleetRef.Region, refs[0].Region, awsCfg.Region)
	client := sqs.NewFromConfig(awsCfg)
	for _, ref := range refs {
		r.queues = append(r.queues, queueinfo.New(client, ref))
	}
	if r.fleetRef != (fleet.Ref{}) {
		r.fleet = fleet.New(awsCfg, r.fleetRef)
	}

	for first := true; first || backoff.Sleep(ctx, watchEvery); first = false {
		report, readErr := r.read(ctx)
		if o.watch && ctx.Err() != nil {
			break
		}
		if err := a.printStatus(report, o); err != nil {
			return err
		}
		if !o.watch || first && readErr != nil { // a watch that has worked rides out a failure
			return readErr
		}
		a.report(readErr)
	}
	return nil
}

func (a app) printStatus(report statusReport, o statusOptions) (err error) {
	if len(report.Queues) == 0 && report.Fleet == nil {
		return nil
	}
	if o.json {
		return a.printJSON(report)
	}
	var screen strings.Builder
	if o.watch {
		if a.stdoutIsTerminal {
			_, err = io.WriteString(a.stdout, eraseScreen)
		}
		fmt.Fprintf(&screen, "\n%s\n", timestamp(report.Time))
	}
	report.write(&screen)
	for line := range strings.Lines(screen.String()) {
		err = cmp.Or(err, a.printf("%s", strings.TrimRight(line, " \n")))
	}
	return err
}
