package manual_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/manual"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

// importable has the packages that a sample may use without an import. Of two with one name, the later wins.
var importable = []string{
	"std", "text/template", "encoding/json", "math/rand/v2",
	"golang.org/x/sync/errgroup",
	"golang.org/x/time/rate",
	"github.com/aws/aws-lambda-go/events",
	"github.com/aws/aws-sdk-go-v2/aws",
	"github.com/aws/aws-sdk-go-v2/config",
	"github.com/aws/aws-sdk-go-v2/service/dynamodb",
	"github.com/aws/aws-sdk-go-v2/service/s3",
	"github.com/aws/aws-sdk-go-v2/service/sqs",
	"github.com/aws/aws-sdk-go-v2/service/sqs/types",
	"github.com/holdfast/holdfast/...",
}

// A page's samples form one package, so each may use what an earlier one declares.
// A sample that declares a name again starts a new package. Samples that are tests are run.
func TestEveryGoSampleCompiles(t *testing.T) {
	testenv.Slow(t)
	root, err := filepath.Abs(manual.Root)
	require.NoError(t, err)
	dir := t.TempDir()
	goCommand(t, dir, "mod", "init", "example.com/samples")
	goCommand(t, dir, "work", "init", ".", root, filepath.Join(root, "worker", "otelworker"))
	imports := importsByName(t, dir)

	count, withTests := 0, map[string]bool{}
	for _, page := range manual.Pages(t) {
		pkg, declared := "", []string(nil)
		for _, sample := range page.Blocks {
			if sample.Language != "go" {
				continue
			}
			source, names := complete(t, page, sample, imports)
			count++
			if pkg == "" || slices.ContainsFunc(names, func(name string) bool { return slices.Contains(declared, name) }) {
				pkg, declared = filepath.Join(dir, fmt.Sprint("sample", count)), nil
				require.NoError(t, os.Mkdir(pkg, 0o700))
			}
			declared = append(declared, names...)
			if strings.Contains(source, "\nfunc Test") {
				withTests[pkg] = true
			}
			require.NoError(t, os.WriteFile(filepath.Join(pkg, fmt.Sprint("sample", count, "_test.go")), []byte(source), 0o600))
		}
	}
	require.Positive(t, count)
	goCommand(t, dir, "vet", "./...")
	require.NotEmpty(t, withTests)
	goCommand(t, dir, append([]string{"test"}, slices.Sorted(maps.Keys(withTests))...)...)
	t.Log(count, "samples")
}

// complete returns a sample as a whole file, and the names that it declares. It adds imports only if the sample shows none.
func complete(t *testing.T, page manual.Page, sample manual.Block, imports map[string]string) (source string, names []string) {
	const clause = "package main"
	body := fmt.Sprintf("\n//line /%s:%d\n%s", page.Name, sample.Line, strings.TrimPrefix(sample.Code, clause))
	file, err := parser.ParseFile(token.NewFileSet(), "", clause+body, 0)
	require.NoError(t, err, "a sample must be whole declarations")

	needed := map[string]bool{}
	for node := range ast.Preorder(file) {
		if selector, ok := node.(*ast.SelectorExpr); ok && len(file.Imports) == 0 {
			if name, ok := selector.X.(*ast.Ident); ok && slices.Contains(file.Unresolved, name) && imports[name.Name] != "" {
				needed[fmt.Sprintf("\nimport %q", imports[name.Name])] = true
			}
		}
	}
	return clause + strings.Join(slices.Sorted(maps.Keys(needed)), "") + body, slices.Collect(maps.Keys(file.Scope.Objects))
}

func importsByName(t *testing.T, dir string) map[string]string {
	imports := map[string]string{}
	for _, pattern := range importable {
		for line := range strings.Lines(goCommand(t, dir, "list", "-find", "-f", "{{.Name}} {{.ImportPath}}", pattern)) {
			name, path, _ := strings.Cut(strings.TrimSpace(line), " ")
			if !strings.Contains(path, "internal") && !strings.HasPrefix(path, "vendor/") {
				imports[name] = path
			}
		}
	}
	return imports
}

func goCommand(t *testing.T, dir string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "GOWORK=", "GOFLAGS=", "GOSUMDB=off"), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "go %v:\n%s%s", args, out, &stderr)
	return string(out)
}
