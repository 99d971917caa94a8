//go:build interop && unix

package manual_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/manual"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

// motoPort is the page's port. The test replaces it with one that is free.
const motoPort = "5555"

// The page's commands run in one shell, as a reader's do. Its Go blocks are saved
// under the names that it gives, and its text blocks are what the commands before must print.
func TestFirstRunWorksOnThisMachine(t *testing.T) {
	for _, program := range []string{"moto_server", "aws"} {
		_, err := exec.LookPath(program)
		require.NoError(t, err, "install %s with `make tools`, and run this test with `make interop`", program)
	}
	page := manual.Read(t, "docs/first-run.md")
	onAWS := slices.Index(page.Prose, "## On AWS")
	require.Positive(t, onAWS, "nothing below that heading may be run")

	const endOfStep = "--- end of step ---"
	var script strings.Builder
	var wants []string
	for _, b := range page.Blocks {
		switch {
		case b.Line > onAWS:
		case b.Language == "sh":
			script.WriteString(b.Code)
		case b.Language == "go":
			name := regexp.MustCompile("Save this as `(.+)`:$").FindStringSubmatch(page.Prose[b.Line-4]) // above the fence and a blank line
			require.NotNil(t, name, "%s:%d: the page does not say where to save this", page.Name, b.Line)
			fmt.Fprintf(&script, "cat >%s <<'EOF'\n%sEOF\n", name[1], b.Code)
		default:
			require.Equal(t, "text", b.Language, "%s:%d", page.Name, b.Line)
			fmt.Fprintf(&script, "echo '%s'\n", endOfStep)
			wants = append(wants, b.Code)
		}
	}
	require.NotEmpty(t, wants)

	output := runShell(t, strings.ReplaceAll(script.String(), motoPort, freePort(t)))
	t.Log(output)
	steps := strings.Split(output, endOfStep)
	for i, want := range wants {
		for line := range strings.Lines(want) {
			assert.Regexp(t, "(?m)^"+strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(line)), `\.\.\.`, ".*")+"$", steps[i])
		}
	}
}

// runShell runs script in the checkout until a command fails, and ends whatever it leaves in the background.
func runShell(t *testing.T, script string) string {
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute) // ample for compiling the SDK, and inside go test's own limit
	defer cancel()
	var output testenv.Logs
	shell := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", script)
	shell.Dir, shell.Stdout, shell.Stderr = manual.Root, &output, &output
	shell.Env = append(os.Environ(), "TMPDIR="+t.TempDir(), "GOSUMDB=off", "no_proxy=127.0.0.1", "MAKEFLAGS=", "ARGS=")
	shell.SysProcAttr, shell.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, 10*time.Second
	require.NoError(t, shell.Start())
	err := shell.Wait()
	_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) // which fails if nothing is left
	require.NoError(t, err, "%s", &output)
	return output.String()
}

func freePort(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}
