package adapt_test

import (
	"context"
	"errors"
	"io"
	"mime"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/workertest"
)

// mount adapts a web handler that listens at /jobs.
type mount func(http.HandlerFunc, adapt.HTTPConfig) worker.Handler

// bothWays runs a test in-process and over loopback, which must not differ.
func bothWays(t *testing.T, test func(*testing.T, mount)) {
	t.Run("in-process", func(t *testing.T) {
		test(t, func(app http.HandlerFunc, cfg adapt.HTTPConfig) worker.Handler {
			h, err := adapt.HTTP(app, "/jobs", cfg)
			require.NoError(t, err)
			return h
		})
	})
	t.Run("at a URL", func(t *testing.T) {
		test(t, func(app http.HandlerFunc, cfg adapt.HTTPConfig) worker.Handler {
			server := httptest.NewServer(app)
			t.Cleanup(server.Close)
			h, err := adapt.Post(" "+strings.ToUpper(server.URL)+"/jobs\n", cfg)
			require.NoError(t, err)
			return h
		})
	})
}

// spy is a web handler that keeps the last request.
type spy struct {
	*http.Request
	body string
}

func (s *spy) serve(_ http.ResponseWriter, r *http.Request) {
	data, _ := io.ReadAll(r.Body)
	s.Request, s.body = r, string(data)
}

func TestRequestFollowsBeanstalksConvention(t *testing.T) {
	bothWays(t, func(t *testing.T, mount mount) {
		var got spy
		whole, _ := largest("größe\r\n", "")
		h := mount(got.serve, adapt.HTTPConfig{Queue: "arn:aws:sqs:us-east-1:123456789012:orders"})
		requireDone(t, h, workertest.Message{Body: whole, TraceHeader: "Root=1-a-b", Attributes: attributes{"tenant.id": text("7")}})

		assert.Equal(t, "POST /jobs /jobs", got.Method+" "+got.RequestURI+" "+got.URL.String())
		assert.True(t, got.body == whole) //nolint:testifylint // a diff of 1 MiB would help nobody
		assert.EqualValues(t, len(whole), got.ContentLength)
		for name, want := range map[string]string{
			"User-Agent": "aws-sqsd/1.1", "Content-Type": "application/json", "X-Aws-Sqsd-Queue": "orders",
			"X-Aws-Sqsd-Receive-Count": "1", "X-Aws-Sqsd-Sender-Id": "123456789012",
			"X-Aws-Sqsd-Attr-tenant.id": "7", "X-Amzn-Trace-Id": "Root=1-a-b",
		} {
			assert.Equal(t, want, got.Header.Get(name), name)
		}
		assert.Len(t, got.Header.Get("X-Aws-Sqsd-Msgid"), 36)
		first, err := time.Parse(time.RFC3339, got.Header.Get("X-Aws-Sqsd-First-Received-At"))
		require.NoError(t, err)
		assert.WithinDuration(t, time.Now(), first, time.Minute)
	})
}

func TestStatusAndRetryAfterSettleTheMessage(t *testing.T) {
	bothWays(t, func(t *testing.T, mount mount) {
		reply := func(status int, retryAfter string) worker.Handler {
			return mount(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/jobs" { // a redirect that was followed would get a 200
					w.WriteHeader(http.StatusEarlyHints)
					w.Header().Set("Retry-After", retryAfter)
					w.Header().Set("Location", "/login")
					w.WriteHeader(status)
				}
			}, adapt.HTTPConfig{})
		}
		requireDone(t, reply(http.StatusOK, ""), body("x"))
		requireDone(t, reply(http.StatusNoContent, "5"), body("x"))
		requireKept(t, reply(http.StatusNotFound, ""), body("x"), "404 Not Found")
		requireKept(t, reply(http.StatusFound, ""), body("x"), "redirects are not followed")
		requireKept(t, reply(http.StatusTemporaryRedirect, ""), body("x"), "redirects are not followed")
		requireKept(t, reply(http.StatusServiceUnavailable, "-1"), body("x"), "Retry-After is neither")

		for retryAfter, want := range map[string]time.Duration{
			" 600 ": 10 * time.Minute, "99999999999999999999": 12 * time.Hour, "Mon, 02 Jan 2006 15:04:05 GMT": 0,
			time.Now().Add(time.Hour).UTC().Format(http.TimeFormat): time.Hour,
		} {
			attempt := requireKept(t, reply(http.StatusTooManyRequests, retryAfter), body("x"), "retry after")
			assert.InDelta(t, want.Minutes(), attempt.Delay.Minutes(), 1, retryAfter)
		}
	})
}

