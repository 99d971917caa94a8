package terraform

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// render does what templatefile does with a template that has only ${name} in it.
func render(t *testing.T, path string, values map[string]string) string {
	t.Helper()
	return os.Expand(read(t, path), func(name string) string {
		require.Contains(t, values, name, "in %s", path)
		return values[name]
	})
}

// find returns the first group of pattern's only match in text.
func find(t *testing.T, text, pattern string) string {
	t.Helper()
	found := matches(text, pattern)
	require.Len(t, found, 1, "matches of %s", pattern)
	return found[0]
}

// matches returns the first group of each of pattern's matches in text.
func matches(text, pattern string) (groups []string) {
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, m[1])
	}
	return groups
}

func number(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(text)
	require.NoError(t, err)
	return n
}

// source is a part of a Terraform file or a systemd unit, from which tests read literals.
type source struct {
	t    *testing.T
	text string
}

func open(t *testing.T, path string) source { return source{t, read(t, path)} }

// block narrows s to the top-level block with that header.
func (s source) block(header string) source {
	return source{s.t, find(s.t, s.text, `(?ms)^`+regexp.QuoteMeta(header)+` \{$(.*?)^\}`)}
}

// word returns the value of the only line that sets name.
func (s source) word(name string) string {
	return strings.Trim(find(s.t, s.text, `(?m)^ *`+name+` *= *([^#\n]*)`), `" `)
}

// list returns the strings of a list that is on one line.
func (s source) list(name string) []string {
	return strings.FieldsFunc(s.word(name), func(r rune) bool { return strings.ContainsRune(`[]", `, r) })
}

func (s source) number(name string) int { return number(s.t, s.word(name)) }

func (s source) seconds(name string) time.Duration {
	return time.Duration(s.number(name)) * time.Second
}
