//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestTheManualsShellScriptMovesAndRepeatsNoStep(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("curl is not installed")
	}
	testenv.Slow(t)
	l := newLab(t).listen()
	l.write("job.sh", sample(t, "sh", "/checkpoint"))
	l.write("render-frame", "#!/bin/sh\necho frame $1\n[ $1 != 3 ] || { "+gated+"; }\n")
	l.queue.Send("job")
	first := l.start("-copies -shutdown-grace 1h", "./job.sh")
	l.awaitText(&l.stdout, "ready")
	first.signal(syscall.SIGTERM)
	l.awaitText(&l.stderr, "stopping")
	l.openGate()
	first.requireExit(exitOK)
	require.Equal(t, "frame 1\nframe 2\nframe 3\nready\n", l.stdout.String())

	second := l.start("-copies", "./job.sh")
	l.awaitEmpty()
	second.stop()
	assert.Contains(t, l.stdout.String(), "ready\nframe 4\n")
	assert.Equal(t, 100, strings.Count(l.stdout.String(), "frame"))
}

func TestWebApplicationThatIsToldToMoveAndAnswers200GoesOnElsewhere(t *testing.T) {
	const state = "\x00\xff\r\n$(step) 1\n"
	l := newLab(t).listen()
	l.queue.Send("job")
	url := l.application(func(_ http.ResponseWriter, r *http.Request) {
		checkpoint := r.Header.Get("X-Holdfast-Job-Url") + "/checkpoint"
		_, saved := send(t, http.MethodGet, checkpoint, "")
		fmt.Fprintf(&l.stdout, "from %q\n", saved)
		for status := http.StatusNoContent; saved == "" && status == http.StatusNoContent; time.Sleep(20 * time.Millisecond) {
			status, _ = send(t, http.MethodPost, checkpoint, state)
			assert.Contains(t, []int{http.StatusNoContent, http.StatusConflict}, status)
		}
	})
	first := l.start("-copies -shutdown-grace 1h -post " + url)
	l.awaitText(&l.stdout, "from")
	first.stop()
	second := l.start("-post " + url)
	l.awaitEmpty()
	second.stop()
	assert.Equal(t, fmt.Sprintf("from \"\"\nfrom %q\n", state), l.stdout.String())
}

func TestJobChoosesItsDelayOrTheDeadLetterQueue(t *testing.T) {
	l := newLab(t).listen()
	later := l.queue.Send("/retry-after 90 min")
	seconds := l.queue.Send("/retry-after 600\n")
	l.queue.Send("/dead-letter no such scene")
	l.queue.Send("header unreadable")
	p := l.start("-copies -post " + l.application(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		path, text, _ := strings.Cut(string(body), " ")
		if path == "header" {
			w.Header().Set("X-Holdfast-Dead-Letter", text)
			return
		}
		status, _ := send(t, http.MethodPost, r.Header.Get("X-Holdfast-Job-Url")+path, text)
		assert.Equal(t, http.StatusNoContent, status)
	}))
	l.await("two dead letters", func() bool { return l.dead.Depth().Unsettled() == 2 })
	p.stop()

	for id, want := range map[string]time.Duration{later: 90 * time.Minute, seconds: 10 * time.Minute} {
		changes := l.queue.Fate(id).Changes
		require.NotEmpty(t, changes)
		assert.Equal(t, want, changes[len(changes)-1].Timeout)
	}
	assert.Equal(t, 2, l.queue.Depth().Unsettled())
	assert.Contains(t, l.stderr.String(), "no such scene")
	assert.Contains(t, l.stderr.String(), "unreadable")
}