func TestAttributesStayDataInHeaders(t *testing.T) {
	bothWays(t, func(t *testing.T, mount mount) {
		m := workertest.Message{Body: "x", Attributes: attributes{"blob": binary(0, 255), "a\r\nb: c": text("named"), "nul": text("a\x00b")}}
		want := map[string]string{"blob": "AP8=", "a__b__c": "named", "nul": "a\x00b"}
		for name, value := range awkward {
			m.Attributes[name], want[name] = text(value), value
		}
		var got spy
		requireDone(t, mount(got.serve, adapt.HTTPConfig{}), m)

		for name, value := range want {
			decoded, err := new(mime.WordDecoder).DecodeHeader(got.Header.Get("X-Aws-Sqsd-Attr-" + name))
			require.NoError(t, err)
			assert.Equal(t, value, decoded)
		}
		assert.Equal(t, awkward["shell"], got.Header.Get("X-Aws-Sqsd-Attr-shell"), "what needs no encoding has none")
		assert.Empty(t, got.Header.Get("X-Extra"))
	})
}

func TestAttributesThatHeadersCannotCarryFailTheMessage(t *testing.T) {
	bothWays(t, func(t *testing.T, mount mount) {
		var got spy
		h := mount(got.serve, adapt.HTTPConfig{})
		requireKept(t, h, workertest.Message{Body: "x", Attributes: attributes{"id": text("1"), "ID": text("2")}}, `"ID" and "id" differ only`)
		requireKept(t, h, workertest.Message{Body: "x", Attributes: attributes{"big": text(strings.Repeat("x", 32_000))}}, "the limit is 32000")
		assert.Nil(t, got.Request)
	})
}

func TestPeriodicTaskChoosesItsPathOnlyWhenAllowed(t *testing.T) {
	bothWays(t, func(t *testing.T, mount mount) {
		task := func(path string) workertest.Message {
			return workertest.Message{Body: "x", Attributes: attributes{"beanstalk.sqsd.path": text(path), "beanstalk.sqsd.task_name": text("nightly")}}
		}
		var got spy
		requireKept(t, mount(got.serve, adapt.HTTPConfig{}), task("/backup"), "turn on periodic tasks")

		h := mount(got.serve, adapt.HTTPConfig{PeriodicTasks: true})
		requireKept(t, h, task("http://127.0.0.1:1/backup"), "the path is malformed")
		assert.Nil(t, got.Request)
		for _, path := range []string{"/backup?full=1", "//127.0.0.1:1/backup"} {
			requireDone(t, h, task(path))
			assert.Equal(t, path, got.RequestURI)
			assert.Equal(t, "nightly", got.Header.Get("X-Aws-Sqsd-Taskname"))
		}
	})
}

func TestWebHandlerThatGivesUpInSilenceLosesNoJob(t *testing.T) {
	for name, awaitCancellation := range map[string]http.HandlerFunc{
		"by its context": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"as gin streams": func(w http.ResponseWriter, _ *http.Request) { <-w.(http.CloseNotifier).CloseNotify() }, //nolint:staticcheck // deprecated, and in use
	} {
		var q workertest.Queue
		id := q.Send("x")
		h, err := adapt.HTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.NoError(t, http.NewResponseController(w).Flush()) // a 200, ahead of the work
			q.Stop(0)
			awaitCancellation(w, r)
		}), "/", adapt.HTTPConfig{})
		require.NoError(t, err)
		require.NoError(t, q.Run(t.Context(), h, worker.Config{}))
		assert.Equal(t, workertest.Queued, q.Fate(id).State, name)
		assert.ErrorIs(t, q.Fate(id).Attempts[0].Err, worker.ErrShutdown, name)
	}
}

func TestWebHandlerFindsWhatAServerOffers(t *testing.T) {
	bothWays(t, func(t *testing.T, mount mount) {
		requireDone(t, mount(func(w http.ResponseWriter, r *http.Request) {
			assert.Implements(t, (*http.CloseNotifier)(nil), w) //nolint:staticcheck // deprecated, and in use
			assert.Implements(t, (*http.Hijacker)(nil), w)
			assert.NoError(t, http.NewResponseController(w).SetWriteDeadline(time.Time{}))
			assert.NoError(t, http.NewResponseController(w).EnableFullDuplex())
			assert.IsType(t, &http.Server{}, r.Context().Value(http.ServerContextKey))
			assert.IsType(t, &net.TCPAddr{}, r.Context().Value(http.LocalAddrContextKey))
			assert.Equal(t, "3", r.Header.Get("Content-Length"))
		}, adapt.HTTPConfig{}), body("job"))
	})
}

