package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/adapt/s3payload"
)

// handler returns what runs the jobs of q. Each layer wraps the one before, so a message meets them from the last to the first.
func (s *service) handler(q queue) (worker.Handler, error) {
	h, err := s.runner(q)
	if err != nil {
		return nil, err
	}
	if h, err = s.unwrap(q, s.jobs.track(h)); err != nil {
		return nil, err
	}
	if s.app != nil {
		h = s.app.watchJobs(h)
	}
	if s.logLevel <= slog.LevelDebug {
		h = logJobs(q.ref.Name, h)
	}
	if s.ready != nil {
		h = s.ready.holdJobs(h)
	}
	return h, nil
}

// runner returns a handler that makes the POST or runs the program.
func (s *service) runner(q queue) (worker.Handler, error) {
	if s.post != "" {
		cfg := s.http
		cfg.Queue, cfg.Transport = q.text, jobTransport{newTransport()}
		return adapt.Post(s.post, cfg)
	}
	cfg := s.command
	cfg.Kill, cfg.Env = s.kill, []string{"HOLDFAST_QUEUE_NAME=" + q.ref.Name}
	cfg.JobEnv = func(ctx context.Context) []string { return []string{"HOLDFAST_JOB_URL=" + jobOf(ctx).url} }
	return adapt.Command(s.program, cfg)
}

// unwrap returns a handler that gives h the job itself: fetched from S3, and out of its envelope.
func (s *service) unwrap(q queue, h worker.Handler) (worker.Handler, error) {
	switch s.envelope {
	case "s3":
		h = eachObject(h)
	case "eventbridge":
		h = adapt.EventBridge(h)
	default:
		s.payload.Stream = true // since only the job reads the body
	}
	switch {
	case len(s.payload.Buckets) > 0: // which opens what SNS sent, too
		client := s3.NewFromConfig(s.aws, func(o *s3.Options) {
			o.Region = cmp.Or(o.Region, q.ref.Region)
			o.UsePathStyle = o.BaseEndpoint != nil // a stand-in for S3 has no host name for each bucket
		})
		return s3payload.Handler(client, h, s.payload)
	case s.envelope == "sns":
		return adapt.SNS(h), nil
	}
	return h, nil
}

// eachObject calls h for each record of an S3 event notification, with the record's JSON as the body.
func eachObject(h worker.Handler) worker.Handler {
	return adapt.S3(func(ctx context.Context, e adapt.S3Event) error {
		body, err := json.Marshal(e)
		if err != nil {
			return err
		}
		m := *adapt.Message(ctx)
		m.Body = string(body)
		return h(ctx, &m)
	})
}

// warmer returns a lifecycle.Config.Warmup that runs the program of -warmup, or nil if there is none.
func (s *service) warmer() (func(context.Context, string) error, error) {
	if s.warmup == "" {
		return nil, nil
	}
	command := func(target string) (worker.Handler, error) {
		return adapt.Command([]string{s.warmup, target}, adapt.CommandConfig{Kill: s.kill})
	}
	if _, err := command(""); err != nil {
		return nil, fmt.Errorf("-warmup: %w", err)
	}
	return func(ctx context.Context, target string) error {
		run, err := command(target)
		if err != nil {
			return err
		}
		return run(ctx, &worker.Message{})
	}, nil
}
