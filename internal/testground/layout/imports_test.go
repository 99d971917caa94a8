package layout_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/testenv"
)

const (
	module = "github.com/holdfast/holdfast"
	root   = "../../.."
	sdk    = "github.com/aws/aws-sdk-go-v2"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// command runs a program in dir, and returns what it printed.
func command(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s %v:\n%s", name, args, &stderr)
	return string(out)
}

func TestTheThreeCorePackagesStandAloneOnTheSDK(t *testing.T) {
	core := []string{"worker", "protect", "lifecycle"}
	allowed := []string{
		module, sdk, sdk + "/service/sqs", sdk + "/service/ecs", sdk + "/service/autoscaling", sdk + "/feature/ec2/imds",
		"github.com/aws/smithy-go", "golang.org/x/sync",
	}
	for _, name := range core {
		deps := command(t, root, nil, "go", "list", "-deps", "-f", "{{with .Module}}{{$.ImportPath}} {{.Path}}{{end}}", "./"+name)
		require.Contains(t, deps, sdk)
		for line := range strings.Lines(deps) {
			pkg, mod, _ := strings.Cut(strings.TrimSpace(line), " ")
			assert.True(t, slices.Contains(allowed, mod) || strings.HasPrefix(mod, sdk+"/internal/"), "%s depends on %s", name, pkg)

			if own, ok := strings.CutPrefix(pkg, module+"/"); ok && own != name {
				shared := strings.HasPrefix(own, "internal/") && !strings.HasPrefix(own, "internal/testground/") && !strings.HasPrefix(own, "internal/emulator") ||
					strings.HasPrefix(own, name+"/internal/")
				assert.True(t, shared, "%s depends on %s", name, own)
			}
		}
	}
}

// workerLayers has the packages under worker/internal, each above all that it may import.
var workerLayers = []string{"intake", "slots", "settle", "lease", "fate", "queue", "stop", "streak"}

func TestTheWorkersPackagesImportOneWay(t *testing.T) {
	const prefix = module + "/worker/internal/"
	var found []string
	for line := range strings.Lines(command(t, root, nil, "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./worker/internal/...")) {
		paths := strings.Fields(line)
		name := strings.TrimPrefix(paths[0], prefix)
		found = append(found, name)
		for _, path := range paths[1:] {
			if strings.HasPrefix(path, module+"/worker") {
				assert.Contains(t, workerLayers[slices.Index(workerLayers, name)+1:], strings.TrimPrefix(path, prefix), "%s imports %s", name, path)
			}
			if name == "fate" {
				assert.Contains(t, []string{"math", "time", prefix + "queue"}, path, "a fate needs no lock, call or chance")
			}
		}
	}
	assert.ElementsMatch(t, workerLayers, found)
}

func TestNoPublicPackageImportsTheTestGround(t *testing.T) {
	assert.NotContains(t, command(t, root, nil, "go", "list", "-deps", "./worker/...", "./protect/...", "./lifecycle/..."), "/internal/testground")
}

func TestTheMainModuleHasNoReplaceAndNoHeavyDependency(t *testing.T) {
	text, err := os.ReadFile(root + "/go.mod")
	require.NoError(t, err)
	for _, word := range []string{"replace", "opentelemetry", "gocloud", "plot"} {
		assert.NotContains(t, string(text), word)
	}
}

func TestEveryPackageThatCanReachAWSSealsItsTests(t *testing.T) {
	const format = `{{.ImportPath}}|{{join .Deps " "}} {{join .TestImports " "}} {{join .XTestImports " "}}|{{len .TestGoFiles}}{{len .XTestGoFiles}}`
	for line := range strings.Lines(command(t, root, nil, "go", "list", "-tags", "interop", "-f", format, "./...")) {
		parts := strings.Split(strings.TrimSpace(line), "|")
		deps := strings.Fields(parts[1])
		if parts[2] != "00" && slices.Contains(deps, sdk+"/aws/transport/http") {
			assert.True(t, slices.Contains(deps, module+"/internal/testground/testenv"), "the tests of %s must call testenv.Main", parts[0])
		}
	}
}
