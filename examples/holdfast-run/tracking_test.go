//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/dynamoemu"
	"github.com/holdfast/holdfast/internal/trackstore"
	"github.com/holdfast/holdfast/worker/producer"
	"github.com/holdfast/holdfast/worker/track"
)

// tracked gives the lab the table "table", and returns what a user's own service would have for it.
func (l *lab) tracked() (submit func(key, body string), _ *track.Tracker) {
	dynamoemu.New(l.cloud, "table")
	l.listen()
	store, err := trackstore.Open("dynamodb:table", l.cloud.Config())
	require.NoError(l.t, err)
	tracker, err := track.New(store, track.Config{Name: "jobs"})
	require.NoError(l.t, err)
	sender, err := producer.New(sqs.NewFromConfig(l.cloud.Config()), l.queue.URL)
	require.NoError(l.t, err)
	return func(key, body string) {
		_, err := sender.Send(l.t.Context(), producer.Job{Key: key, Body: body})
		require.NoError(l.t, err)
	}, tracker
}

func TestTrackedProgramRunsEachKeyOnceAndIsToldIt(t *testing.T) {
	l := newLab(t)
	submit, tracker := l.tracked()
	submit("order 7", "job")
	submit("order 7", "job")
	id := l.queue.Send("no key")
	p := l.start("-track dynamodb:table", "sh", "-c", `echo "$HOLDFAST_JOB_KEY"`)
	l.awaitEmpty()
	p.stop()

	assert.ElementsMatch(t, []string{"order 7\n", id + "\n", ""}, strings.SplitAfter(l.stdout.String(), "\n"))
	job, err := tracker.Job(t.Context(), "order 7")
	require.NoError(t, err)
	assert.Equal(t, track.Done, job.State)
}

func TestTrackedEventOfSeveralObjectsIsOneJob(t *testing.T) {
	l := newLab(t)
	submit, _ := l.tracked()
	const record = `{"eventName": "ObjectCreated:Put", "s3": {"bucket": {"name": "photos"}, "object": {"key": %q}}}`
	submit("event", fmt.Sprintf(`{"Records": [`+record+","+record+"]}", "a", "b"))
	p := l.start("-track dynamodb:table -envelope s3", "cat")
	l.awaitEmpty()
	p.stop()
	assert.Equal(t, 2, strings.Count(l.stdout.String(), "photos"), "%s", &l.stderr)
	assert.Empty(t, l.dead.Fates())
}

func TestMissingTableIsAnErrorBeforeAnyReceive(t *testing.T) {
	l := newLab(t)
	l.tracked()
	l.start("-track dynamodb:other", "cat").requireExit(exitFailed)
	l.start("-track mysql://localhost", "cat").requireExit(exitUsage)
	assert.Equal(t, 2, strings.Count(l.stderr.String(), "-track: "), "%s", &l.stderr)
	assert.Zero(t, l.cloud.Calls()["sqs:ReceiveMessage"])
}

func TestWebApplicationsNoteAndDeferralShowInStatusAndInTheTracker(t *testing.T) {
	l := newLab(t)
	submit, tracker := l.tracked()
	submit("größe", "job")
	p := l.start("-track dynamodb:table -health 0 -post " + l.application(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		url := r.Header.Get("X-Holdfast-Job-Url")
		status, _ := send(t, http.MethodPost, url+"/note", "frame 7 of 100\n")
		assert.Equal(t, http.StatusNoContent, status)
		_, page := l.get("/status")
		assert.Contains(t, page, `"note":"frame 7 of 100"`)
		assert.Equal(t, "=?utf-8?b?Z3LDtsOfZQ==?=", r.Header.Get("X-Holdfast-Job-Key"))
		status, _ = send(t, http.MethodPost, url+"/defer", "10min")
		assert.Equal(t, http.StatusNoContent, status)
	}))
	l.await("the job to wait", func() bool {
		_, page := l.get("/status")
		_, metrics := l.get("/metrics")
		return strings.Contains(page, `"state":"deferred"`) && strings.Contains(metrics, `holdfast_jobs_finished_total{outcome="deferred",queue="jobs"} 1`)
	})
	waiting := l.queueStatus().Waiting
	require.Len(t, waiting, 1)
	assert.WithinDuration(t, time.Now().Add(10*time.Minute), waiting[0].NextRun, patience)
	p.stop()

	job, err := tracker.Job(t.Context(), "größe")
	require.NoError(t, err)
	assert.Equal(t, []string{"waiting", "frame 7 of 100", ""}, []string{string(job.State), job.Note, job.LastError})
	assert.Equal(t, 1, l.queue.Depth().Unsettled())
	assert.NotContains(t, l.stderr.String(), "job failed")
}
