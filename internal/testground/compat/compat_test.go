//go:build compat

package compat_test

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/testenv"
)

const (
	module = "github.com/holdfast/holdfast"
	root   = "../../.."
)

// publicModules are the directories of the modules that users can import.
var publicModules = []string{".", "worker/otelworker"}

func TestMain(m *testing.M) { testenv.Main(m) }

func TestTheAPIHasOnlyGrown(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release string) {
		for _, dir := range publicModules {
			name, released := path.Join(module, dir), filepath.Join(t.TempDir(), "api")
			run(t, filepath.Join(release, dir), "apidiff", "-m", "-w", released, name)
			if changes := run(t, filepath.Join(root, dir), "apidiff", "-m", "-incompatible", released, name); changes != "" {
				t.Errorf("%s has incompatible changes:\n%s", name, changes)
			}
		}
	})
}

func TestTheCommandsHaveLostNoFlagAndNoVariable(t *testing.T) {
	current := commandSurface(t, root)
	forEachRelease(t, func(t *testing.T, release string) {
		released := commandSurface(t, release)
		// One of each kind, in case a probe has stopped finding anything.
		assert.Subset(t, released, []string{
			"holdfast-run takes -queue", "holdfast-scale check takes -strict",
			"holdfast-run reads HOLDFAST_WARMUP", "holdfast-run gives its program HOLDFAST_MESSAGE_ID",
		})
		for _, feature := range without(released, current) {
			t.Errorf("no longer true: %s", feature)
		}
		t.Logf("checked %d flags and variables", len(released))
	})
}

// forEachRelease calls check with a directory that holds the release's source.
func forEachRelease(t *testing.T, check func(t *testing.T, dir string)) {
	archives, err := filepath.Glob("releases/*.tar.gz")
	require.NoError(t, err)
	require.NotEmpty(t, archives)
	for _, archive := range archives {
		t.Run(strings.TrimSuffix(filepath.Base(archive), ".tar.gz"), func(t *testing.T) {
			dir := t.TempDir()
			run(t, ".", "tar", "-xzf", archive, "-C", dir)
			check(t, dir)
		})
	}
}

// run runs a program in dir, and returns its standard output.
func run(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "GOWORK=off"), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s %v:\n%s", name, args, &stderr)
	return string(out)
}
