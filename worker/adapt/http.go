package adapt

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/worker"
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

	// Transport carries the requests of [Post]. The default is what [NewTransport]
	// returns: change or wrap that, rather than start from another.
	Transport http.RoundTripper

	// Logger gets the first KiB of each reply that fails a job, at level debug. That text
	// may echo the message, so it is in no error. The default is [slog.Default].
	Logger *slog.Logger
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
	server := &http.Server{Handler: h} // which never listens
	return newSqsd(target, cfg, func(r *http.Request) (*reply, error) {
		w := &responseWriter{ctx: r.Context(), header: http.Header{}}
		h.ServeHTTP(w, asServed(r, server))
		if w.ctx.Err() != nil {
			return nil, context.Cause(w.ctx)
		}
		w.WriteHeader(http.StatusOK)
		return &w.reply, nil
	})
}

// asServed returns r as server would give it to a handler. The context's values matter too: without
// a server there, [net/http/httputil.ReverseProxy] passes off a reply that broke as a whole one.
func asServed(r *http.Request, server *http.Server) *http.Request {
	loopback := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}
	ctx := context.WithValue(r.Context(), http.ServerContextKey, server)
	r = r.WithContext(context.WithValue(ctx, http.LocalAddrContextKey, loopback))
	r.RemoteAddr, r.RequestURI = loopback.String(), r.URL.RequestURI()
	r.URL.Scheme, r.URL.Host = "", ""
	r.Header.Set("Content-Length", strconv.FormatInt(r.ContentLength, 10))
	return r
}

// responseWriter records a reply. It has the optional methods of a server's writer, since frameworks assert them unchecked.
type responseWriter struct {
	ctx    context.Context
	header http.Header
	reply  reply
}

func (w *responseWriter) Header() http.Header { return w.header }

func (w *responseWriter) WriteHeader(status int) {
	if w.reply.status == 0 && status >= http.StatusOK { // 1xx is not the answer yet
		w.reply.status, w.reply.retryAfter = status, w.header.Get("Retry-After")
	}
}

func (w *responseWriter) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.reply.Write(p)
}

func (w *responseWriter) Flush() { w.WriteHeader(http.StatusOK) }

// CloseNotify reports the job's cancellation as a client that has gone.
func (w *responseWriter) CloseNotify() <-chan bool {
	gone := make(chan bool, 1)
	context.AfterFunc(w.ctx, func() { gone <- true })
	return gone
}

func (*responseWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return nil, nil, http.ErrNotSupported
}

// A long job's handler lifts its server's limits through [http.ResponseController]. Here there are none.

func (*responseWriter) SetReadDeadline(time.Time) error  { return nil }
func (*responseWriter) SetWriteDeadline(time.Time) error { return nil }
func (*responseWriter) EnableFullDuplex() error          { return nil }
