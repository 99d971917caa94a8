//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/track"
)

// standIn is supervised as the application, whose requests the test answers. Like a real one, it has a child.
const standIn = `trap 'echo ended; exit' TERM; sleep 100 & echo $$ >pid.new; mv pid.new pid; wait`

// supervised is ready once standIn runs, and gives each job to h.
func (l *lab) supervised(flags string, h http.HandlerFunc) child {
	url := l.application(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/ready" {
			h(w, r)
		} else if _, err := os.Stat(filepath.Join(l.dir, "pid")); err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	return l.start(flags+" -ready /ready -post "+url, "sh", "-c", standIn)
}

func TestStopEndsTheApplicationAfterItsLastJob(t *testing.T) {
	l := newLab(t).listen()
	id := l.queue.Send("job")
	p := l.supervised("-shutdown-grace 1h", func(http.ResponseWriter, *http.Request) {
		fmt.Fprintln(&l.stdout, "started")
		l.awaitText(&l.stderr, "stopping")
		fmt.Fprintln(&l.stdout, "finished")
	})
	l.awaitText(&l.stdout, "started")
	p.stop()

	assert.Equal(t, "started\nfinished\nended\n", l.stdout.String())
	assert.Equal(t, sqsemu.Deleted, l.queue.Fate(id).State)
}

func TestApplicationThatIsKilledMidJobFailsItAndLeavesNoProcess(t *testing.T) {
	l := newLab(t).listen()
	id := l.queue.Send("job")
	p := l.supervised("-copies -shutdown-grace 0", func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		status, _ := send(t, http.MethodPost, r.Header.Get("X-Holdfast-Job-Url")+"/checkpoint", "half")
		fmt.Fprintln(&l.stdout, "checkpoint", status)
		<-r.Context().Done()
	})
	l.awaitText(&l.stdout, "checkpoint 204")
	text, err := os.ReadFile(filepath.Join(l.dir, "pid"))
	require.NoError(t, err)
	var pid int
	_, err = fmt.Sscan(string(text), &pid)
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	p.requireExit(exitFailed)

	assert.Contains(t, l.stderr.String(), `msg="job failed"`)
	assert.Contains(t, l.stderr.String(), "the application has exited: signal: killed")
	assert.Equal(t, 1, l.queue.Depth().Unsettled())
	assert.Len(t, l.queue.Fate(id).Receives, 1)
}

func TestApplicationThatExitsWhileLoadingIsAnErrorEvenWithZero(t *testing.T) {
	l := newLab(t).listen()
	l.queue.Send("job")
	l.start("-post http://127.0.0.1:1/jobs -ready /ready", "true").requireExit(exitFailed)
	assert.Contains(t, l.stderr.String(), "the application has exited: exit status 0")
	assert.Zero(t, l.cloud.Calls()["sqs:ReceiveMessage"])
}

func TestJobThatAUserCancelsIsNotOverdueBeforeItsTimeout(t *testing.T) {
	for cause, want := range map[error]time.Duration{worker.ErrStalled: answerGrace, track.ErrCancelled: time.Hour + answerGrace} {
		synctest.Test(t, func(t *testing.T) {
			job, end := context.WithTimeout(t.Context(), time.Hour)
			defer end()
			job, cancel := context.WithCancelCause(job)
			cancel(cause)
			began := time.Now()
			overdue, _ := new(application).awaitAnswer(job, nil)
			assert.True(t, overdue)
			assert.Equal(t, want, time.Since(began), cause)
		})
	}
}
