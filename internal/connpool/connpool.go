// Package connpool fits the SDK's stock HTTP client for many short calls at once. That
// keeps 10 idle connections, with which a busy worker dials anew for most calls.
package connpool

import (
	"bytes"
	"io"
	"net/http"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
)

const (
	// maxIdle keeps a connection for each of a few hundred calls. Idle ones close after 90 s.
	maxIdle = 512
	// requestBuffer holds a whole batch call to SQS: ten receipt handles, and headers with a session token.
	requestBuffer = 8 << 10
)

// Pool stands in for one SDK client's HTTP client. The zero value is ready, and is safe for concurrent use.
type Pool struct {
	once   sync.Once
	client *http.Client // nil if the user's stays
}

// For returns the client to use in place of given. A client or a pool size of the user's own stays.
func (p *Pool) For(given aws.HTTPClient) aws.HTTPClient {
	p.once.Do(func() {
		stock, ok := given.(*awshttp.BuildableClient)
		if !ok {
			return
		}
		if t := stock.GetTransport(); t.MaxIdleConnsPerHost == awshttp.DefaultHTTPTransportMaxIdleConnsPerHost {
			t.MaxIdleConns, t.MaxIdleConnsPerHost, t.WriteBufferSize = maxIdle, maxIdle, requestBuffer
			stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
			p.client = &http.Client{Transport: oneWrite{t}, Timeout: stock.GetTimeout(), CheckRedirect: stay}
		}
	})
	if p.client == nil {
		return given
	}
	return p.client
}

// Close closes the idle connections. No call may be under way.
func (p *Pool) Close() {
	if p.client != nil {
		p.client.CloseIdleConnections()
	}
}

// oneWrite sends a request in one write. net/http flushes the headers ahead of
// a body unless it can see that the body is in memory, which the SDK hides.
type oneWrite struct{ *http.Transport }

func (t oneWrite) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.ContentLength > 0 && r.ContentLength < requestBuffer {
		body := make([]byte, r.ContentLength)
		defer r.Body.Close()
		if _, err := io.ReadFull(r.Body, body); err != nil {
			return nil, err
		}
		r = new(*r)
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	return t.Transport.RoundTrip(r)
}
