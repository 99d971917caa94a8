package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"mime"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/asynclog"
	"github.com/holdfast/holdfast/internal/jobkey"
	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/worker"
)

const (
	// maxCallBody is far above the worker's limit on a checkpoint, so that the worker's error is the one seen.
	maxCallBody = 1 << 20
	// maxReason is as much as the worker sends with a dead-lettering. It bounds the log line too.
	maxReason = 1 << 10
)

// jobServer gives each running job a URL on loopback. A program or a web
// application calls it for what a Go handler does with a function of package worker.
type jobServer struct {
	baseURL string
	log     *slog.Logger

	mu   sync.Mutex
	jobs map[string]*runningJob // by the token in the URL, which no other job can guess
}

func newJobServer(address net.Addr) *jobServer {
	return &jobServer{baseURL: "http://" + address.String(), log: asynclog.New(nil).Limit(1), jobs: map[string]*runningJob{}}
}

// runningJob is what one job has said through its URL.
type runningJob struct {
	ctx      context.Context
	url, key string

	mu         sync.Mutex
	ended      bool
	checkpoint []byte
	stop       error // why a reply told it to stop: it is to move, or was cancelled
	asked      error // the dead-lettering, the retry or the deferral that it asked for
}

type jobKey struct{}

// jobOf returns the job behind a context that [jobServer.withURL] has passed on.
func jobOf(ctx context.Context) *runningJob { return ctx.Value(jobKey{}).(*runningJob) }

// withURL gives each job its URL for as long as next runs.
func (s *jobServer) withURL(next worker.Handler) worker.Handler {
	return func(ctx context.Context, m *worker.Message) error {
		token := rand.Text()
		job := &runningJob{ctx: ctx, url: s.baseURL + "/" + token, key: jobkey.Of(m.Attributes, m.ID), checkpoint: m.Checkpoint}
		s.mu.Lock()
		s.jobs[token] = job
		s.mu.Unlock()
		defer func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.jobs, token)
		}()
		return job.end(next(context.WithValue(ctx, jobKey{}, job), m))
	}
}

// end returns the job's result. What it said or was told outranks its exit code
// or status: a script that is told to stop and then exits 0 has not finished.
func (j *runningJob) end(err error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.ended = true
	switch {
	case j.asked != nil:
		return j.asked
	case j.stop != nil && (err == nil || j.ctx.Err() == nil): // one that went on until it timed out has failed
		return j.stop
	}
	return err
}

// A call acts on a job that is locked, and returns the reply's status and body.
type call func(j *runningJob, body []byte) (status int, reply []byte)

func (s *jobServer) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{token}/checkpoint", s.serve((*runningJob).readCheckpoint))
	for path, c := range map[string]call{
		"checkpoint": (*runningJob).saveCheckpoint, "note": (*runningJob).note,
		"defer": (*runningJob).deferRun, "retry-after": (*runningJob).retryAfter, "dead-letter": (*runningJob).deadLetter,
	} {
		mux.Handle("POST /{token}/"+path, s.serve(c))
		mux.Handle("PUT /{token}/"+path, s.serve(c))
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "GET or POST the job's URL with /checkpoint, or POST it with /note, /defer, /retry-after or /dead-letter", http.StatusNotFound)
	})
	return mux
}

func (s *jobServer) serve(c call) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		status, reply := s.answer(c, r.PathValue("token"), http.MaxBytesReader(w, r.Body, maxCallBody))
		if status == http.StatusBadRequest { // which curl -f, and most clients, would not show
			s.log.Warn("a job's call to its URL was refused", "error", string(reply))
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		w.WriteHeader(status)
		_, _ = w.Write(reply) // which fails only if the job has hung up
	}
}

func (s *jobServer) answer(c call, token string, request io.Reader) (status int, reply []byte) {
	s.mu.Lock()
	job := s.jobs[token]
	s.mu.Unlock()
	body, err := io.ReadAll(request)
	if err != nil {
		return refusal(http.StatusBadRequest, err)
	}
	if job != nil {
		job.mu.Lock()
		defer job.mu.Unlock()
	}
	if job == nil || job.ended {
		return refusal(http.StatusGone, errors.New("the job has ended or was cancelled: stop working on it"))
	}
	return c(job, body)
}

func refusal(status int, err error) (int, []byte) { return status, []byte(err.Error()) }

func (j *runningJob) readCheckpoint([]byte) (int, []byte) { return http.StatusOK, j.checkpoint }

func (j *runningJob) saveCheckpoint(state []byte) (int, []byte) {
	if len(state) == 0 {
		state = nil // only a sign of life
	}
	err := worker.Checkpoint(j.ctx, state)
	moving := errors.Is(err, worker.ErrShutdown)
	switch {
	case err != nil && !moving && j.ctx.Err() != nil:
		j.stop = context.Cause(j.ctx)
		return refusal(http.StatusGone, err)
	case err != nil && !moving:
		return refusal(http.StatusBadRequest, err)
	case state != nil:
		j.checkpoint = state
	}
	if moving {
		j.stop = err
		return refusal(http.StatusConflict, errors.New("the job is to go on elsewhere: stop now"))
	}
	return http.StatusNoContent, nil
}

func (j *runningJob) deadLetter(reason []byte) (int, []byte) {
	text := strings.TrimSpace(string(reason[:min(len(reason), maxReason)]))
	j.asked = worker.DeadLetter(errors.New(cmp.Or(text, "the job gave no reason")))
	return http.StatusNoContent, nil
}

func (j *runningJob) note(text []byte) (int, []byte) {
	worker.Note(j.ctx, strings.TrimSpace(string(text)))
	if j.ctx.Err() != nil {
		j.stop = context.Cause(j.ctx)
		return refusal(http.StatusGone, j.stop)
	}
	return http.StatusNoContent, nil
}

func (j *runningJob) deferRun(delay []byte) (int, []byte) { return j.askForDelay(delay, worker.Defer) }

func (j *runningJob) retryAfter(delay []byte) (int, []byte) {
	return j.askForDelay(delay, func(d time.Duration) error { return worker.RetryAfter(d, errors.New("the job asked for it")) })
}

// askForDelay takes a bare number as seconds, as HTTP's Retry-After does.
func (j *runningJob) askForDelay(body []byte, result func(time.Duration) error) (int, []byte) {
	text := setting.Clean(string(body))
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	delay, err := setting.Duration(text)
	if err != nil { // which is logged, and so does not quote the body
		return refusal(http.StatusBadRequest, fmt.Errorf("the body is not a delay: %w, or a number of seconds", err))
	}
	j.asked = result(delay)
	return http.StatusNoContent, nil
}

// jobTransport tells a web application its job's URL and key.
type jobTransport struct {
	http.RoundTripper
	requests context.Context // whose end hangs up. A job's cancellation does not
}

func (t jobTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	job := jobOf(r.Context())
	r = r.Clone(t.requests)
	r.Header.Set("X-Holdfast-Job-Url", job.url)
	r.Header.Set("X-Holdfast-Job-Key", mime.BEncoding.Encode("utf-8", job.key))
	reply, err := t.RoundTripper.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if reasons := reply.Header.Values("X-Holdfast-Dead-Letter"); len(reasons) > 0 { // for one on another host, which cannot reach the URL
		job.mu.Lock()
		defer job.mu.Unlock()
		job.deadLetter([]byte(reasons[0]))
	}
	return reply, nil
}
