package compat_test

import (
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// names reports whether the changelog has the whole name as code. A longer name does not count.
func names(changelog, name string) bool {
	return regexp.MustCompile("`([^`\n]*[ (*/])?" + regexp.QuoteMeta(name) + "([ =({][^`\n]*)?`").MatchString(changelog)
}

// changedName returns what a line of apidiff's is about, as a user writes it: package.Type.Field.
func changedName(line string) string {
	subject, _, _ := strings.Cut(strings.TrimPrefix(line, "- "), ": ")
	subject, _, _ = strings.Cut(strings.TrimPrefix(subject, "package "), ",")
	return strings.NewReplacer("(", "", "*", "", ")", "").Replace(path.Base(subject))
}

func TestABreakPassesOnlyByItsOwnName(t *testing.T) {
	const changelog = "`scaling.Config.Queues` is a slice. `worker.Worker.Pause()` and `holdfast-run -linger 5s` are gone. So is the word -ready."
	for line, want := range map[string]bool{
		"- ./worker/scaling.Config.Queues: changed from *[]QueueConfig to []QueueConfig": true,
		"- ./worker/scaling.Config: old is comparable, new is not":                       false,
		"- ./worker/scaling.Config.Queue: removed":                                       false,
		"- ./worker.(*Worker).Pause: removed":                                            true,
		"- package github.com/holdfast/holdfast/worker: removed":                    false,
	} {
		assert.Equal(t, want, names(changelog, changedName(line)), line)
	}
	assert.True(t, names(changelog, "-linger"))
	assert.False(t, names(changelog, "-ready"))
	assert.False(t, names(changelog, "-run"))
}
