//go:build interop && linux

package interop_test

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/testenv"
)

// peakMemory returns the most bytes that a process has had resident.
func peakMemory(t *testing.T, pid int) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(rest, &kib)
	require.NoError(t, err)
	return kib << 10
}

func TestPayloadOf50MiBReachesAProgramInLittleMemory(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "holdfast-run")
	built, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, "../../../examples/holdfast-run").CombinedOutput()
	require.NoError(t, err, "%s", built)

	p := newProducer(t, moto(t), "payloads")
	content := make([]byte, 50<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content) // which cannot fail
	p.upload("large", string(content))

	var stdout, stderr testenv.Logs
	cmd := exec.CommandContext(t.Context(), binary, "-queue", "payloads", "-payload-bucket", "payloads", "-payload-delete", "--", "sha256sum")
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "AWS_ENDPOINT_URL="+*p.cfg.BaseEndpoint), &stdout, &stderr
	require.NoError(t, cmd.Start())
	memoryAfter := func(body string, input []byte) int {
		p.send(body)
		sum := fmt.Sprintf("%x", sha256.Sum256(input))
		assert.Eventually(t, func() bool { return strings.Contains(stdout.String(), sum) }, patience, 50*time.Millisecond, "%s", &stderr)
		return peakMemory(t, cmd.Process.Pid)
	}
	before := memoryAfter("small", []byte("small"))
	extra := memoryAfter(p.pointerTo("large"), content) - before
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(t, cmd.Wait(), "%s", &stderr)

	t.Logf("peak resident memory: %.1f MiB after a small job, and %.1f MiB more after the payload", float64(before)/(1<<20), float64(extra)/(1<<20))
	assert.Less(t, extra, 30<<20)
	assert.Equal(t, "0 visible, 0 in flight", p.depth())
	left, err := p.s3.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: &p.name})
	require.NoError(t, err)
	assert.Empty(t, left.Contents, "the object is deleted after its message")
}