func TestCallsThatCannotWorkSayWhyAndChangeNothing(t *testing.T) {
	l := newLab(t).listen()
	id := l.queue.Send("job")
	p := l.start("-copies=false", "sh", "-c", "echo $HOLDFAST_JOB_URL; "+gated)
	l.awaitText(&l.stdout, "ready")
	url := strings.Fields(l.stdout.String())[0]
	for _, tc := range []struct {
		method, path, body string
		status             int
		cause              string
	}{
		{http.MethodPost, "/checkpoint", "", http.StatusNoContent, ""},
		{http.MethodPost, "/checkpoint", "7", http.StatusBadRequest, "checkpoint"},
		{http.MethodPut, "/checkpoint", strings.Repeat("x", maxCallBody+1), http.StatusBadRequest, "too large"},
		{http.MethodPost, "/retry-after", "soon", http.StatusBadRequest, "not a delay"},
		{http.MethodGet, "/dead-letter", "", http.StatusNotFound, "POST it"},
		{http.MethodPost, "X/dead-letter", "", http.StatusGone, "has ended"},
	} {
		status, reply := send(t, tc.method, url+tc.path, tc.body)
		assert.Equal(t, tc.status, status, tc.path)
		assert.Contains(t, reply, tc.cause)
	}
	l.openGate()
	l.awaitEmpty()
	status, _ := send(t, http.MethodPost, url+"/checkpoint", "")
	assert.Equal(t, http.StatusGone, status)
	p.stop()
	assert.Equal(t, sqsemu.Deleted, l.queue.Fate(id).State)
	assert.Contains(t, l.stderr.String(), "a job's call to its URL was refused")
}

func TestWebApplicationThatStallsIsCancelledAndFindsItsJobGone(t *testing.T) {
	testenv.Slow(t)
	l := newLab(t).listen()
	l.queue.Send("job")
	p := l.start("-stall-timeout 500ms -retry-delay 1h -post " + l.application(func(_ http.ResponseWriter, r *http.Request) {
		l.awaitText(&l.stderr, "ignores its cancellation")
		status, _ := send(t, http.MethodPost, r.Header.Get("X-Holdfast-Job-Url")+"/checkpoint", "")
		fmt.Fprintln(&l.stdout, "checkpoint", status)
	}))
	l.awaitText(&l.stdout, "checkpoint 410")
	p.stop()
	assert.Equal(t, 1, l.queue.Depth().Unsettled())
}

func TestJobThatIsToldToStopAndAnswers200IsNotDeleted(t *testing.T) {
	for _, tc := range []struct{ name, flags, stopAfter string }{
		{"timeout", "-job-timeout 2s -retry-delay 1h", "gave up"},
		{"stop", "-shutdown-grace 0", "started"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			l := newLab(t).listen()
			id := l.queue.Send("job")
			p := l.start(tc.flags + " -post " + l.application(func(_ http.ResponseWriter, r *http.Request) {
				fmt.Fprintln(&l.stdout, "started")
				for stillWanted(r.Header.Get("X-Holdfast-Job-Url")) {
					time.Sleep(20 * time.Millisecond)
				}
				fmt.Fprintln(&l.stdout, "gave up")
			}))
			l.awaitText(&l.stdout, tc.stopAfter)
			p.stop()
			assert.NotEqual(t, sqsemu.Deleted, l.queue.Fate(id).State)
		})
	}
}

// stillWanted gives a sign of life, and reports whether the job should go on.
func stillWanted(jobURL string) bool {
	reply, err := http.Post(jobURL+"/checkpoint", "", nil)
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	return reply.StatusCode == http.StatusNoContent
}

// Whoever may send to the queue can write a checkpoint, and bash runs commands that it finds in arithmetic.
func TestTheManualsShellScriptTakesItsCheckpointAsData(t *testing.T) {
	for _, program := range []string{"bash", "curl"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(program, "is not installed")
		}
	}
	l := newLab(t)
	l.write("render-frame", "#!/bin/sh\necho frame $1; exit 1\n")
	script := exec.Command("bash", "-c", sample(t, "sh", "/checkpoint"))
	script.Dir = l.dir
	script.Env = append(os.Environ(), "HOLDFAST_JOB_URL="+l.application(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "x[$(touch ran)]")
	}))
	output, err := script.Output()

	assert.NoFileExists(t, filepath.Join(l.dir, "ran"))
	assert.Equal(t, "frame 1\n", string(output))
	assert.Error(t, err, "the frame failed")
}
