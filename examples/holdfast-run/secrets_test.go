//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/dynamoemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

// marker stands for a secret. It is a number, so that it can stand wherever JSON has a value.
const marker = "4929173355"

// withCredentials puts the marker in every part of a URL that may be a credential.
func withCredentials(url, path string) string {
	return strings.Replace(url, "://", "://u"+marker+":p"+marker+"@", 1) + path + "?token=" + marker + "#" + marker
}

// failing is an application that checkpoints the marker, and then fails as the body's first word says.
func (l *lab) failing() string {
	return l.application(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		echo := fmt.Sprint(r.URL, " ", string(body))
		way, _, _ := strings.Cut(string(body), " ")
		url := r.Header.Get("X-Holdfast-Job-Url")
		if r.Method == http.MethodGet {
			way = strings.TrimPrefix(r.URL.Path, "/")
		} else {
			send(l.t, http.MethodPost, url+"/checkpoint", marker)
		}
		switch way {
		case "ready":
			return
		case "redirect":
			http.Redirect(w, r, "/login?next="+marker, http.StatusFound)
			return
		case "retry-after":
			w.Header().Set("Retry-After", "x"+marker)
		case "hang-up":
			panic(http.ErrAbortHandler)
		case "not-http", "bad-header", "bad-chunk":
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			start := map[string]string{"bad-header": "HTTP/1.1 200 OK\r\n", "bad-chunk": "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"}
			fmt.Fprint(conn, start[way], marker, "x\r\n\r\n")
			return
		case "bad-calls":
			for _, path := range []string{"/retry-after", "/defer", "/" + marker} {
				send(l.t, http.MethodPost, url+path, echo)
			}
			send(l.t, http.MethodPost, url+"/checkpoint", strings.Repeat(marker, 2000))
		case "timeout":
			for stillWanted(url) {
				time.Sleep(20 * time.Millisecond)
			}
		}
		http.Error(w, echo, http.StatusInternalServerError)
	})
}

func TestNoFailureShowsABodyACredentialOrACheckpoint(t *testing.T) {
	testenv.Slow(t)
	const (
		failed = "job failed"
		sns    = `{"Type": "Notification", "MessageId": "1", "Timestamp": "2026-03-01T10:00:00Z", "TopicArn": "arn:aws:sns:us-east-1:123456789012:t", `
		event  = `{"version": "0", "id": "1", "detail-type": "Order", "source": "shop", `
		class  = `["software.amazon.payloadoffloading.PayloadS3Pointer", `
	)
	job := func(way string) []string { return []string{way + " " + marker} }
	post := func(l *lab) string { return " -post " + withCredentials(l.failing(), "/jobs") }
	flags := func(text string) func(*lab) string { return func(*lab) string { return text } }
	posting := func(text string) func(*lab) string { return func(l *lab) string { return text + post(l) } }
	ready := func(path string) func(*lab) string {
		return func(l *lab) string { return "-ready " + withCredentials(l.failing(), path) }
	}
	for name, c := range map[string]struct {
		flags  func(*lab) string
		script string // whose standard error is its own affair in the log, and nowhere else
		bodies []string
		await  string // in the log: for failed, once for each body
	}{
		"exit code":    {flags(""), "exit 1", job(""), failed},
		"discard":      {flags(""), "exit 86", job(""), "job discarded"},
		"killed":       {flags(""), "kill -9 $$", job(""), failed},
		"timeout":      {flags("-job-timeout 100ms"), "sleep 100", job(""), failed},
		"stall":        {flags("-stall-timeout 100ms"), "sleep 100", job(""), failed},
		"dead letter":  {flags("-retry-delay 0 -retry-for 1s"), "exit 1", job(""), "dead"},
		"open breaker": {flags("-failure-threshold 2"), "cat >&2; exit 1", []string{marker, marker, marker}, "breaker"},

		"replies":            {posting(""), "", append(job("500"), "redirect "+marker, "retry-after "+marker, "bad-calls "+marker), failed},
		"broken replies":     {posting(""), "", append(job("hang-up"), "not-http "+marker, "bad-header "+marker, "bad-chunk "+marker), failed},
		"reply's breaker":    {posting("-failure-threshold 1"), "", append(job("not-http"), "500 "+marker), "breaker"},
		"reply's timeout":    {posting("-job-timeout 200ms"), "", job("timeout"), failed},
		"with no copies":     {posting("-copies=false"), "", job("500"), failed},
		"copies are denied":  {func(l *lab) string { l.cloud.Deny("sqs:SendMessage"); return post(l) }, "", job("500"), "sqs:SendMessage"},
		"deletes are denied": {func(l *lab) string { l.cloud.Deny("sqs:DeleteMessageBatch"); return "" }, "true", job(""), "sqs:DeleteMessage"},
		"no server":          {flags("-job-timeout 200ms -post " + withCredentials(testenv.Nowhere, "/jobs")), "", job(""), failed},
		"no ready server":    {flags("-ready " + withCredentials(testenv.Nowhere, "/ready")), "true", nil, "not ready yet"},
		"ready by a path":    {flags("-ready /ready -post " + withCredentials(testenv.Nowhere, "/jobs")), "", nil, "not ready yet"},
		"ready fails":        {ready("/500"), "true", nil, "not ready"},
		"ready is no HTTP":   {ready("/not-http"), "true", nil, "not ready"},

		"SNS":         {flags("-envelope sns"), "exit 1", []string{sns + `"Message": ` + marker + `x}`, sns + `"Message": "", "MessageAttributes": {"a": {"Type": "Binary", "Value": "!` + marker + `"}}}`}, failed},
		"EventBridge": {flags("-envelope eventbridge"), "exit 1", []string{marker, `{"` + marker + `": 1}`, event + `"time": "` + marker + `", "detail": ` + marker + `x}`}, failed},
		"S3":          {flags("-envelope s3"), "exit 1", []string{marker, `{"Records": ` + marker + `}`, `{"Records": [{"eventTime": "` + marker + `", "s3": {"object": {"size": "` + marker + `"}}}]}`}, failed},
		"payload":     {flags("-payload-bucket big"), "exit 1", []string{class + marker + `]`, class + `{"s3BucketName": ` + marker + `}]`}, failed},

		"tracked":         {func(l *lab) string { dynamoemu.New(l.cloud, "table"); return "-track dynamodb:table" + post(l) }, "", job("500"), failed},
		"no PostgreSQL":   {flags("-track postgres://app:" + marker + "@127.0.0.1:1/jobs"), "true", job(""), "connection refused"},
		"password option": {flags("-track postgres://127.0.0.1:1/jobs?user=app&password=" + marker), "true", job(""), "connection refused"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			flags := c.flags(l)
			l.listen()
			for _, body := range c.bodies {
				l.queue.Send(body)
			}
			var program []string
			if c.script != "" {
				program = []string{"sh", "-c", c.script}
			}
			p := l.start("-health 0 -retry-delay 1h "+flags, program...)
			l.await(c.await, func() bool {
				n := strings.Count(l.stderr.String(), c.await)
				return n > 0 && (c.await != failed || n >= len(c.bodies))
			})
			for _, path := range []string{"/healthz", "/status", "/metrics"} {
				_, page := l.get(path)
				assert.NotContains(t, page, marker, path)
			}
			p.stop()
			if !strings.Contains(c.script, ">&2") {
				assert.NotContains(t, l.stderr.String(), marker)
			}
		})
	}
}

