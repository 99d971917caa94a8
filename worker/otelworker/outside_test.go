//go:build adopt

package otelworker_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// An outside module ignores this one's replace, and so finds out whether its require is real.
func TestOutsideModuleGetsTheLastCommitAsTheManualSays(t *testing.T) {
	const module = "github.com/holdfast/holdfast"
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	manual, err := os.ReadFile(filepath.Join(root, "docs/observability.md"))
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)```sh\n(.*?)```").FindSubmatch(manual)
	require.NotNil(t, block)
	both := strings.Replace(string(block[1]), "/path/to/holdfast", "$CLONE", 1)
	require.Contains(t, both, module+"@latest ")
	alone := strings.Replace(both, module+"@latest ", "", 1)

	// A cache of its own cannot hold a Holdfast from before. The usual one spares it the other downloads.
	const prepare = `export GOPROXY="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"
export GOMODCACHE="$CACHE" GOFLAGS=-modcacherw
go mod init example.com/outside
`
	cache := t.TempDir()
	for name, steps := range map[string]string{"both modules": both, "otelworker alone": alone} {
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", prepare+steps+"go mod tidy; go build -trimpath")
		cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "CLONE="+root, "CACHE="+cache)
		program := "package main\nimport \"" + module + "/worker/otelworker\"\nfunc main() { _ = otelworker.Instrument }\n"
		require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, "main.go"), []byte(program), 0o600))
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s:\n%s", name, output)
	}
}
