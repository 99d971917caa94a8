package s3payload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/worker/adapt/internal/payload"
)

// maxStalls bounds the replies in a row that break off with no further byte.
// The SDK has retried each request already.
const maxStalls = 3

// errFinished ends a download that the handler has left unread.
var errFinished = errors.New("s3payload: the payload is read after its handler returned")

// download reads one object for one job. Reads in order share a reply. If that
// breaks off, as S3 makes it do when a slow program leaves the connection idle,
// the next request asks for the rest of the same object.
type download struct {
	client  Client
	bucket  *location
	pointer payload.Pointer

	ctx              context.Context // of the requests
	cancel           context.CancelCauseFunc
	job              context.Context         // the handler's
	cancelJob        context.CancelCauseFunc // tells the handler that it will not get the rest
	detach           func() bool             // keeps the end of job from ending ctx
	opened, detached atomic.Bool

	size int64
	etag *string

	mu      sync.Mutex    // gives readers their turns at the one reply
	reply   io.ReadCloser // or nil
	offset  int64         // of the reply's next byte
	failure error
}

// newDownload also returns the context for the handler, which ends if the download fails.
func newDownload(ctx context.Context, client Client, b *location, pointer payload.Pointer) (context.Context, *download) {
	d := &download{client: client, bucket: b, pointer: pointer}
	d.job, d.cancelJob = context.WithCancelCause(ctx)
	d.ctx, d.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	d.detach = context.AfterFunc(d.job, func() { d.cancel(context.Cause(d.job)) })
	return d.job, d
}

// start requests the object, and reads none of it.
func (d *download) start(maxSize int64) error {
	out, err := d.get(&s3.GetObjectInput{})
	switch {
	case err != nil:
		return d.fail(err)
	case out.ContentLength == nil || *out.ContentLength < 0:
		return d.fail(errors.New("S3 did not give its size"))
	case *out.ContentLength > maxSize:
		return d.fail(fmt.Errorf("it has %d bytes, and the limit is %d", *out.ContentLength, maxSize))
	}
	d.size, d.etag = *out.ContentLength, out.ETag
	return nil
}

// Open implements [payload.Stream].
func (d *download) Open() *io.SectionReader {
	d.opened.Store(true)
	return io.NewSectionReader(d, 0, d.size)
}

// OutlastCancellation implements [payload.Stream].
func (d *download) OutlastCancellation() {
	d.detached.Store(true)
	d.detach()
}

// ReadAt is called by what Open returns, and so never past the object's end.
func (d *download) ReadAt(p []byte, offset int64) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil || d.job.Err() != nil && !d.detached.Load() {
		return 0, d.fail(context.Canceled)
	}
	if offset != d.offset {
		d.closeReply()
		d.offset = offset
	}
	for filled, stalls := 0, 0; filled < len(p); {
		if d.reply == nil {
			if err := d.resume(); err != nil {
				return 0, d.fail(err)
			}
		}
		n, err := io.ReadFull(d.reply, p[filled:])
		filled, d.offset = filled+n, d.offset+int64(n)
		if err == nil {
			break
		}
		d.closeReply()
		if stalls++; n > 0 {
			stalls = 0
		}
		if stalls == maxStalls {
			return 0, d.fail(fmt.Errorf("the download broke off at byte %d of %d: %w", d.offset, d.size, err))
		}
	}
	if d.offset == d.size && d.reply != nil { // the SDK reports a wrong checksum in place of the end
		if _, err := d.reply.Read(make([]byte, 1)); err != nil && !errors.Is(err, io.EOF) {
			return 0, d.fail(err)
		}
	}
	return len(p), nil
}

// resume requests the object from offset on, unless it has changed.
func (d *download) resume() error {
	out, err := d.get(&s3.GetObjectInput{Range: new(fmt.Sprintf("bytes=%d-", d.offset)), IfMatch: d.etag})
	if err == nil && aws.ToInt64(out.ContentLength) != d.size-d.offset {
		return fmt.Errorf("asked for its last %d bytes, the server offered %d", d.size-d.offset, aws.ToInt64(out.ContentLength))
	}
	return err
}

// get makes its reply the current one.
func (d *download) get(in *s3.GetObjectInput) (*s3.GetObjectOutput, error) {
	in.Bucket, in.Key = &d.pointer.Bucket, &d.pointer.Key
	var out *s3.GetObjectOutput
	err := d.bucket.call(func() (err error) {
		out, err = d.client.GetObject(d.ctx, in, d.bucket.inRegion, func(o *s3.Options) {
			o.DisableLogOutputChecksumValidationSkipped = true // or each object that has no checksum is a line on standard error
		})
		return err
	})
	switch {
	case awserr.Code(err) == "NoSuchKey":
		return nil, fmt.Errorf("it is missing, so it has expired or another consumer has deleted it: %w", err)
	case awserr.Code(err) == "PreconditionFailed":
		return nil, fmt.Errorf("it was replaced while it was being read: %w", err)
	case awserr.Denied(err):
		return nil, fmt.Errorf("%w (without s3:ListBucket, S3 says the same of an object that is missing)", awserr.Explain("s3:GetObject", err))
	case err != nil:
		return nil, awserr.Explain("s3:GetObject", err)
	case out == nil || out.Body == nil:
		return nil, errors.New("the client's GetObject returned no body and no error")
	}
	d.reply = out.Body
	return out, nil
}

// fail cancels the handler before its reader sees an error, which a program would take
// for the end of its input. If the job was cancelled first, that is the cause.
func (d *download) fail(err error) error {
	d.cancelJob(fmt.Errorf("s3payload: %s: %w", describe(d.pointer), err))
	d.failure = context.Cause(d.job)
	d.cancel(d.failure)
	return d.failure
}

// finish ends the download, and returns what kept the handler from reading it, if anything.
func (d *download) finish() error {
	d.cancelJob(errFinished)
	d.cancel(errFinished) // which ends a read that is under way
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closeReply()
	if errors.Is(d.failure, errFinished) {
		return nil
	}
	return d.failure
}

func (d *download) closeReply() {
	if d.reply != nil {
		_ = d.reply.Close() // what was read is good, and the rest is not wanted
		d.reply = nil
	}
}
