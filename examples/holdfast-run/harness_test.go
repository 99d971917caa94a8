//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker/adapt"
)

// patience bounds every wait. Only a failure takes this long.
const patience = time.Minute

// gated is the end of a script that runs until the test calls [lab.openGate].
const gated = "echo ready; until [ -e gate ]; do sleep 0.05; done"

// lab is an emulated account with the queue "jobs", and a directory in which to run the command.
// Mount any other service before listen.
type lab struct {
	t              *testing.T
	cloud          *emulator.Cloud
	sqs            *sqsemu.Service
	queue, dead    *sqsemu.Queue
	dir            string
	stdout, stderr testenv.Logs
}

func newLab(t *testing.T) *lab {
	t.Parallel()
	l := &lab{t: t, cloud: emulator.New(), dir: t.TempDir()}
	t.Cleanup(l.cloud.Close)
	l.sqs = sqsemu.New(l.cloud)
	l.dead = l.sqs.Create("dead", sqsemu.QueueConfig{})
	l.queue = l.sqs.Create("jobs", sqsemu.QueueConfig{MaxReceives: 5, DeadLetters: l.dead})
	return l
}

func (l *lab) listen() *lab {
	require.NoError(l.t, l.cloud.Listen())
	return l
}

// command returns holdfast-run with flags, and then any program.
func (l *lab) command(ctx context.Context, flags string, program ...string) *exec.Cmd {
	self, err := os.Executable()
	assert.NoError(l.t, err)
	cmd := exec.CommandContext(ctx, self, slices.Concat(strings.Fields(flags), []string{"--"}, program)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "HOLDFAST_") })
	cmd.Env = append(cmd.Env, asCommand+"=1", "GORACE=atexit_sleep_ms=0", "HOLDFAST_QUEUE=jobs", "AWS_ENDPOINT_URL="+l.cloud.URL())
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = l.dir, &l.stdout, &l.stderr, patience
	return cmd
}

// child is a command that has started.
type child struct {
	*exec.Cmd
	l *lab
}

func (l *lab) start(flags string, program ...string) child {
	p, err := l.startCommand(l.command(l.t.Context(), flags, program...))
	require.NoError(l.t, err)
	return p
}

func (l *lab) startCommand(cmd *exec.Cmd) (child, error) {
	l.t.Cleanup(func() { _ = cmd.Wait() }) // for a test that fails before its own wait
	return child{cmd, l}, cmd.Start()
}

func (p child) signal(sig os.Signal) { require.NoError(p.l.t, p.Process.Signal(sig)) }

// requireExit also waits for every process that shares the command's output, and so would find an orphan.
func (p child) requireExit(code int) {
	p.l.t.Helper()
	overdue := time.AfterFunc(patience, func() { _ = p.Process.Kill() })
	_ = p.Wait() // the code says the same
	require.True(p.l.t, overdue.Stop(), "it, or a job, is still running:\n%s", &p.l.stderr)
	require.Equal(p.l.t, code, p.ProcessState.ExitCode(), "%s", &p.l.stderr)
}

func (p child) stop() {
	p.l.t.Helper()
	p.signal(syscall.SIGTERM)
	p.requireExit(exitOK)
}

// asMachine runs the command as an emulated machine's program, with the variables that env gives.
func (l *lab) asMachine(env func(*emulator.Process) []string, flags string, program ...string) emulator.Program {
	return func(ctx context.Context, p *emulator.Process) error {
		cmd := l.command(ctx, flags, program...)
		cmd.Env = append(cmd.Env, env(p)...)
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		if err := cmd.Start(); err != nil {
			return err
		}
		go func() {
			<-p.Dead()
			_ = cmd.Process.Kill() // which fails if it has ended by itself
		}()
		_ = cmd.Wait() // which reports the SIGTERM, if nothing else
		if !cmd.ProcessState.Success() {
			return &exec.ExitError{ProcessState: cmd.ProcessState}
		}
		return nil
	}
}

// onInstance routes a child's calls through p, by which the emulator knows whose metadata to give.
func (l *lab) onInstance(p *emulator.Process) []string {
	cloud, err := url.Parse(l.cloud.URL())
	assert.NoError(l.t, err)
	proxy := httputil.NewSingleHostReverseProxy(cloud)
	proxy.Transport = p.Config().HTTPClient.(*http.Client).Transport
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	server := httptest.NewServer(proxy)
	l.cloud.Go(func(context.Context) {
		<-p.Dead()
		server.Close()
	})
	return []string{"AWS_ENDPOINT_URL=" + server.URL, "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + server.URL, "AWS_EC2_METADATA_DISABLED=false"}
}

func (l *lab) write(name, content string) {
	require.NoError(l.t, os.WriteFile(filepath.Join(l.dir, name), []byte(content), 0o755))
}

func (l *lab) openGate() { l.write("gate", "") }

func (l *lab) await(what string, done func() bool) {
	l.t.Helper()
	require.Eventually(l.t, done, patience, 10*time.Millisecond, "waiting for %s:\n%s\n%s", what, &l.stdout, &l.stderr)
}

func (l *lab) awaitText(in *testenv.Logs, text string) {
	l.t.Helper()
	l.await(fmt.Sprintf("%q", text), func() bool { return strings.Contains(in.String(), text) })
}

func (l *lab) awaitEmpty() {
	l.t.Helper()
	l.await("an empty queue", func() bool { return l.queue.Depth().Unsettled() == 0 })
}

// get asks the command that was started last, with -health 0, for path.
func (l *lab) get(path string) (status int, body string) {
	l.t.Helper()
	l.awaitText(&l.stderr, "health=")
	addresses := regexp.MustCompile(`health=(127\.0\.0\.1:\d+)`).FindAllStringSubmatch(l.stderr.String(), -1)
	return send(l.t, http.MethodGet, "http://"+addresses[len(addresses)-1][1]+path, "")
}

// queueStatus returns the first queue of /status.
func (l *lab) queueStatus() queueReport {
	var report statusReport
	_, text := l.get("/status")
	require.NoError(l.t, json.Unmarshal([]byte(text), &report))
	return report.Queues[0]
}

// send may be called on any goroutine.
func send(t *testing.T, method, url, body string) (status int, reply string) {
	t.Helper()
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if !assert.NoError(t, err) {
		return 0, ""
	}
	response, err := adapt.NewTransport().RoundTrip(request)
	if !assert.NoError(t, err) {
		return 0, ""
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	assert.NoError(t, err)
	return response.StatusCode, string(text)
}

// application serves h until the test ends, and returns its URL.
func (l *lab) application(h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	l.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// sample returns the manual's first block of code in a language that has text in it.
func sample(t *testing.T, language, text string) string {
	t.Helper()
	manual, err := os.ReadFile("../../docs/holdfast-run.md")
	require.NoError(t, err)
	for _, block := range strings.Split(string(manual), "```"+language+"\n")[1:] {
		if code, _, _ := strings.Cut(block, "```"); strings.Contains(code, text) {
			return code
		}
	}
	require.FailNow(t, "the manual has no such sample", text)
	return ""
}
