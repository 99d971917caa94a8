package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go"
	"github.com/urfave/cli/v3"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/queueref"
	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/worker/producer"
)

type sendOptions struct {
	queue string
	job   producer.Job // all but its Body and NotBefore
	after time.Duration
}

func (a app) sendCommand() *cli.Command {
	o := sendOptions{job: producer.Job{Attributes: attribute.Map{}}}
	return &cli.Command{
		Name: "send", Usage: "send a job, or one for each line of standard input", ArgsUsage: "[BODY]",
		UsageText:   "holdfast send -queue QUEUE [flags] [BODY]",
		Description: "It prints the key of each job that it sent. With no BODY, each line of standard input that is not blank is a job.",
		Flags: []cli.Flag{
			flags.Value("queue", &o.queue, flags.Text, "the `QUEUE`'s URL, name or ARN"),
			flags.Value("key", &o.job.Key, flags.Text, "the `KEY` by which a tracker knows the job; it needs a BODY (default: a random one)"),
			flags.Value("group", &o.job.GroupID, flags.Text, "the message `GROUP`, which a FIFO queue needs"),
			flags.Value("after", &o.after, setting.Duration, "run the job no sooner than this `TIME` from now, such as 10min or 1d"),
			flags.Func("attribute", "a message attribute, as `NAME=VALUE`. Repeat it for more", o.addAttributes),
		},
		Action: func(ctx context.Context, cmd *cli.Command) error { return a.send(ctx, o, cmd.Args().Slice()) },
	}
}

func (o *sendOptions) addAttributes(pairs []string) error {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		switch _, repeated := o.job.Attributes[name]; {
		case name == "" || value == "":
			return fmt.Errorf("-attribute is %.100q: want NAME=VALUE, and SQS takes no empty value", pair)
		case repeated:
			return fmt.Errorf("-attribute %.100q is given twice", name)
		case attribute.IsOwn(name):
			return fmt.Errorf("-attribute %s is Holdfast's own: see -key and -after", name)
		}
		o.job.Attributes[name] = attribute.String(value)
	}
	return nil
}

func (o sendOptions) jobWith(body string) producer.Job {
	job := o.job
	job.Body = body
	if o.after > 0 {
		job.NotBefore = time.Now().Add(o.after)
	}
	return job
}

func (a app) send(ctx context.Context, o sendOptions, args []string) error {
	ref, err := queueref.Parse(o.queue)
	switch {
	case o.queue == "":
		return errNoQueue
	case err != nil:
		return usageError("-queue %w", err)
	case len(args) > 1:
		return usageError("unexpected argument %.100q: a BODY with a space needs quotes", args[1])
	case len(args) == 0 && o.job.Key != "":
		return usageError("-key needs a BODY, since a key names one job")
	case ref.FIFO() && o.job.GroupID == "":
		return usageError("-group is required, since %s is a FIFO queue", ref.Name)
	case ref.FIFO() && o.after > 0:
		return usageError("-after does not work on a FIFO queue, which cannot delay one job")
	}
	body := "a line of the input" // so that a wrong flag is refused before any is read
	if len(args) > 0 {
		body = args[0]
	}
	if err := checkJob(ctx, ref, o.jobWith(body)); err != nil {
		return usageError("%w", err)
	}
	awsCfg, err := a.loadAWS(ctx)
	if err != nil {
		return err
	}
	p, err := producer.New(sqs.NewFromConfig(awsCfg), o.queue)
	if err != nil {
		return err
	}
	if len(args) == 0 {
		return (&lineSender{console: a.console, producer: p, queue: ref, options: o}).sendAll(ctx, a.stdin)
	}
	keys, err := p.Send(ctx, o.jobWith(body))
	if err != nil {
		return fmt.Errorf("SQS did not confirm the job: %w", plain(err))
	}
	return a.printf("%s", keys[0])
}

// checkJob returns why a job cannot be sent. It asks a producer that sends nothing, so the rules stay in one place.
func checkJob(ctx context.Context, queue queueref.Ref, job producer.Job) error {
	if attribute.Clean(job.Body, len(job.Body)) != job.Body {
		return errors.New("the text is not UTF-8, or has a control character that SQS does not allow")
	}
	p, err := producer.New(dryRun{}, queue.Name)
	if err == nil {
		_, err = p.Send(context.WithoutCancel(ctx), job)
	}
	return plain(err)
}

// dryRun is a [producer.Client] that confirms a batch of one.
type dryRun struct{}

func (dryRun) GetQueueUrl(context.Context, *sqs.GetQueueUrlInput, ...func(*sqs.Options)) (*sqs.GetQueueUrlOutput, error) { //nolint:revive // the SDK's name
	return &sqs.GetQueueUrlOutput{QueueUrl: new("nowhere")}, nil
}

func (dryRun) SendMessageBatch(_ context.Context, in *sqs.SendMessageBatchInput, _ ...func(*sqs.Options)) (*sqs.SendMessageBatchOutput, error) {
	return &sqs.SendMessageBatchOutput{Successful: []types.SendMessageBatchResultEntry{{Id: in.Entries[0].Id}}}, nil
}

// plain returns the cause of a producer's error, without the counts and positions of its jobs, which are not those of lines.
func plain(err error) error {
	if rejection, ok := errors.AsType[smithy.APIError](err); ok && isAboutTheMessage(err) {
		return rejection
	}
	return cmp.Or(errors.Unwrap(err), err)
}
