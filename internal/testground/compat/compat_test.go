//go:build compat

package compat_test

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/release"
)

const (
	module = "github.com/holdfast/holdfast"
	root   = "../../.."
)

// publicModules are the directories of the modules that users can import.
var publicModules = []string{".", "worker/otelworker"}

func TestTheChangelogNamesEachBreakOfTheAPI(t *testing.T) {
	source := release.Source(t)
	for _, dir := range publicModules {
		name, released := path.Join(module, dir), filepath.Join(t.TempDir(), "api")
		run(t, filepath.Join(source, dir), "apidiff", "-m", "-w", released, name)
		for line := range strings.Lines(run(t, filepath.Join(root, dir), "apidiff", "-m", "-incompatible", released, name)) {
			change, subject := strings.TrimSpace(line), changedName(line)
			if dir != "." { // apidiff does not qualify the names in a module's own root
				subject = path.Base(dir) + "." + subject
			}
			checkNamed(t, subject, change)
		}
	}
}

func TestTheChangelogNamesEachLostFlagAndVariable(t *testing.T) {
	releasedBin := buildCommands(t, release.Source(t))
	flags := flagsInHelp(t, releasedBin)
	released, current := commandSurface(t, releasedBin, flags), commandSurface(t, buildCommands(t, root), flags)
	// One of each kind, in case a probe has stopped finding anything.
	assert.Subset(t, released, []feature{
		{"holdfast-run takes", "-queue"}, {"holdfast-scale check takes", "-strict"},
		{"holdfast-run reads", "HOLDFAST_WARMUP"}, {"holdfast-run gives its program", "HOLDFAST_MESSAGE_ID"},
	})
	for _, f := range released {
		if !slices.Contains(current, f) {
			checkNamed(t, f.name, "no longer true: "+f.use+" "+f.name)
		}
	}
	t.Logf("checked %d flags and variables", len(released))
}

// checkNamed fails the test for a break, unless the changelog has its name.
func checkNamed(t *testing.T, name, change string) {
	t.Helper()
	changelog, err := os.ReadFile(root + "/docs/changelog.md")
	require.NoError(t, err)
	if names(string(changelog), name) {
		t.Logf("in the changelog: %s", change)
	} else {
		t.Errorf("%s\nUndo it, or name `%s` in docs/changelog.md with the upgrade step.", change, name)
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
