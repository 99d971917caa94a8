package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/holdfast/holdfast/internal/awscall"
	"github.com/holdfast/holdfast/internal/queueref"
	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/worker/track"
)

func (a app) showCommand() *cli.Command {
	var asJSON bool
	cmd := a.jobCommand("show", "show a job's state, progress and last error", func(_ context.Context, _ *tracker, key string, job track.Job) error {
		if asJSON {
			return a.printJSON(jobReport{key, job.State, job.Note, job.LastError, job.Machine, job.MessageID, job.Runs, job.Started.UTC(), job.Updated.UTC()})
		}
		return a.printJob(key, job)
	})
	cmd.Flags = append(cmd.Flags, jsonFlag(&asJSON))
	return cmd
}

func (a app) cancelCommand() *cli.Command {
	return a.jobCommand("cancel", "stop a job, and keep it from running again", a.cancel)
}

// jobCommand returns a subcommand that looks up the job that its argument names, and then calls act.
func (a app) jobCommand(name, usage string, act func(ctx context.Context, t *tracker, key string, job track.Job) error) *cli.Command {
	var queue queueref.Ref
	var options trackOptions
	return &cli.Command{
		Name: name, Usage: usage, ArgsUsage: "KEY", UsageText: "holdfast job " + name + " -queue QUEUE -track STORE KEY [flags]",
		Description: "KEY is what send printed, or the message's id if it was sent without a key.",
		Flags:       append([]cli.Flag{queueFlag(&queue)}, options.flags(a.environ)...),
		Action: func(ctx context.Context, cmd *cli.Command) error {
			key := setting.Clean(cmd.Args().First())
			switch {
			case queue.Name == "" && options.name == "":
				return errNoQueue
			case options.store == "":
				return usageError("-track is required: give the workers' store, or set HOLDFAST_TRACK")
			case key == "" || cmd.NArg() > 1:
				return usageError("give one job's key: one with a space needs quotes")
			}
			awsCfg, err := a.loadAWS(ctx)
			if err != nil {
				return err
			}
			t, err := options.open(awsCfg, queue)
			if err != nil {
				return err
			}
			defer t.close()
			job, err := t.job(ctx, key)
			if err != nil {
				return err
			}
			return act(ctx, t, key, job)
		},
	}
}

// jobReport is a job as -json prints it.
type jobReport struct {
	Key       string      `json:"key"`
	State     track.State `json:"state"`
	Note      string      `json:"note"`
	LastError string      `json:"last_error"`
	Machine   string      `json:"machine"`
	MessageID string      `json:"message_id"`
	Runs      int         `json:"runs"`
	Started   time.Time   `json:"started,omitzero"`
	Updated   time.Time   `json:"updated,omitzero"`
}

func (c *console) printJob(key string, job track.Job) (err error) {
	field := func(name, value string) {
		if value != "" {
			err = cmp.Or(err, c.printf("%-11s %s", name+":", value))
		}
	}
	field("key", key)
	field("state", string(job.State))
	if job.State == track.Unknown {
		c.notef("no worker has seen this key yet, or its record has expired; or the tracker has another -track-name")
		return err
	}
	field("note", job.Note)
	field("last error", job.LastError)
	field("runs", strconv.Itoa(job.Runs))
	field("machine", job.Machine)
	field("message id", job.MessageID)
	if !job.Started.IsZero() {
		field("started", timeAndAge(job.Started))
	}
	field("updated", timeAndAge(job.Updated))
	return err
}

func (a app) cancel(ctx context.Context, t *tracker, key string, before track.Job) error {
	ctx, cancel := context.WithTimeout(ctx, awscall.Timeout)
	defer cancel()
	switch err := t.Cancel(ctx, key); {
	case errors.Is(err, track.ErrDone):
		return fmt.Errorf("job %q is already done, so it is too late to cancel it", key)
	case err != nil:
		return fmt.Errorf("cancelling job %q in %v: %w", key, t.store, err)
	case before.State == track.Running:
		return a.printf("Job %q is cancelled. It is running on %s, which tells it to stop within about 10 s.", key, before.Machine)
	case before.State == track.Unknown:
		return a.printf("Job %q is cancelled. No worker has seen it yet: if you expected one to have, check the key.", key)
	}
	return a.printf("Job %q is cancelled.", key)
}