func TestNoRefusalOfAFlagShowsACredential(t *testing.T) {
	testenv.Slow(t)
	l := newLab(t).listen()
	for _, flags := range []string{
		"-post " + withCredentials("ftp://localhost", "/"), "-post " + withCredentials("http://localhost:port", "/"), "-post http://u:" + marker + "/x@localhost",
		"-ready " + withCredentials("ftp://localhost", "/") + " -post http://127.0.0.1:1",
		"-track postgres://app:" + marker + "@127.0.0.1:port/jobs -post http://127.0.0.1:1",
		"-track postgres://app:" + marker + "/x@127.0.0.1:1/jobs -post http://127.0.0.1:1",
		"-track mysql://app:" + marker + "@127.0.0.1:1/jobs -post http://127.0.0.1:1",
		"-track= postgres://app:" + marker + "@127.0.0.1:1/jobs -post http://127.0.0.1:1",
	} {
		l.start(flags).requireExit(exitUsage)
	}
	l.start("-track postgres://app:" + marker + "@127.0.0.1:1/jobs -h").requireExit(exitOK)
	assert.NotContains(t, l.stdout.String()+l.stderr.String(), marker)
}

func TestApplicationThatEndsShowsNoBodyAndNoCheckpoint(t *testing.T) {
	testenv.Slow(t)
	l := newLab(t).listen()
	l.queue.Send("fatal checkpoints " + marker)
	l.startApplication("").requireExit(exitFailed)
	require.Contains(t, l.stderr.String(), "job failed")
	assert.NotContains(t, l.stderr.String(), marker)
}

func TestStallIsNamedInWordsAndNotByAFieldOfGos(t *testing.T) {
	l := newLab(t).listen()
	l.queue.Send("job")
	p := l.start("-stall-timeout 100ms -retry-delay 1h", "sleep", "100")
	l.awaitText(&l.stderr, "no progress")
	p.stop()
	assert.NotContains(t, l.stderr.String(), "StallTimeout")
}

func TestFailuresLineHasItsMessagesIDAndTheLastOfStandardError(t *testing.T) {
	l := newLab(t).listen()
	id := l.queue.Send("job")
	p := l.start("-retry-delay 1h", "sh", "-c", `printf 'Traceback\n\033[31mKeyError: scene\n' >&2; exit 1`)
	l.awaitText(&l.stderr, "job failed")
	p.stop()
	assert.Regexp(t, `msg="job failed".*exit status 1.*Traceback\\n\\x1b\[31mKeyError: scene`, l.stderr.String())
	assert.Regexp(t, `msg="job failed".* message_id=`+id, l.stderr.String())
}
