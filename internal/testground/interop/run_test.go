//go:build interop && unix

package interop_test

import (
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker/track/pgstore"
)

var loadTime = flag.Duration("load-time", 3*time.Second, "how long the application under holdfast-run takes to load")

// runLab is a moto server, and a directory with holdfast-run in it.
type runLab struct {
	t              *testing.T
	aws            aws.Config
	dir            string
	stdout, stderr *testenv.Logs
	queue, dead    probedQueue
}

// TestHoldfastRun builds the command and starts moto once, and gives each scenario queues of its own.
func TestHoldfastRun(t *testing.T) {
	dir := t.TempDir()
	built, err := exec.CommandContext(t.Context(), "go", "build", "-o", dir, "../../../examples/holdfast-run").CombinedOutput()
	require.NoError(t, err, "%s", built)
	awsCfg := moto(t)
	for name, scenario := range map[string]func(runLab){
		"WorksAPythonScript":        worksAPythonScript,
		"MovesAJobToASecondProcess": movesAJobToASecondProcess,
		"DeadLettersWithAReason":    deadLettersWithAReason,
		"SupervisesAnApplication":   supervisesAnApplication,
		"TracksInPostgreSQL":        tracksInPostgreSQL,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := runLab{t: t, aws: awsCfg, dir: dir, stdout: new(testenv.Logs), stderr: new(testenv.Logs)}
			account := &probe{sqs.NewFromConfig(awsCfg), t, name}
			l.dead = account.queue("-dead", nil)
			l.queue = account.queue("", map[string]string{
				"RedrivePolicy": fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":"3"}`, l.dead.attribute("QueueArn")),
			})
			scenario(l)
		})
	}
}

// start runs holdfast-run with a Python script as its program.
func (l runLab) start(flags, script string) *exec.Cmd {
	args := append(strings.Fields(flags), "-queue", l.queue.name, "--", "python3", "-u", "-c", script)
	cmd := exec.CommandContext(l.t.Context(), filepath.Join(l.dir, "holdfast-run"), args...)
	cmd.Env = append(os.Environ(), "AWS_ENDPOINT_URL="+*l.aws.BaseEndpoint, "no_proxy=127.0.0.1")
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = l.stdout, l.stderr, patience
	require.NoError(l.t, cmd.Start())
	l.t.Cleanup(func() { _ = cmd.Wait() }) // for a test that fails before its own wait
	return cmd
}

