package release_test

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/testground/release"
)

func Example() {
	fmt.Println(len(release.Last), "hex digits, which no later commit can make ambiguous")
	// Output: 40 hex digits, which no later commit can make ambiguous
}

func TestACheckoutWithoutTheCommitSkips(t *testing.T) {
	t.Chdir(t.TempDir())
	_ = exec.CommandContext(t.Context(), "git", "init").Run() // without git it must skip too
	var inner *testing.T
	t.Run("an empty repository", func(t *testing.T) { inner = t; release.Source(t) })
	assert.True(t, inner.Skipped())
}
