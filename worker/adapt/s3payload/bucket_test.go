package s3payload_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// bucket answers a real S3 client, in this process, for the bucket named payloads.
type bucket struct {
	mu      sync.Mutex
	objects map[string]string
	calls   []string // as "GET key"
	read    int      // bytes of objects that the client has taken
	open    int      // replies that it has not closed

	// alter may change the reply to the nth call, counted from 1.
	alter func(n int, reply *http.Response)
}

func holding(key, content string) *bucket { return &bucket{objects: map[string]string{key: content}} }

func (b *bucket) client() *s3.Client {
	return s3.New(s3.Options{
		Region: "us-east-1", BaseEndpoint: aws.String(testenv.Nowhere), UsePathStyle: true, HTTPClient: b, RetryMaxAttempts: 1,
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenSupported,
	})
}

func (b *bucket) Do(r *http.Request) (*http.Response, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := strings.TrimPrefix(r.URL.Path, "/payloads/")
	b.calls = append(b.calls, r.Method+" "+key)
	w := httptest.NewRecorder()
	content, found := b.objects[key]
	etag := fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(content)))
	switch match := r.Header.Get("If-Match"); {
	case r.Method == http.MethodDelete:
		delete(b.objects, key)
		w.WriteHeader(http.StatusNoContent)
	case !found:
		return refusal(http.StatusNotFound, "NoSuchKey"), nil
	case match != "" && match != etag:
		return refusal(http.StatusPreconditionFailed, "PreconditionFailed"), nil
	default:
		w.Header().Set("ETag", etag)
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
	}
	reply := w.Result()
	if b.alter != nil {
		b.alter(len(b.calls), reply)
	}
	if reply.StatusCode/100 == 2 && r.Method == http.MethodGet {
		b.open++
		reply.Body = &counted{reply.Body, b}
	}
	return reply, nil
}

func refusal(status int, code string) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("<Error><Code>" + code + "</Code></Error>"))}
}

// breakAfter has a reply's connection reset once it has carried n bytes.
func breakAfter(n int64, reply *http.Response) {
	if reply.ContentLength > n {
		reply.Body = io.NopCloser(io.MultiReader(io.LimitReader(reply.Body, n), iotest.ErrReader(errors.New("connection reset"))))
	}
}

type counted struct {
	io.Reader
	b *bucket
}

func (c *counted) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.b.mu.Lock()
	defer c.b.mu.Unlock()
	c.b.read += n
	return n, err
}

func (c *counted) Close() error {
	c.b.mu.Lock()
	defer c.b.mu.Unlock()
	c.b.open--
	return nil
}
