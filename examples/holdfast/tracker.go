package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/urfave/cli/v3"

	"github.com/holdfast/holdfast/internal/awscall"
	"github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/queueref"
	"github.com/holdfast/holdfast/internal/trackstore"
	"github.com/holdfast/holdfast/worker/track"
)

// trackOptions name the workers' tracker.
type trackOptions struct{ store, name string }

// flags returns the command's only flags that have variables, which keep a password out of the shell's history.
func (o *trackOptions) flags(environ []string) []cli.Flag {
	both := &cli.Command{Flags: []cli.Flag{
		flags.Value("track", &o.store, flags.Text, "the tracker's `STORE`, as in holdfast-run: dynamodb:TABLE or postgres://..."),
		flags.Value("track-name", &o.name, flags.Text, "the tracker's `NAME` (default: the queue's)"),
	}}
	flags.UseVariables(both, environ)
	return both.Flags
}

// tracker is a [track.Tracker] with its store open.
type tracker struct {
	*track.Tracker
	store *trackstore.Store
}

// open returns nil without -track. It calls nothing.
func (o trackOptions) open(awsCfg aws.Config, queue queueref.Ref) (*tracker, error) {
	if o.store == "" {
		return nil, nil
	}
	awsCfg.Region = cmp.Or(queue.Region, awsCfg.Region)
	store, err := trackstore.Open(o.store, awsCfg)
	if err != nil {
		return nil, usageError("-track: %w", err)
	}
	t := &tracker{store: store}
	if t.Tracker, err = track.New(store, track.Config{Name: cmp.Or(o.name, queue.Name)}); err != nil {
		t.close()
		return nil, usageError("-track-name: %w", err)
	}
	return t, nil
}

func (t *tracker) close() {
	if t != nil {
		_ = t.store.Close() // nothing is left to write
	}
}

func (t *tracker) job(ctx context.Context, key string) (track.Job, error) {
	ctx, cancel := context.WithTimeout(ctx, awscall.Timeout)
	defer cancel()
	job, err := t.Job(ctx, key)
	if err != nil {
		err = fmt.Errorf("reading job %.300q from %v: %w", key, t.store, err)
	}
	return job, err
}
