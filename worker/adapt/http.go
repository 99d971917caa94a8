package adapt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/worker"
)

const (
	// serverPatience lets a server that starts beside the worker come up, or
	// restart, without costing the message in hand a receive.
	serverPatience = time.Minute
	// maxDialPause keeps a job from waiting long on a server that has come up.
	maxDialPause = 2 * time.Second
)

// HTTPConfig sets up [HTTP] and [Post]. Zero means the default.
type HTTPConfig struct {
	// Queue is the queue's URL, name or ARN. If it is set, its name is sent as X-Aws-Sqsd-Queue.
	Queue string

	// ContentType is what the body is declared to be. The default is application/json.
	ContentType string

	// PeriodicTasks lets the attribute beanstalk.sqsd.path choose a request's
	// path, as Beanstalk does. Whoever may send to the queue can then reach every
	// route. Without it, a message with that attribute fails.
	PeriodicTasks bool

	// Transport carries the requests of [Post]. The default opens a connection for
	// each, since a kept one that the server is just closing would fail a job.
	Transport http.RoundTripper
}

// HTTP returns a handler that serves each message to h, in this process, as a
// POST to path. Requests and replies are those of [Post].
//
// The request's context is the job's. If that ends before h returns, the job
// fails whatever the status: a handler that gives up in silence answers 200.
func HTTP(h http.Handler, path string, cfg HTTPConfig) (worker.Handler, error) {
	if h == nil {
		return nil, errors.New("adapt: the http.Handler is nil")
	}
	if cfg.Transport != nil {
		return nil, errors.New("adapt: HTTPConfig.Transport is for Post: HTTP calls its handler in this process")
	}
	target, err := onPath(&url.URL{Scheme: "http", Host: "localhost"}, path)
	if err != nil {
		return nil, fmt.Errorf("adapt: %w", err)
	}
	return newSqsd(target, cfg, func(r *http.Request) error {
		r.RemoteAddr, r.RequestURI = "127.0.0.1:0", r.URL.RequestURI() // as a server would set them
		r.URL.Scheme, r.URL.Host = "", ""
		reply := &recorder{header: http.Header{}}
		h.ServeHTTP(reply, r)
		if r.Context().Err() != nil {
			return context.Cause(r.Context())
		}
		reply.WriteHeader(http.StatusOK)
		return judge(reply.status, reply.retryAfter, time.Now())
	})
}

// Post returns a handler that POSTs each body to an http or https URL, with the
// X-Aws-Sqsd headers of Elastic Beanstalk's worker daemon.
//
// A 2xx reply, read to its end, deletes the message. Any other retries it, after
// Retry-After if the reply has that. Redirects are not followed. If no connection
// can be made, the job keeps trying for a minute before it fails.
//
// Cancelling a job closes its connection, but most servers let the request's handler
// go on. The retry can then run beside it, so keep [worker.Config.JobTimeout]
// above the longest job, or have the server end such a request.
func Post(rawURL string, cfg HTTPConfig) (worker.Handler, error) {
	target, err := parseURL(rawURL)
	if err != nil {
		return nil, fmt.Errorf("adapt: %w", err)
	}
	client := &http.Client{
		Transport:     cfg.Transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	if client.Transport == nil {
		client.Transport = &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	}
	return newSqsd(target, cfg, func(r *http.Request) error {
		if r.Context().Err() != nil {
			return context.Cause(r.Context())
		}
		ctx, cancel := endLater(r.Context(), resultDelay)
		defer cancel()
		reply, err := doOnceUp(client, r.WithContext(ctx))
		if err != nil {
			return fmt.Errorf("adapt: %w", err)
		}
		defer reply.Body.Close()
		if _, err := io.Copy(io.Discard, reply.Body); err != nil { // the status may come before the work
			return fmt.Errorf("adapt: the reply broke off after status %d: %w", reply.StatusCode, err)
		}
		return judge(reply.StatusCode, reply.Header.Get("Retry-After"), time.Now())
	})
}

// endLater returns a context that ends delay after ctx, with its cause.
func endLater(ctx context.Context, delay time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		time.AfterFunc(delay, func() { cancel(context.Cause(ctx)) })
	})
	return later, func() {
		stop()
		cancel(nil)
	}
}

// parseURL leaves the URL out of its errors, since it may hold a password.
func parseURL(text string) (*url.URL, error) {
	const want = "want one like http://localhost:8080/jobs"
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil {
		return nil, fmt.Errorf("the URL does not parse (%w): %s", errors.Unwrap(err), want)
	}
	if u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("the URL does not start with http:// or https:// and a host: " + want)
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return nil, fmt.Errorf("the URL's port is %s: want 1 to 65535", u.Port())
	}
	return u, nil
}

// doOnceUp repeats a request only while it fails to connect, and so cannot have run.
func doOnceUp(client *http.Client, r *http.Request) (*http.Response, error) {
	ctx, began := r.Context(), time.Now()
	for failures := 1; ; failures++ {
		reply, err := client.Do(r)
		if op, ok := errors.AsType[*net.OpError](err); !ok || op.Op != "dial" || time.Since(began) >= serverPatience {
			return reply, err
		}
		select {
		case <-time.After(backoff.Delay(failures, maxDialPause)):
		case <-worker.Stopping(ctx):
			return nil, fmt.Errorf("%w: %w", worker.ErrShutdown, err)
		case <-ctx.Done():
			return nil, err
		}
		r = r.Clone(ctx)
		r.Body, _ = r.GetBody() // which cannot fail for a string
	}
}

// recorder keeps a reply's verdict, and none of its body.
type recorder struct {
	header     http.Header
	status     int
	retryAfter string
}

func (r *recorder) Header() http.Header { return r.header }

func (r *recorder) WriteHeader(status int) {
	if r.status == 0 && status >= http.StatusOK { // 1xx is not the answer yet
		r.status, r.retryAfter = status, r.header.Get("Retry-After")
	}
}

func (r *recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	return len(p), nil
}

func (r *recorder) Flush() { r.WriteHeader(http.StatusOK) }

// A long job's handler lifts its server's deadlines through [http.ResponseController]. Here there are none.

func (*recorder) SetReadDeadline(time.Time) error  { return nil }
func (*recorder) SetWriteDeadline(time.Time) error { return nil }
