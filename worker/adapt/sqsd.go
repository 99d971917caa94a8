package adapt

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/holdfast/holdfast/internal/queueref"
	"github.com/holdfast/holdfast/internal/redact"
	"github.com/holdfast/holdfast/worker"
)

// The attributes of a periodic task's message.
const (
	taskPath = "beanstalk.sqsd.path"
	taskName = "beanstalk.sqsd.task_name"
	taskTime = "beanstalk.sqsd.scheduled_time"
)

const (
	// taskBody is the body of a periodic task's message, since SQS allows no empty one. It is not posted.
	taskBody = "elasticbeanstalk scheduled job"
	// taskTimeLayout is how Beanstalk writes a periodic task's time in its message.
	taskTimeLayout = "2006-01-02 15:04:05 UTC"
)

// sqsd writes requests as Elastic Beanstalk's worker daemon, aws-sqsd, does.
type sqsd struct {
	target             *url.URL
	queue, contentType string
	periodic           bool
}

// newSqsd returns a handler that passes each message's request to send, and judges the reply.
func newSqsd(target *url.URL, cfg HTTPConfig, send func(*http.Request) (*reply, error)) (worker.Handler, error) {
	d := sqsd{target: target, contentType: cmp.Or(strings.TrimSpace(cfg.ContentType), "application/json"), periodic: cfg.PeriodicTasks}
	if kind, _, err := mime.ParseMediaType(d.contentType); err != nil || !strings.Contains(kind, "/") || strings.ContainsFunc(d.contentType, unicode.IsControl) {
		return nil, fmt.Errorf("adapt: the content type is %q: want a media type, such as text/plain", cfg.ContentType)
	}
	if cfg.Queue != "" {
		ref, err := queueref.Parse(cfg.Queue)
		if err != nil {
			return nil, fmt.Errorf("adapt: the queue %w", err)
		}
		d.queue = ref.Name
	}
	return func(ctx context.Context, m *worker.Message) error {
		r, err := d.request(withMessage(ctx, m), m)
		if err != nil {
			return fmt.Errorf("adapt: %w", err)
		}
		got, err := send(r)
		if err != nil {
			return withCancellation(ctx, err)
		}
		if got.status/100 == 2 {
			return nil
		}
		cmp.Or(cfg.Logger, slog.Default()).DebugContext(ctx, "the application refused a job",
			"message_id", m.ID, "status", got.status, "reply", string(got.text))
		return withCancellation(ctx, got.failure(time.Now()))
	}, nil
}

// withCancellation adds to err why the job was cancelled, if it was.
func withCancellation(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); cause != nil && !errors.Is(err, cause) {
		return fmt.Errorf("%w, after the job was cancelled: %w", err, cause)
	}
	return err
}

