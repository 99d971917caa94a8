package manual_test

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/testground/manual"
)

var (
	link        = regexp.MustCompile(`\]\(([^)]*)\)`)
	codeSpan    = regexp.MustCompile("`[^`]*`")
	heading     = regexp.MustCompile(`^#+ +(.*)`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestEveryRelativeLinkResolves(t *testing.T) {
	pages := manual.Pages(t)
	anchors := map[string][]string{}
	for _, page := range pages {
		anchors[page.Name] = anchorsOf(page)
	}
	for _, page := range pages {
		for i, line := range page.Prose {
			for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
				if strings.Contains(match[1], "://") {
					continue
				}
				file, anchor, hasAnchor := strings.Cut(match[1], "#")
				target := page.Name
				if file != "" {
					target = path.Join(path.Dir(page.Name), file)
				}
				if _, err := os.Stat(path.Join(manual.Root, target)); err != nil {
					t.Errorf("%s:%d: there is no %s", page.Name, i+1, target)
				} else if hasAnchor && !slices.Contains(anchors[target], anchor) {
					t.Errorf("%s:%d: %s has no heading for #%s", page.Name, i+1, target, anchor)
				}
			}
		}
	}
}

// anchorsOf names each heading as GitHub does.
func anchorsOf(page manual.Page) (anchors []string) {
	for _, line := range page.Prose {
		if match := heading.FindStringSubmatch(line); match != nil {
			name := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
			anchor := name
			for n := 1; slices.Contains(anchors, anchor); n++ {
				anchor = fmt.Sprint(name, "-", n)
			}
			anchors = append(anchors, anchor)
		}
	}
	return anchors
}
