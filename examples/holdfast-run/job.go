package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/adapt/s3payload"
)

// handler returns what runs a job. Closing kill kills its programs.
func (s settings) handler(awsCfg aws.Config, kill <-chan struct{}) (h worker.Handler, err error) {
	if s.post != "" {
		s.http.Queue = s.worker.Queue
		h, err = adapt.Post(s.post, s.http)
	} else {
		s.command.Kill = kill
		h, err = adapt.Command(s.program, s.command)
	}
	if err != nil {
		return nil, err
	}
	return s.unwrap(awsCfg, h)
}

// unwrap returns a handler that gives h the job itself: fetched from S3, and out of its envelope.
func (s settings) unwrap(awsCfg aws.Config, h worker.Handler) (worker.Handler, error) {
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
		return s3payload.Handler(s3.NewFromConfig(awsCfg), h, s.payload)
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
func (s settings) warmer(kill <-chan struct{}) (func(context.Context, string) error, error) {
	if s.warmup == "" {
		return nil, nil
	}
	command := func(target string) (worker.Handler, error) {
		return adapt.Command([]string{s.warmup, target}, adapt.CommandConfig{Kill: kill})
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
