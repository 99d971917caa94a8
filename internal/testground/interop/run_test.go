//go:build interop && unix

package interop_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/testenv"
)

const pythonJob = `import json, os, sys, time
job = json.loads(sys.stdin.buffer.read())
count = int(os.environ["HOLDFAST_RECEIVE_COUNT"])
time.sleep(job.get("seconds", 0))
line = "%s#%d %r\n" % (job["name"], count, os.environ.get("HOLDFAST_ATTR_NOTE"))
os.write(1, line.encode())
sys.exit(job["exits"][count - 1])
`

func TestHoldfastRunWorksAPythonScriptOnMoto(t *testing.T) {
	dir := t.TempDir()
	built, err := exec.CommandContext(t.Context(), "go", "build", "-o", dir, "../../../examples/holdfast-run").CombinedOutput()
	require.NoError(t, err, "%s", built)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "job.py"), []byte(pythonJob), 0o600))

	awsCfg := moto(t)
	q := (&probe{sqs.NewFromConfig(awsCfg), t, "jobs"}).queue("", nil,
		`{"name": "slow", "seconds": 7, "exits": [0]}`, // more than two leases
		`{"name": "retried", "exits": [1, 0]}`,
		`{"name": "discarded", "exits": [86]}`,
	)
	_, err = q.SendMessage(t.Context(), &sqs.SendMessageInput{
		QueueUrl: q.url, MessageBody: aws.String("{\r\n\"name\": \"größe\", \"exits\": [0]}"),
		MessageAttributes: map[string]types.MessageAttributeValue{"note": {DataType: aws.String("String"), StringValue: aws.String("$(echo a)\nb")}},
	})
	require.NoError(t, err)

	var stdout, stderr testenv.Logs
	cmd := exec.CommandContext(t.Context(), "./holdfast-run", "-queue", "jobs", "-min-lease", "3s", "-retry-delay", "1s", "--", "python3", "job.py")
	cmd.Env = append(os.Environ(), "AWS_ENDPOINT_URL="+*awsCfg.BaseEndpoint, "HOLDFAST_CONCURRENCY=3")
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
	require.NoError(t, cmd.Start())
	assert.Eventually(t, func() bool { return strings.Count(stdout.String(), "\n") >= 5 }, patience, 50*time.Millisecond, "%s", &stderr)
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(t, cmd.Wait(), "%s", &stderr)

	assert.ElementsMatch(t,
		[]string{"slow#1 None", "retried#1 None", "retried#2 None", "discarded#1 None", `größe#1 '$(echo a)\nb'`},
		strings.Split(strings.TrimSpace(stdout.String()), "\n"))
	assert.Equal(t, "0 visible, 0 in flight", q.depth())
}
