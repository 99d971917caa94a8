//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestExitCodesSettleMessagesAndTheLogIsJSON(t *testing.T) {
	l := newLab(t).listen()
	done, discarded, retried := l.queue.Send("0"), l.queue.Send("86"), l.queue.Send("1")
	p := l.start("-log-format json -log-level debug -retry-delay 1h", "sh", "-c", `exit "$(cat)"`)
	l.awaitText(&l.stderr, "job failed")
	p.stop()

	assert.Equal(t, sqsemu.Deleted, l.queue.Fate(done).State)
	assert.Equal(t, sqsemu.Deleted, l.queue.Fate(discarded).State)
	require.Len(t, l.queue.Fate(retried).Changes, 1)
	assert.Equal(t, time.Hour, l.queue.Fate(retried).Changes[0].Timeout)

	assert.Regexp(t, `"msg":"job succeeded","queue":"jobs",.*"took":"[0-9.]+m?s","sent_at":"20[^"]+Z","seconds":[0-9.]+}`, l.stderr.String())
	last := map[string]string{}
	for text := range strings.Lines(l.stderr.String()) {
		var line struct {
			Msg string
			ID  string `json:"message_id"`
		}
		require.NoError(t, json.Unmarshal([]byte(text), &line), text)
		last[line.ID] = line.Msg
	}
	assert.Equal(t, map[string]string{done: "job succeeded", discarded: "job discarded", retried: "job failed", "": "stopped"}, last)
}

func TestPostDeliversWhatSNSWrappedAndHealthAnswers(t *testing.T) {
	l := newLab(t).listen()
	app := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(&l.stdout, "%s %s %s %s", r.URL, r.Header.Get("X-Aws-Sqsd-Queue"), r.Header.Get("Content-Type"), body)
	}))
	defer app.Close()
	l.queue.Send(`{"Type": "Notification", "MessageId": "1", "Timestamp": "2026-03-01T10:00:00Z",
		"TopicArn": "arn:aws:sns:us-east-1:123456789012:orders", "Message": "größe"}`)
	p := l.start("-queue " + l.queue.ARN + " -envelope sns -content-type text/plain -health 0 -post " + app.URL + "/work")
	l.awaitEmpty()
	assert.Equal(t, "/work jobs text/plain größe", l.stdout.String())

	status, report := l.get("/healthz")
	assert.Equal(t, http.StatusOK, status)
	assert.JSONEq(t, `{"healthy": true, "protection": "none", "protected": false, "yielding": false}`, report)
	p.stop()
}

func TestProgramGetsEachS3RecordAndNoTestEvent(t *testing.T) {
	l := newLab(t).listen()
	l.queue.Send(`{"Service": "Amazon S3", "Event": "s3:TestEvent"}`)
	l.queue.Send(`{"Records": [{"eventName": "ObjectCreated:Put", "eventTime": "2026-03-01T10:00:00.000Z", "awsRegion": "us-east-1",
		"s3": {"bucket": {"name": "photos"}, "object": {"key": "red+flower%2B1.jpg", "size": 7, "eTag": "e", "sequencer": "0A"}}}]}`)
	p := l.start("-envelope s3", "cat")
	l.awaitEmpty()
	p.stop()
	assert.JSONEq(t, `{"name": "ObjectCreated:Put", "time": "2026-03-01T10:00:00Z", "region": "us-east-1", "bucket": "photos",
		"key": "red flower+1.jpg", "size": 7, "versionId": "", "eTag": "e", "sequencer": "0A"}`, l.stdout.String())
}

func TestProgramGetsAnEventsDetailAndIsToldItsType(t *testing.T) {
	l := newLab(t).listen()
	l.queue.Send(`{"version": "0", "id": "1", "detail-type": "Order $(placed)", "source": "shop", "detail": {"id": 7}}`)
	p := l.start("-envelope EventBridge", "sh", "-c", `echo "$HOLDFAST_EVENT_SOURCE, $HOLDFAST_EVENT_DETAIL_TYPE: $(cat)"`)
	l.awaitEmpty()
	p.stop()
	assert.Equal(t, "shop, Order $(placed): {\"id\": 7}\n", l.stdout.String())
}

