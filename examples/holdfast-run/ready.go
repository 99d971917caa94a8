package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
)

const (
	readyInterval = time.Second
	// slowAnswer is how long -ready may take before the application counts as not ready.
	slowAnswer = 5 * time.Second
	// answerTimeout is longer, so that abandoned checks do not fill the backlog of a server that is loading or busy.
	answerTimeout = time.Minute
	// maxReadyWait bounds a received message's wait for the application, since another machine may be able to run it.
	maxReadyWait = 5 * time.Minute
)

var (
	errNotChecked = errors.New("it has not answered yet")
	errSlowAnswer = fmt.Errorf("it has not answered for %v", slowAnswer)
)

// statusError is an answer other than 2xx.
type statusError struct {
	path   string // without the rest of the URL, which may hold a password
	status int
}

func (e statusError) Error() string {
	return fmt.Sprintf("%s answered %d %s", cmp.Or(e.path, "/"), e.status, http.StatusText(e.status))
}

// readiness follows the URL of -ready, and keeps the workers paused while that fails.
type readiness struct {
	url       string
	transport http.RoundTripper
	app       *application // or nil

	mu    sync.Mutex
	cause error         // why the application is not ready, or nil
	ready chan struct{} // closed while cause is nil
}

// newReadiness takes a path to be on the host of post.
func newReadiness(ready, post string, app *application) (*readiness, error) {
	path, badPath := url.Parse(ready)
	if base, badBase := url.Parse(post); badPath == nil && badBase == nil && strings.HasPrefix(ready, "/") {
		ready = base.ResolveReference(path).String()
	}
	target, err := redact.ParseURL(ready)
	if err != nil {
		return nil, errors.New("-ready: want a URL like http://localhost:8080/ready or, with -post, a path like /ready")
	}
	return &readiness{url: target.String(), transport: adapt.NewTransport(), app: app, cause: errNotChecked, ready: make(chan struct{})}, nil
}

// follow pauses ws now, and then checks the application until stop is called.
func (r *readiness) follow(ws workers) (stop func()) {
	ws.pause()
	slog.Info("waiting for the application to be ready")
	ctx, cancel := context.WithCancel(context.Background())
	var checks sync.WaitGroup
	checks.Go(func() {
		for ctx.Err() == nil {
			answer := make(chan error, 1)
			checks.Go(func() { answer <- r.check(ctx) })
			var err error
			select {
			case err = <-answer:
			case <-time.After(slowAnswer):
				r.update(ws, errSlowAnswer)
				err = <-answer
			}
			if ctx.Err() == nil {
				r.update(ws, err)
			}
			select {
			case <-time.After(readyInterval):
			case <-ctx.Done():
			}
		}
	})
	return func() {
		cancel()
		checks.Wait()
	}
}

func (r *readiness) check(ctx context.Context) error {
	if r.app != nil {
		if err := r.app.checkOverdue(); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url, nil)
	if err != nil {
		return redact.HTTPError(err)
	}
	client := http.Client{
		Transport: r.transport, Timeout: answerTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }, // a login page is no sign of health
	}
	reply, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("GET %s got no reply: %w", redact.URL(request.URL), redact.HTTPError(err))
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return statusError{request.URL.Path, reply.StatusCode}
	}
	return nil
}

// update acts on the result of a check. Only one goroutine calls it.
func (r *readiness) update(ws workers, cause error) {
	previous := r.swap(cause)
	answer, answered := errors.AsType[statusError](cause)
	newAnswer := answered && !errors.Is(previous, answer) // other errors' text can change with every check
	switch {
	case cause == nil && previous != nil:
		ws.resume()
		slog.Info("the application is ready")
	case cause != nil && previous == nil:
		ws.pause()
		if errors.Is(cause, errSlowAnswer) && ws.busy() { // as a server with one thread is, during every job
			slog.Info("the application is too busy to answer, so no more work is taken")
		} else {
			slog.Warn("the application is not ready, so no work is taken", "error", cause)
		}
	case newAnswer && answer.status != http.StatusServiceUnavailable: // by which an application says that it is loading
		slog.Warn("the application is not ready, so no work is taken", "error", cause)
	case newAnswer, cause != nil && errors.Is(previous, errNotChecked):
		slog.Info("the application is not ready yet", "error", cause)
	}
}

func (r *readiness) swap(cause error) (previous error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	previous, r.cause = r.cause, cause
	switch {
	case cause == nil && previous != nil:
		close(r.ready)
	case cause != nil && previous == nil:
		r.ready = make(chan struct{})
	}
	return previous
}

// state returns a channel that is closed once the application is ready, and why it is not.
func (r *readiness) state() (ready <-chan struct{}, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ready, r.cause
}

// notReady returns why the application is not ready. It is nil if there is no -ready.
func (r *readiness) notReady() error {
	if r == nil {
		return nil
	}
	if _, cause := r.state(); cause != nil {
		return fmt.Errorf("the application is not ready: %w", cause)
	}
	return nil
}

// holdJobs makes a message wait for the application. A pause does not end a poll
// that is open, and what that brings would otherwise fail and spend a receive.
func (r *readiness) holdJobs(next worker.Handler) worker.Handler {
	return func(ctx context.Context, m *worker.Message) error {
		if ready, cause := r.state(); cause != nil {
			select {
			case <-ready:
			case <-time.After(maxReadyWait):
			case <-worker.Stopping(ctx):
				return fmt.Errorf("%w: the application is not ready: %w", worker.ErrShutdown, cause)
			case <-ctx.Done():
				return fmt.Errorf("%w: the application is not ready: %w", context.Cause(ctx), cause)
			}
		}
		return next(ctx, m)
	}
}
