package s3payload

import (
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/holdfast/holdfast/internal/awserr"
)

// location is where a bucket is. That need not be the client's Region: the SDK
// follows no redirect to another, but S3's refusal says which Region to ask.
type location struct {
	mu     sync.Mutex
	region string // empty until S3 has named one
}

// inRegion is the option for a call to the bucket.
func (l *location) inRegion(o *s3.Options) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.region != "" {
		o.Region = l.region
	}
}

// call runs try, and runs it once more if S3 says that the bucket is in another Region.
func (l *location) call(try func() error) error {
	err := try()
	if region := otherRegion(err); region != "" {
		l.mu.Lock()
		l.region = region
		l.mu.Unlock()
		err = try()
	}
	if awserr.Code(err) == "PermanentRedirect" {
		return fmt.Errorf("its bucket is in another Region than the S3 endpoint serves: %w", err)
	}
	return err
}

// otherRegion returns the Region that a refusal names. A Region's endpoint refuses with 301, and the global one with 400.
func otherRegion(err error) string {
	refusal, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || refusal.HTTPStatusCode() != http.StatusMovedPermanently && refusal.HTTPStatusCode() != http.StatusBadRequest {
		return ""
	}
	return refusal.Response.Header.Get("X-Amz-Bucket-Region")
}