func TestWhatCannotWorkIsAnErrorBeforeAnyReceive(t *testing.T) {
	testenv.Slow(t)
	l := newLab(t).listen()
	l.queue.Send("job")
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()

	for _, tc := range []struct {
		flags, program string
		code           int
		cause          string
	}{
		{"", "./no-such-job", exitUsage, "cannot run the program: "},
		{"", "./Config.sh", exitUsage, `"./Config.sh"`},
		{"-warmup ./no-such-job", "cat", exitUsage, "holdfast-run: -warmup: "},
		{"-post localhost:1", "", exitUsage, "does not start with http://"},
		{"-min-lease 2m -max-lease 1m", "cat", exitUsage, "holdfast-run: -min-lease is 2m0s, which is above -max-lease"},
		{"-concurrency 100001", "cat", exitUsage, `-concurrency is "100001": want 1 to 100000`},
		{"-payload-bucket s3://big/key", "cat", exitUsage, `"s3://big/key" is not a bucket`},
		{"-post http://127.0.0.1:1 -ready /up", "./no-such-app", exitUsage, "cannot run the application"},
		{"-ready /up", "cat", exitUsage, "-ready: want a URL"},
		{"-linger soon", "cat", exitUsage, `-linger is "soon"`},
		{"-queue missing", "cat", exitFailed, "missing"},
		{"-protect ecs", "cat", exitFailed, "ECS"},
		{"-protect pod", "cat", exitFailed, "Kubernetes"},
		{"-health " + taken.Addr().String(), "cat", exitFailed, "-health: listen"},
		{"-warmup false", "cat", exitFailed, "exit status 1"},
		{"-h", "", exitOK, ""},
	} {
		before := len(l.stderr.String())
		l.start(tc.flags, strings.Fields(tc.program)...).requireExit(tc.code)
		assert.Contains(t, l.stderr.String()[before:], tc.cause)
	}
	assert.Contains(t, l.stdout.String(), "$HOLDFAST_JOB_TIMEOUT")
	assert.Zero(t, l.cloud.Calls()["sqs:ReceiveMessage"])
}

func TestStopLetsTheJobFinishThroughARepeatedSIGTERM(t *testing.T) {
	l := newLab(t).listen()
	first, second := l.queue.Send("first"), l.queue.Send("second")
	p := l.start("", "sh", "-c", gated+"; sleep 0.1")
	l.awaitText(&l.stdout, "ready")
	p.signal(os.Interrupt)
	l.awaitText(&l.stderr, "stopping")
	p.signal(syscall.SIGTERM)
	l.openGate()
	p.requireExit(exitOK)

	assert.Equal(t, sqsemu.Deleted, l.queue.Fate(first).State)
	assert.Empty(t, l.queue.Fate(second).Receives)
}

func TestStopSignalLetsTheProgramCheckpoint(t *testing.T) {
	l := newLab(t).listen()
	id := l.queue.Send("job")
	p := l.start("-stop-signal USR1 -shutdown-grace 1h", "sh", "-c", "trap 'echo saved; exit 1' USR1; "+gated)
	l.awaitText(&l.stdout, "ready")
	p.stop()

	assert.Equal(t, "ready\nsaved\n", l.stdout.String())
	assert.Equal(t, sqsemu.Visible, l.queue.Fate(id).State)
}

func TestSecondCtrlCKillsTheJobAndWaitsForNoReply(t *testing.T) {
	l := newLab(t).listen()
	id := l.queue.Send("job")
	p := l.start("-shutdown-grace 1h", "sh", "-c", "trap '' TERM; sleep 100 & echo ready; wait")
	l.awaitText(&l.stdout, "ready")
	l.cloud.Fail(emulator.Fault{ReplyDelay: emulator.Forever})
	p.signal(os.Interrupt)
	l.awaitText(&l.stderr, "stopping")
	p.signal(os.Interrupt)
	p.requireExit(exitAborted)

	assert.NotEqual(t, sqsemu.Deleted, l.queue.Fate(id).State)
}
