package adapt_test

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
)

func post(t *testing.T, url string) worker.Handler {
	t.Helper()
	h, err := adapt.Post(url, adapt.HTTPConfig{})
	require.NoError(t, err)
	return h
}

// rawServer reads each request's head and none of its body, writes text and closes. It returns its address.
func rawServer(t *testing.T, text string) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = http.ReadRequest(bufio.NewReader(conn))
			_, _ = io.WriteString(conn, text)
			_ = conn.Close()
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	return listener.Addr().String()
}

func TestCancelledPostLastsUntilTheApplicationAnswers(t *testing.T) {
	for _, cause := range []error{context.DeadlineExceeded, worker.ErrStalled, worker.ErrLeaseLost, worker.ErrShutdown} {
		for _, status := range []int{http.StatusOK, http.StatusInternalServerError} {
			t.Run(cause.Error()+"/"+http.StatusText(status), func(t *testing.T) {
				t.Parallel()
				ctx, cancel := context.WithCancelCause(t.Context())
				server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					_, _ = io.Copy(io.Discard, r.Body)
					cancel(cause)
					select {
					case <-r.Context().Done():
						t.Error("the worker hung up on an application that is still working")
					case <-time.After(300 * time.Millisecond):
					}
					w.WriteHeader(status)
				}))
				defer server.Close()

				err := post(t, server.URL)(ctx, &worker.Message{Body: "job"})
				if status == http.StatusOK {
					assert.NoError(t, err, "a job that finished late is not repeated")
					return
				}
				assert.ErrorContains(t, err, "the reply was 500")
				assert.ErrorIs(t, err, cause)
			})
		}
	}
}

func TestJobThatIsCancelledAlreadyIsNotPosted(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(worker.ErrShutdown)
	h := post(t, "http://"+rawServer(t, "HTTP/1.1 204 No Content\r\n\r\n"))
	assert.ErrorIs(t, h(ctx, &worker.Message{Body: "job"}), worker.ErrShutdown)
}

func TestServerThatLeavesTheBodyUnreadIsHeard(t *testing.T) {
	m := &worker.Message{Body: strings.Repeat("x", 1<<20)}
	for name, c := range map[string]struct{ reply, cause string }{
		"a length":      {"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok", ""},
		"no length":     {"HTTP/1.0 200 OK\r\n\r\nok", ""},
		"chunks":        {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", ""},
		"a refusal":     {"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n", "the reply was 413"},
		"no reply":      {"", "got no reply"},
		"half a head":   {"HTTP/1.1 200 OK\r\n", "got no reply"},
		"half a body":   {"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nok", "broke off"},
		"no last chunk": {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n", "broke off"},
	} {
		t.Run(name, func(t *testing.T) {
			h := post(t, "http://"+rawServer(t, c.reply))
			for range 30 { // the reply races the failed write
				if err := h(t.Context(), m); c.cause == "" {
					require.NoError(t, err)
				} else {
					require.ErrorContains(t, err, c.cause)
				}
			}
		})
	}
}

func TestErrorsNameOnlyTheSchemeHostAndPath(t *testing.T) {
	for _, reply := range []string{
		"",
		"POST /jobs?token=" + marker + " HTTP/1.1\r\n\r\n",
		"HTTP/1.1 200 OK\r\n" + marker + "\r\n\r\n",
		"HTTP/1.1 200 OK\r\n " + marker + "\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Length: x" + marker + "\r\n\r\n",
		"HTTP/1.1 302 Found\r\nLocation: http://[" + marker + "\r\n\r\n",
	} {
		address := rawServer(t, reply)
		err := post(t, "http://u"+marker+":"+marker+"@"+address+"/jobs?token="+marker+"#"+marker)(t.Context(), &worker.Message{Body: "job"})
		require.ErrorContains(t, err, "POST http://"+address+"/jobs got no reply")
		assert.NotContains(t, err.Error(), marker)
	}
	for _, url := range []string{"http://u:x" + marker + "/@localhost", "http://u:" + marker + "?@localhost", "u:" + marker + "@localhost"} {
		_, err := adapt.Post(url, adapt.HTTPConfig{})
		require.Error(t, err)
		assert.NotContains(t, err.Error(), marker)
	}
	_, err := adapt.HTTP(http.NotFoundHandler(), "jobs?token="+marker, adapt.HTTPConfig{})
	require.Error(t, err)
	assert.NotContains(t, err.Error(), marker)
}

func TestCredentialsInTheURLReachTheServer(t *testing.T) {
	var got spy
	server := httptest.NewServer(http.HandlerFunc(got.serve))
	defer server.Close()
	requireDone(t, post(t, strings.Replace(server.URL, "//", "//user:password@", 1)+"/jobs?token=t"), body("job"))
	user, password, _ := got.BasicAuth()
	assert.Equal(t, "user password /jobs?token=t", user+" "+password+" "+got.RequestURI)
}

// slowServer takes a quarter of an hour over each request, and goes on if its client hangs up.
type slowServer struct{ requests atomic.Int32 }

func (s *slowServer) RoundTrip(r *http.Request) (*http.Response, error) {
	s.requests.Add(1)
	select {
	case <-time.After(15 * time.Minute):
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

func TestPostThatTimesOutIsNotRetriedWhileItRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var server slowServer
		h, err := adapt.Post("http://127.0.0.1:1", adapt.HTTPConfig{Transport: &server})
		require.NoError(t, err)
		service := sqsemu.New(emulator.New())
		q := service.Create("jobs", sqsemu.QueueConfig{})
		id := q.Send("job")
		w, err := worker.New(service.Client(nil), h, worker.Config{
			Queue: q.URL, Concurrency: 3, JobTimeout: time.Minute, Logger: slog.New(slog.DiscardHandler),
		})
		require.NoError(t, err)

		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		require.NoError(t, w.Run(ctx))
		assert.EqualValues(t, 1, server.requests.Load())
		assert.Equal(t, sqsemu.Deleted, q.Fate(id).State)
	})
}