func (l runLab) stop(cmd *exec.Cmd) {
	l.t.Helper()
	require.NoError(l.t, cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(l.t, cmd.Wait(), "%s", l.stderr)
}

// await returns the first group of pattern, or all that it matched, once the programs have printed that.
func (l runLab) await(pattern string) string {
	l.t.Helper()
	re := regexp.MustCompile(pattern)
	require.Eventually(l.t, func() bool { return re.MatchString(l.stdout.String()) }, patience+*loadTime, 50*time.Millisecond,
		"waiting for %s:\n%s\n%s", pattern, l.stdout, l.stderr)
	return re.FindStringSubmatch(l.stdout.String())[re.NumSubexp()]
}

func (l runLab) send(body string, attributes map[string]types.MessageAttributeValue) (id string) {
	out, err := l.queue.SendMessage(l.t.Context(), &sqs.SendMessageInput{QueueUrl: l.queue.url, MessageBody: &body, MessageAttributes: attributes})
	require.NoError(l.t, err)
	return *out.MessageId
}

// nineAttributes leaves room for exactly one more.
func nineAttributes() map[string]types.MessageAttributeValue {
	attributes := map[string]types.MessageAttributeValue{
		"blob": {DataType: aws.String("Binary"), BinaryValue: []byte{0, 255}},
		"note": {DataType: aws.String("String"), StringValue: aws.String("$(echo a)\nb")},
	}
	for n := range 7 {
		attributes[fmt.Sprint("n", n)] = types.MessageAttributeValue{DataType: aws.String("Number"), StringValue: aws.String(strconv.Itoa(n))}
	}
	return attributes
}

const pythonJob = `import json, os, sys, time
job = json.loads(sys.stdin.buffer.read())
count = int(os.environ["HOLDFAST_RECEIVE_COUNT"])
time.sleep(job.get("seconds", 0))
line = "%s#%d %r\n" % (job["name"], count, os.environ.get("HOLDFAST_ATTR_NOTE"))
os.write(1, line.encode())
sys.exit(job["exits"][count - 1])
`

func worksAPythonScript(l runLab) {
	l.send(`{"name": "slow", "seconds": 7, "exits": [0]}`, nil) // more than two leases
	l.send(`{"name": "retried", "exits": [1, 0]}`, nil)
	l.send(`{"name": "discarded", "exits": [86]}`, nil)
	l.send("{\r\n\"name\": \"größe\", \"exits\": [0]}", nineAttributes())
	cmd := l.start("-concurrency 3 -min-lease 3s -retry-delay 1s", pythonJob)
	l.await(`(?:.*\n){5}`)
	l.stop(cmd)

	assert.ElementsMatch(l.t,
		[]string{"slow#1 None", "retried#1 None", "retried#2 None", "discarded#1 None", `größe#1 '$(echo a)\nb'`},
		strings.Split(strings.TrimSpace(l.stdout.String()), "\n"))
	assert.Equal(l.t, "0 visible, 0 in flight", l.queue.depth())
}

// movingJob's state is every byte there is, and then its last step. Only a run that was resumed ever finishes.
const movingJob = `import os, time
from urllib.request import urlopen
url, every_byte = os.environ["HOLDFAST_JOB_URL"] + "/checkpoint", bytes(range(256))
state = urlopen(url).read()
assert state == b"" or state.startswith(every_byte)
last = int(state[256:] or 0)
print("job", os.environ["HOLDFAST_MESSAGE_ID"], [v for k, v in sorted(os.environ.items()) if k.startswith("HOLDFAST_ATTR_")])
for step in range(last + 1, last + 3 if last else 10000):
    time.sleep(0.1)
    print("step", step)
    urlopen(url, every_byte + b"%d" % step)
print("finished")
`

func movesAJobToASecondProcess(l runLab) {
	id := l.send("job", nineAttributes())
	first := l.start("-shutdown-grace 1h", movingJob)
	l.await("step 3\n")
	l.stop(first)
	steps := strings.Count(l.stdout.String(), "step")

	second := l.start("", movingJob)
	l.await("finished\n")
	l.stop(second)

	start := "job " + id + ` ['AP8=', '0', '1', '2', '3', '4', '5', '6', '$(echo a)\nb']` + "\n"
	var want strings.Builder
	for step := 1; step <= steps+2; step++ {
		if step == 1 || step == steps+1 {
			want.WriteString(start)
		}
		fmt.Fprintln(&want, "step", step)
	}
	assert.Equal(l.t, want.String()+"finished\n", l.stdout.String())
	assert.Equal(l.t, "0 visible, 0 in flight", l.queue.depth())
	assert.Equal(l.t, "0 visible, 0 in flight", l.dead.depth())
}

const refusingJob = `import os
from urllib.request import urlopen
urlopen(os.environ["HOLDFAST_JOB_URL"] + "/dead-letter", b"scene 7 is \"gr\xc3\xb6\xc3\x9fer\"\nthan allowed")
print("refused")
`

func deadLettersWithAReason(l runLab) {
	l.send("job", nineAttributes())
	cmd := l.start("", refusingJob)
	l.await("refused")
	l.stop(cmd)

	out, err := l.dead.ReceiveMessage(l.t.Context(), &sqs.ReceiveMessageInput{QueueUrl: l.dead.url, WaitTimeSeconds: 20, MessageAttributeNames: []string{"All"}})
	require.NoError(l.t, err)
	require.Len(l.t, out.Messages, 1, "%s", l.stderr)
	m := out.Messages[0]
	assert.Equal(l.t, "job", *m.Body)
	assert.Contains(l.t, aws.ToString(m.MessageAttributes["holdfast-reason"].StringValue), "scene 7 is \"größer\"\nthan allowed")
	delete(m.MessageAttributes, "holdfast-reason")
	assert.Equal(l.t, nineAttributes(), m.MessageAttributes)
	assert.Equal(l.t, "0 visible, 0 in flight", l.queue.depth())
}

// forkingApplication serves from a child, as gunicorn does. That never finishes a message's first receive.
const forkingApplication = `import http.server, os, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204)
        self.end_headers()
    def do_POST(self):
        count = self.headers["X-Aws-Sqsd-Receive-Count"]
        self.rfile.read(int(self.headers["Content-Length"]))
        print("receive", count, "under", os.getppid())
        time.sleep(1000 if count == "1" else 0)
        self.do_GET()
time.sleep(%f)
if os.fork() == 0:
    http.server.HTTPServer(("127.0.0.1", %d), Handler).serve_forever()
os.wait()
`

func supervisesAnApplication(l runLab) {
	start := func(load time.Duration) *exec.Cmd {
		free, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(l.t, err)
		require.NoError(l.t, free.Close())
		return l.start("-ready /ready -post http://"+free.Addr().String(), fmt.Sprintf(forkingApplication, load.Seconds(), free.Addr().(*net.TCPAddr).Port))
	}
	l.send("job", nil)
	first := start(*loadTime)
	pid, err := strconv.Atoi(l.await(`^receive 1 under (\d+)\n`))
	require.NoError(l.t, err)
	require.NoError(l.t, syscall.Kill(pid, syscall.SIGKILL))
	killed := time.Now()
	require.EqualError(l.t, first.Wait(), "exit status 1")
	require.Less(l.t, time.Since(killed), patience, "a process that was left behind held the output open")

	second := start(0)
	l.await("\nreceive 2 ")
	l.stop(second)
	assert.Equal(l.t, "0 visible, 0 in flight", l.queue.depth())
	assert.Equal(l.t, "0 visible, 0 in flight", l.dead.depth())
}

func tracksInPostgreSQL(l runLab) {
	const printKey = `import os; print(os.environ["HOLDFAST_JOB_KEY"])`
	url, db := postgres(l.t)
	for _, key := range []string{"seven", "seven", "eight"} {
		l.send("job", attribute.Map{attribute.Key: attribute.String(key)})
	}
	require.EqualError(l.t, l.start("-track "+url, printKey).Wait(), "exit status 1", "there is no table")
	_, err := db.ExecContext(l.t.Context(), pgstore.Schema)
	require.NoError(l.t, err)
	require.EqualError(l.t, l.start("-track "+strings.Replace(url, "hunter2", "hunter22", 1), printKey).Wait(), "exit status 1", "the password is wrong")

	cmd := l.start("-log-level debug -track "+url, printKey)
	require.Eventually(l.t, func() bool { return l.queue.depth() == "0 visible, 0 in flight" }, patience, 100*time.Millisecond, "%s", l.stderr)
	l.stop(cmd)
	assert.ElementsMatch(l.t, []string{"seven", "eight"}, strings.Fields(l.stdout.String()))
	assert.NotContains(l.t, l.stderr.String(), "hunter2")
}
