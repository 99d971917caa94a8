package manual_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/manual"
)

func TestTroubleshootingHasEveryWarningAndErrorAndNoOther(t *testing.T) {
	page := manual.Read(t, "docs/troubleshooting.md")
	start := slices.Index(page.Prose, "## Log lines")
	require.Positive(t, start)
	logged := loggedProblems(t)

	row := regexp.MustCompile("^\\| `([^`]+)` \\|")
	for i := start; i < len(page.Prose); i++ {
		if match := row.FindStringSubmatch(page.Prose[i]); match != nil {
			if _, ok := logged[match[1]]; !ok {
				t.Errorf("%s:%d: nothing logs %q as a warning or an error, or it has a row already", page.Name, i+1, match[1])
			}
			delete(logged, match[1])
		}
	}
	for text, at := range logged {
		t.Errorf("%s: %s has no row for %q", at, page.Name, text)
	}
}

// loggedProblems returns the text of each warning and error in the library and the commands, with a place that logs it.
func loggedProblems(t *testing.T) map[string]token.Position {
	logged, files := map[string]token.Position{}, token.NewFileSet()
	require.NoError(t, filepath.WalkDir(manual.Root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "testground" || entry.Name() == ".git"):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go"), strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(files, name, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			message := problemIn(node)
			if message == nil || types.ExprString(message) == tableText {
				continue
			}
			at := files.Position(message.Pos())
			if literal, ok := message.(*ast.BasicLit); ok {
				text, _ := strconv.Unquote(literal.Value)
				logged[text] = at
			} else {
				t.Errorf("%s: a warning's or an error's text must be a string literal, so that users can search for it", at)
			}
		}
		return nil
	}))
	return logged
}

// tableText is how the worker logs an entry of its table of lines. problemIn reads the entries themselves.
const tableText = "line.text"

// problemIn returns the message, if node may log a warning or an error. That is a call
// of one of slog's methods, or a table's entry in which the message follows its level.
func problemIn(node ast.Node) ast.Expr {
	switch node := node.(type) {
	case *ast.CallExpr:
		method, ok := node.Fun.(*ast.SelectorExpr)
		if !ok || types.ExprString(method) == "http.Error" {
			return nil
		}
		switch args := node.Args; method.Sel.Name {
		case "Warn", "Error":
			if len(args) > 0 {
				return args[0]
			}
		case "WarnContext", "ErrorContext":
			return args[1]
		case "Log", "LogAttrs":
			if len(args) > 2 && !isLevel(args[1], "Debug", "Info") {
				return args[2]
			}
		}
	case *ast.CompositeLit:
		if len(node.Elts) > 1 && isLevel(node.Elts[0], "Warn", "Error") {
			return node.Elts[1]
		}
	}
	return nil
}

func isLevel(e ast.Expr, levels ...string) bool {
	level, ok := strings.CutPrefix(types.ExprString(e), "slog.Level")
	return ok && slices.Contains(levels, level)
}
