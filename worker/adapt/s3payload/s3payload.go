// Package s3payload fetches the bodies that AWS's extended clients for SQS and SNS
// store in S3, when they send only a pointer to the queue. It stands apart from
// package adapt so that only its users depend on the S3 SDK.
//
// The worker's role needs s3:GetObject on the buckets' objects, and s3:DeleteObject
// for [Config.Delete].
package s3payload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/jobhook"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/adapt/internal/payload"
)

// Client is the part of *s3.Client that [Handler] calls.
type Client interface {
	GetObject(context.Context, *s3.GetObjectInput, ...func(*s3.Options)) (*s3.GetObjectOutput, error)
	DeleteObject(context.Context, *s3.DeleteObjectInput, ...func(*s3.Options)) (*s3.DeleteObjectOutput, error)
}

// Handler returns a handler that gives next the payload that a message points to,
// in place of the pointer. A message that is no pointer goes to next as it is.
// It includes [adapt.SNS], so either may come through a topic.
//
// A job fails without a call to next if its pointer is damaged, or if its object
// is missing, too large, or in a bucket that cfg does not name. A bucket may be in
// another Region than client's. A payload is passed on as it is stored, compressed or not.
func Handler(client Client, next worker.Handler, cfg Config) (worker.Handler, error) {
	if client == nil || next == nil {
		return nil, errors.New("s3payload: the client or the handler is nil")
	}
	cfg, err := cfg.checked()
	if err != nil {
		return nil, fmt.Errorf("s3payload: %w", err)
	}
	f := fetcher{client: client, next: next, cfg: cfg, buckets: map[string]*location{}}
	for _, name := range cfg.Buckets {
		f.buckets[name] = new(location)
	}
	return adapt.SNS(f.handle), nil
}

type fetcher struct {
	client  Client
	next    worker.Handler
	cfg     Config
	buckets map[string]*location // by name
}

func (f fetcher) handle(ctx context.Context, m *worker.Message) error {
	if !payload.IsPointer(m) {
		return f.next(ctx, m)
	}
	pointer, err := payload.Parse(m.Body)
	if err != nil {
		return fmt.Errorf("s3payload: the message is marked as a pointer to a payload in S3, but %w", err)
	}
	if !bucketName.MatchString(pointer.Bucket) { // and so is any text of the body, which no error may repeat
		return errors.New("s3payload: the pointer's s3BucketName is not a bucket's name")
	}
	if f.buckets[pointer.Bucket] == nil {
		return fmt.Errorf("s3payload: the payload is in the bucket %q, and only %s may be read", pointer.Bucket, strings.Join(f.cfg.Buckets, ", "))
	}
	fetched := *m
	fetched.Body, fetched.Attributes = "", maps.Clone(m.Attributes)
	// A handler that forwarded the attribute would mark its own message as a pointer.
	maps.DeleteFunc(fetched.Attributes, func(name string, _ types.MessageAttributeValue) bool { return payload.IsSizeAttribute(name) })
	if err := f.run(ctx, pointer, &fetched); err != nil {
		return err
	}
	if job, ok := jobhook.From(ctx); ok && f.cfg.Delete {
		job.AfterDelete(func(ctx context.Context) error { return f.delete(ctx, pointer) })
	}
	return nil
}

// run calls next with the payload. If the download fails, that is the result whatever next made of it.
func (f fetcher) run(ctx context.Context, pointer payload.Pointer, m *worker.Message) error {
	ctx, d := newDownload(ctx, f.client, f.buckets[pointer.Bucket], pointer)
	err := d.start(f.cfg.MaxSize)
	switch {
	case err != nil:
	case f.cfg.Stream:
		err = f.stream(ctx, d, m)
	default:
		err = f.load(ctx, d, m)
	}
	if failure := d.finish(); failure != nil {
		return failure
	}
	return err
}

func (f fetcher) load(ctx context.Context, d *download, m *worker.Message) error {
	var body strings.Builder
	body.Grow(int(d.size))
	if _, err := io.Copy(&body, d.Open()); err != nil {
		return err
	}
	m.Body = body.String()
	return f.next(ctx, m)
}

// stream keeps a handler that reads only m.Body from deleting a job that it never saw.
func (f fetcher) stream(ctx context.Context, d *download, m *worker.Message) error {
	err := f.next(payload.WithStream(ctx, d), m)
	switch {
	case d.opened.Load():
		return err
	case err == nil:
		return errors.New("s3payload: the handler returned without reading its streamed payload, which only adapt.Body gives")
	case ctx.Err() != nil, putsOff(ctx, err):
		return err
	}
	return errors.Join(err, errors.New("s3payload: the streamed payload was not read")) // which turns a Discard into a retry
}

// putsOff reports whether err says that the job is for later, as that of [worker.Defer] does.
func putsOff(ctx context.Context, err error) bool {
	job, ok := jobhook.From(ctx)
	return errors.Is(err, jobhook.ErrAgain) || ok && job.Outcome(err) == jobhook.NoFailure
}

func (f fetcher) delete(ctx context.Context, p payload.Pointer) error {
	if _, err := f.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &p.Bucket, Key: &p.Key}, f.buckets[p.Bucket].inRegion); err != nil {
		return fmt.Errorf("s3payload: deleting %s: %w", describe(p), awserr.Explain("s3:DeleteObject", err))
	}
	return nil
}

// describe quotes the object's address, since the sender chose the key.
func describe(p payload.Pointer) string {
	return fmt.Sprintf("the payload %.1100q", "s3://"+p.Bucket+"/"+p.Key)
}
