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
	if h, err = s.unwrap(q, s.jobs.withURL(h)); err != nil {
		return nil, err
	}
	// The tracker comes after SNS, whose envelope holds the key, and before the rest, which need not keep the body whole.
	if h, err = s.tracked(q, h); err != nil {
		return nil, err
	}
	if s.envelope != "none" || len(s.payload.Buckets) > 0 {
		h = adapt.SNS(h)
	}
	if s.logLevel <= slog.LevelDebug {
		h = logJobs(q.ref.Name, h)
	}
	if s.ready != nil {
		h = s.ready.holdJobs(h)
	}
	if s.post != "" {
		h = s.suspects.takeTurns(h)
	}
	return h, nil
}

// runner returns a handler that makes the POST or runs the program.
func (s *service) runner(q queue) (worker.Handler, error) {
	if s.post != "" {
		return s.poster(q)
	}
	cfg := s.command
	cfg.Kill, cfg.Env = s.kill, []string{"HOLDFAST_QUEUE_NAME=" + q.ref.Name}
	cfg.JobEnv = func(ctx context.Context) []string {
		job := jobOf(ctx)
		return []string{"HOLDFAST_JOB_URL=" + job.url, "HOLDFAST_JOB_KEY=" + job.key}
	}
	return adapt.Command(s.program, cfg)
}

func (s *service) poster(q queue) (worker.Handler, error) {
	cfg, transport := s.http, jobTransport{adapt.NewTransport(), context.Background()}
	if s.app != nil {
		transport.requests = s.app.requests
	}
	cfg.Queue, cfg.Transport = q.text, transport
	h, err := adapt.Post(s.post, cfg)
	if err != nil {
		return nil, fmt.Errorf("-post: %w", err)
	}
	if h = s.suspects.markCrashes(h); s.app != nil {
		h = s.app.watchJobs(h)
	}
	return h, nil
}

// unwrap returns a handler that gives h the job itself: fetched from S3, and out of S3's or EventBridge's envelope.
func (s *service) unwrap(q queue, h worker.Handler) (worker.Handler, error) {
	switch s.envelope {
	case "s3":
		h = eachObject(h)
	case "eventbridge":
		h = adapt.EventBridge(h)
	default:
		s.payload.Stream = true // since only the job reads the body
	}
	if len(s.payload.Buckets) == 0 {
		return h, nil
	}
	client := s3.NewFromConfig(s.aws, func(o *s3.Options) {
		o.Region = cmp.Or(o.Region, q.ref.Region)
		o.UsePathStyle = o.BaseEndpoint != nil // a stand-in for S3 has no host name for each bucket
	})
	return s3payload.Handler(client, h, s.payload)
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
