// Package release gives tests the source of the last release, from git.
package release

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Last is the commit of the last release. Set it when a release is made.
const Last = "ca4a88a90e81db38d7606ab110d87e3ca95b88fe"

// Source unpacks the last release into a temporary folder, and returns that.
// On a checkout without its commit it skips the test, and says why.
func Source(t *testing.T) string {
	t.Helper()
	top, err := git(t, ".", "rev-parse", "--show-toplevel")
	if err != nil {
		t.Skipf("skipped: this is no git checkout, or git is missing, so the last release (%.7s) cannot be read: %v", Last, err)
	}
	root := strings.TrimSpace(string(top))
	if _, err := git(t, root, "cat-file", "-e", Last+"^{commit}"); err != nil {
		t.Skipf("skipped: this checkout lacks the last release's commit, %.7s. In a shallow clone, run `git fetch --unshallow`", Last)
	}
	archive, err := git(t, root, "archive", Last)
	require.NoError(t, err)

	dir := t.TempDir()
	unpack := exec.CommandContext(t.Context(), "tar", "-xf", "-", "-C", dir)
	unpack.Stdin = bytes.NewReader(archive)
	out, err := unpack.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return dir
}

func git(t *testing.T, dir string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(t.Context(), "git", args...)
	cmd.Dir = dir
	return cmd.Output()
}
