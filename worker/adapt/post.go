package adapt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt/internal/payload"
)

const (
	// serverPatience lets a server that starts beside the worker come up, or
	// restart, without costing the message in hand a receive.
	serverPatience = time.Minute
	// maxDialPause keeps a job from waiting long on a server that has come up.
	maxDialPause = 2 * time.Second
	// connectTimeout bounds a dial, and a TLS handshake, which a job's cancellation does not end.
	// It outlasts one lost DNS query, which resolvers repeat after 5 s.
	connectTimeout = 10 * time.Second
)

// Post returns a handler that POSTs each body to an http or https URL, with the
// X-Aws-Sqsd headers of Elastic Beanstalk's worker daemon.
//
// A 2xx reply, read to its end, deletes the message. Any other retries it, after
// Retry-After if the reply has that. Redirects are not followed. If no connection
// can be made, the job keeps trying for a minute before it fails.
//
// Post never hangs up, because most servers would go on working beside the retry. A job
// that is cancelled, as by [worker.Config.JobTimeout], keeps its slot and its message until
// the server answers or the connection breaks. A late 2xx still deletes the message.
func Post(rawURL string, cfg HTTPConfig) (worker.Handler, error) {
	target, err := redact.ParseURL(rawURL)
	if err != nil {
		return nil, fmt.Errorf("adapt: %w", err)
	}
	client := &http.Client{
		Transport:     cfg.Transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	if client.Transport == nil {
		client.Transport = NewTransport()
	}
	return newSqsd(target, cfg, func(r *http.Request) (*reply, error) {
		if stream := payload.StreamOf(r.Context()); stream != nil {
			stream.OutlastCancellation() // or the client would hang up when the body broke off
		}
		response, err := doOnceUp(client, r)
		if err != nil {
			return nil, fmt.Errorf("adapt: POST %s got no reply: %w", redact.URL(r.URL), err)
		}
		defer response.Body.Close()
		got := &reply{status: response.StatusCode, retryAfter: response.Header.Get("Retry-After")}
		if _, err := io.Copy(got, response.Body); err != nil && !endedByClose(response, err) { // the status may come before the work
			return nil, fmt.Errorf("adapt: the reply broke off after status %d: %w", got.status, redact.HTTPError(err))
		}
		return got, nil
	})
}

// doOnceUp repeats a request only while it fails to connect, and so cannot have run.
// The end of r's context stops it between tries, and never during one.
func doOnceUp(client *http.Client, r *http.Request) (*http.Response, error) {
	ctx, began := r.Context(), time.Now()
	for failures := 1; ctx.Err() == nil; failures++ {
		try := r.Clone(context.WithoutCancel(ctx))
		try.Body, _ = r.GetBody() // which cannot fail
		response, err := client.Do(try)
		if err = redact.HTTPError(err); !failedToConnect(err) || time.Since(began) >= serverPatience {
			return response, err
		}
		select {
		case <-time.After(backoff.Delay(failures, maxDialPause)):
		case <-worker.Stopping(ctx):
			return nil, fmt.Errorf("%w: %w", worker.ErrShutdown, err)
		case <-ctx.Done():
			return nil, err
		}
	}
	return nil, context.Cause(ctx)
}

// endedByClose reports whether err is only the end of a reply that has no length, and so lasts until the
// server closes the connection. If the server has left part of the request unread, that close is a reset.
func endedByClose(response *http.Response, err error) bool {
	hasNoLength := response.ProtoMajor == 1 && response.ContentLength < 0 && len(response.TransferEncoding) == 0 && !response.Uncompressed
	return hasNoLength && errors.Is(err, syscall.ECONNRESET)
}

func failedToConnect(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// NewTransport returns the default of [HTTPConfig.Transport], to change or to wrap.
//
// It opens a connection for each request, since a kept one that the server is just closing would
// fail a job. And it hears a server that answers and closes without reading the whole body,
// where other transports often report the failed write in place of the reply.
func NewTransport() *http.Transport {
	dialer := &net.Dialer{Timeout: connectTimeout}
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DisableKeepAlives:   true,
		TLSHandshakeTimeout: connectTimeout,
		ForceAttemptHTTP2:   true,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return listeningConn{conn}, nil
		},
	}
}

// listeningConn leaves it to the reader to report a connection that the server has closed.
// The reader first gets the reply, if there is one, and otherwise fails as the writer would have.
type listeningConn struct{ net.Conn }

func (c listeningConn) Write(p []byte) (int, error) {
	if n, err := c.Conn.Write(p); errors.Is(err, net.ErrClosed) {
		return n, err
	}
	return len(p), nil
}