func (d sqsd) request(ctx context.Context, m *worker.Message) (*http.Request, error) {
	target, err := d.route(m)
	if err != nil {
		return nil, err
	}
	attributes, err := flatten(m)
	if err != nil {
		return nil, err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), http.NoBody)
	if err != nil {
		return nil, redact.HTTPError(err)
	}
	r.GetBody = func() (io.ReadCloser, error) { return http.NoBody, nil }
	if _, isTask := m.Attributes[taskPath]; !isTask || m.Body != taskBody {
		setBody(r, Body(ctx, m))
	}
	set := func(name, value string) {
		if value != "" {
			r.Header.Set(name, headerValue(value))
		}
	}
	set("User-Agent", "aws-sqsd/1.1") // by which frameworks know a job from a visitor
	set("Content-Type", d.contentType)
	set("X-Aws-Sqsd-Msgid", m.ID)
	set("X-Aws-Sqsd-Queue", d.queue)
	set("X-Aws-Sqsd-Path", target.Path)
	set("X-Aws-Sqsd-Receive-Count", strconv.Itoa(m.ReceiveCount))
	set("X-Aws-Sqsd-Sender-Id", m.Raw.Attributes["SenderId"])
	set("X-Holdfast-Last-Attempt", strconv.FormatBool(m.LastAttempt))
	set("X-Amzn-Trace-Id", m.Raw.Attributes["AWSTraceHeader"])
	if ms, err := strconv.ParseInt(m.Raw.Attributes["ApproximateFirstReceiveTimestamp"], 10, 64); err == nil {
		set("X-Aws-Sqsd-First-Received-At", time.UnixMilli(ms).UTC().Format(time.RFC3339))
	}
	if !m.SentAt.IsZero() {
		set("X-Aws-Sqsd-Sent-At", m.SentAt.UTC().Format(time.RFC3339))
	}
	if d.periodic {
		set("X-Aws-Sqsd-Taskname", aws.ToString(m.Attributes[taskName].StringValue))
		set("X-Aws-Sqsd-Scheduled-At", scheduledAt(aws.ToString(m.Attributes[taskTime].StringValue)))
	}
	for _, fact := range envelopeFacts(ctx) {
		set("X-Holdfast-"+fact.name, fact.value)
	}
	for _, a := range attributes {
		set("X-Aws-Sqsd-Attr-"+sanitize(a.name, "-."), a.value)
		if name, value, needed := a.portableHeader(); needed {
			r.Header.Set("X-Holdfast-Attr-"+name, value)
		}
	}
	return r, nil
}

// setBody gives r a body of known length, which GetBody returns again from its start.
func setBody(r *http.Request, body *io.SectionReader) {
	if r.ContentLength = body.Size(); r.ContentLength > 0 {
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(body, 0, body.Size())), nil }
		r.Body = io.NopCloser(body)
	}
}

// scheduledAt returns Beanstalk's time in RFC 3339, and any other text as it is.
func scheduledAt(text string) string {
	if t, err := time.Parse(taskTimeLayout, strings.TrimSpace(text)); err == nil {
		return t.Format(time.RFC3339)
	}
	return text
}

func (d sqsd) route(m *worker.Message) (*url.URL, error) {
	path, chosen := m.Attributes[taskPath]
	switch {
	case !chosen:
		return d.target, nil
	case !d.periodic:
		return nil, errors.New("the message chooses its own path with the attribute " + taskPath + ": turn on periodic tasks to allow that")
	}
	return onPath(d.target, aws.ToString(path.StringValue))
}

// onPath returns base with another path and query, and never another host.
func onPath(base *url.URL, path string) (*url.URL, error) {
	path = strings.TrimSpace(path)
	ref, err := url.ParseRequestURI(path)
	if err != nil || !strings.HasPrefix(path, "/") {
		return nil, errors.New("the path is malformed: want one like /jobs")
	}
	ref.Scheme, ref.User, ref.Host = base.Scheme, base.User, base.Host
	return ref, nil
}

// headerValue returns v itself if HTTP carries it unchanged, and otherwise as an
// RFC 2047 word. Text that looks like such a word is encoded too, so that
// decoding is never a guess. [mime.WordEncoder] would leave that, and outer spaces, alone.
func headerValue(v string) string {
	if !strings.ContainsFunc(v, unicode.IsControl) && strings.TrimSpace(v) == v && !strings.HasPrefix(v, "=?") {
		return v
	}
	return encodedWord(v)
}

func encodedWord(v string) string {
	return "=?utf-8?b?" + base64.StdEncoding.EncodeToString([]byte(v)) + "?="
}

// portableHeader returns the attribute in a form that every server passes on. It is needed if Beanstalk's form is
// not such a one: servers drop names with underscores or dots, and WSGI reads values as Latin-1. Other
// attributes are not sent twice, since servers limit the size of a request's headers.
func (a attribute) portableHeader() (name, value string, needed bool) {
	name, value = strings.ReplaceAll(sanitize(a.name, ""), "_", "-"), headerValue(a.value)
	if strings.ContainsFunc(value, func(r rune) bool { return r > unicode.MaxASCII }) {
		return name, encodedWord(a.value), true
	}
	return name, value, name != a.name && value != ""
}
