package queue

import (
	"bytes"
	"io"
	"net/http"
	"runtime"
	"sync"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
)

// requestBuffer holds a whole batch call: ten receipt handles, and headers with a session token.
const requestBuffer = 8 << 10

// connectionPool replaces the SDK's stock pool of 10 idle connections, with which a busy
// worker dials anew for most calls. A client or a pool size of the user's own stays.
type connectionPool struct {
	once   sync.Once
	client *http.Client // nil if the user's stays
}

func (p *connectionPool) use(o *sqs.Options) {
	p.once.Do(func() {
		stock, ok := o.HTTPClient.(*awshttp.BuildableClient)
		if !ok {
			return
		}
		if t := stock.GetTransport(); t.MaxIdleConnsPerHost == awshttp.DefaultHTTPTransportMaxIdleConnsPerHost {
			t.MaxIdleConns, t.MaxIdleConnsPerHost, t.WriteBufferSize = 2*MaxCalls, 2*MaxCalls, requestBuffer
			stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
			p.client = &http.Client{Transport: oneWrite{t}, Timeout: stock.GetTimeout(), CheckRedirect: stay}
		}
	})
	if p.client != nil {
		o.HTTPClient = p.client
	}
}

func (p *connectionPool) close() {
	if p.client != nil {
		p.client.CloseIdleConnections()
	}
}

// oneWrite sends a request in one write. net/http flushes the headers ahead of
// a body unless it can see that the body is in memory, which the SDK hides.
type oneWrite struct{ *http.Transport }

func (t oneWrite) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.ContentLength > 0 {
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

// growStack makes room for the SDK while the stack is still cheap to copy. Each
// call has a new goroutine, which would otherwise grow several times from deep within it.
//
//go:noinline
func growStack(*sqs.Options) {
	var room [20 << 10]byte
	runtime.KeepAlive(&room)
}
