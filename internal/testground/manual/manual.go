// Package manual reads the README and the pages under docs. Its tests hold them
// to the code: samples compile, commands run, links resolve, and every warning is explained.
package manual

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Root is the checkout, as a test of any package directly under testground sees it.
const Root = "../../.."

// Page is one Markdown file.
type Page struct {
	// Name is its path from Root, with slashes.
	Name string
	// Prose has each of its lines, and "" for each that belongs to a code block.
	Prose  []string
	Blocks []Block
}

// Block is a fenced code block.
type Block struct {
	Language, Code string
	// Line is the number of the code's first line, from 1.
	Line int
}

// Pages reads the README and every page under docs.
func Pages(tb testing.TB) []Page {
	tb.Helper()
	files, err := filepath.Glob(filepath.Join(Root, "docs", "*.md"))
	require.NoError(tb, err)
	require.NotEmpty(tb, files)
	pages := []Page{Read(tb, "README.md")}
	for _, file := range files {
		pages = append(pages, Read(tb, "docs/"+filepath.Base(file)))
	}
	return pages
}

// Read reads the page with that path from Root.
func Read(tb testing.TB, name string) Page {
	tb.Helper()
	text, err := os.ReadFile(filepath.Join(Root, name))
	require.NoError(tb, err)

	page := Page{Name: name}
	var open *Block
	for line := range strings.Lines(string(text)) {
		language, isFence := strings.CutPrefix(strings.TrimSpace(line), "```")
		prose := ""
		switch {
		case isFence && open == nil:
			open = &Block{Language: language, Line: len(page.Prose) + 2}
		case isFence:
			page.Blocks, open = append(page.Blocks, *open), nil
		case open != nil:
			open.Code += line
		default:
			prose = strings.TrimSpace(line)
		}
		page.Prose = append(page.Prose, prose)
	}
	require.Nil(tb, open, "%s has a code block with no end", name)
	return page
}

// Code returns the page's first code block that holds text.
func (p Page) Code(tb testing.TB, text string) string {
	tb.Helper()
	for _, b := range p.Blocks {
		if strings.Contains(b.Code, text) {
			return b.Code
		}
	}
	require.FailNow(tb, p.Name+" has no code block with "+text)
	return ""
}

// Section returns the code blocks between a heading of the second level and the next.
func (p Page) Section(tb testing.TB, heading string) []Block {
	tb.Helper()
	start := slices.Index(p.Prose, "## "+heading) + 1
	require.Positive(tb, start, "%s has no heading %q", p.Name, heading)
	end := start
	for end < len(p.Prose) && !strings.HasPrefix(p.Prose[end], "## ") {
		end++
	}
	return slices.DeleteFunc(slices.Clone(p.Blocks), func(b Block) bool { return b.Line <= start || b.Line > end })
}