func TestAttributeThatServersDropOrGarbleGetsASecondHeader(t *testing.T) {
	bothWays(t, func(t *testing.T, mount mount) {
		var got spy
		requireDone(t, mount(got.serve, adapt.HTTPConfig{}), workertest.Message{Body: "x", Attributes: attributes{
			"tenant_id": text("7"), "order.id": text("8"), "city": text("Zürich"), "plain-name": text("Bern"),
		}})
		for name, want := range map[string]string{
			"X-Aws-Sqsd-Attr-tenant_id": "7", "X-Holdfast-Attr-tenant-id": "7",
			"X-Aws-Sqsd-Attr-order.id": "8", "X-Holdfast-Attr-order-id": "8",
			"X-Aws-Sqsd-Attr-city": "Zürich", "X-Holdfast-Attr-city": "=?utf-8?b?WsO8cmljaA==?=",
			"X-Aws-Sqsd-Attr-plain-name": "Bern", "X-Holdfast-Attr-plain-name": "",
		} {
			assert.Equal(t, want, got.Header.Get(name), name)
		}
	})
}

func TestReplyThatBreaksOffAfterA200IsAFailure(t *testing.T) {
	bothWays(t, func(t *testing.T, mount mount) {
		state, _ := deliver(t, mount(func(w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		}, adapt.HTTPConfig{}), body("x"))
		assert.Equal(t, workertest.DeadLettered, state)
	})
}

// lateServer fails every request with err until it is up.
type lateServer struct {
	up    time.Time
	err   error
	calls int
	body  string
}

func (s *lateServer) RoundTrip(r *http.Request) (*http.Response, error) {
	data, _ := io.ReadAll(r.Body)
	s.calls, s.body = s.calls+1, string(data)
	if time.Now().Before(s.up) {
		return nil, s.err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func TestServerThatIsStillStartingCostsNoReceive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &lateServer{time.Now().Add(45 * time.Second), &net.OpError{Op: "dial", Err: errors.New("connection refused")}, 0, ""}
		h, err := adapt.Post("http://user:secret@127.0.0.1:1", adapt.HTTPConfig{Transport: server})
		require.NoError(t, err)
		requireDone(t, h, body("job"))
		assert.Equal(t, "job", server.body)

		server.up = time.Now().Add(time.Hour)
		assert.NotContains(t, requireKept(t, h, body("job"), "connection refused").Err.Error(), "secret")

		var q workertest.Queue
		id := q.Send("job")
		require.NoError(t, q.Run(t.Context(), func(ctx context.Context, m *worker.Message) error {
			q.Stop(time.Hour)
			return h(ctx, m)
		}, worker.Config{}))
		assert.Equal(t, worker.EventInterrupted, q.Fate(id).Attempts[0].Outcome, "a stop ends the wait")

		server.calls, server.err = 0, &net.OpError{Op: "read", Err: errors.New("connection reset")}
		requireKept(t, h, body("job"), "connection reset")
		assert.Equal(t, 1, server.calls, "a request that may have run is not repeated")
	})
}

func TestWrongHTTPSettingsAreErrorsUpFront(t *testing.T) {
	for url, cause := range map[string]string{
		"": "http://", "localhost:8080/jobs": "http://", "/jobs": "http://", "ftp://localhost": "http://", "http://:80": "and a host",
		"127.0.0.1:8080": "does not parse", "http://u:secret@local host": "does not parse", "http://localhost:70000": "port is not from 1",
	} {
		_, err := adapt.Post(url, adapt.HTTPConfig{})
		require.ErrorContains(t, err, cause, url)
		assert.NotContains(t, err.Error(), "secret")
	}
	app := http.NotFoundHandler()
	_, err := adapt.HTTP(nil, "/", adapt.HTTPConfig{})
	assert.ErrorContains(t, err, "is nil")
	_, err = adapt.HTTP(app, "/", adapt.HTTPConfig{Transport: http.DefaultTransport})
	assert.ErrorContains(t, err, "Transport is for Post")
	_, err = adapt.HTTP(app, "jobs", adapt.HTTPConfig{})
	assert.ErrorContains(t, err, "the path is malformed")
	_, err = adapt.HTTP(app, "/", adapt.HTTPConfig{ContentType: "json"})
	assert.ErrorContains(t, err, "want a media type")
	_, err = adapt.HTTP(app, "/", adapt.HTTPConfig{Queue: "my jobs"})
	assert.ErrorContains(t, err, "the queue")
}
