//go:build adopt

package layout_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/manual"
)

var commands = []string{"holdfast", "holdfast-run", "holdfast-scale"}

func TestOutsideTheCheckoutTheREADMEWorks(t *testing.T) {
	clone, bin := t.TempDir(), t.TempDir()
	require.NoError(t, os.CopyFS(clone, os.DirFS(root))) // as it stands, committed or not
	require.NoError(t, os.RemoveAll(filepath.Join(clone, ".git")))
	command(t, clone, []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}, "bash", "-euc",
		"git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm test")
	goEnv := strings.Fields(command(t, root, nil, "go", "env", "GOMODCACHE", "GOPROXY"))

	// Each way starts with an empty module cache, which leaves the real one clean.
	// -trimpath lets them share compiled packages all the same.
	machine := func(modCache, proxy string) []string {
		return []string{
			"HOLDFAST=" + clone, "GOBIN=" + bin, "GOMODCACHE=" + modCache, "GOPROXY=" + proxy, "GOFLAGS=-trimpath -modcacherw",
			"GOSUMDB=off", "GOWORK=off", "GIT_ALLOW_PROTOCOL=file",
		}
	}
	asProxy := func(modCache string) string { return "file://" + filepath.Join(modCache, "cache", "download") }
	proxy := asProxy(goEnv[0]) + "," + goEnv[1]

	t.Run("by a replace", func(t *testing.T) {
		adopt(t, machine(t.TempDir(), proxy), block(t, "go mod edit")+block(t, "go install"))
		checkCommands(t, bin)
	})

	// Go builds the module's zip when it fetches the commit, and keeps it in the layout of a proxy.
	zips := t.TempDir()
	var version string
	t.Run("from a git URL", func(t *testing.T) {
		dir := adopt(t, machine(zips, proxy), block(t, "GOPRIVATE"))
		assert.NotContains(t, command(t, dir, nil, "go", "mod", "edit", "-print"), "replace")
		version = strings.TrimSpace(command(t, dir, machine(zips, "off"), "go", "list", "-m", "-f", "{{.Version}}", module))
	})

	t.Run("with otelworker", func(t *testing.T) {
		exports, _, _ := strings.Cut(block(t, "GOPRIVATE"), "go get")
		const program = `package main; import "` + module + `/worker/otelworker"; func main() { _ = otelworker.Instrument }`
		command(t, t.TempDir(), machine(zips, proxy), "bash", "-euc", "go mod init example.com/traced\necho '"+program+"' >main.go\n"+
			exports+manual.Read(t, "docs/observability.md").Code(t, "go get")+"go mod tidy\ngo build")
	})

	t.Run("from a module zip", func(t *testing.T) {
		require.FileExists(t, filepath.Join(zips, "cache", "download", module, "@v", version+".zip"))
		env := machine(t.TempDir(), asProxy(zips)+","+asProxy(goEnv[0]))
		adopt(t, env, "go get "+module+"@"+version+"\ngo mod tidy")
		for _, name := range commands {
			command(t, bin, env, "go", "install", module+"/examples/"+name+"@"+version)
		}
		checkCommands(t, bin)
	})
}

func block(t *testing.T, text string) string { return manual.Read(t, "README.md").Code(t, text) }

// adopt makes a module of the README's code, installs Holdfast by steps, and runs the code.
// It also runs the manual's tests on that code, and compiles every public package.
func adopt(t *testing.T, env []string, steps string) (dir string) {
	dir = t.TempDir()
	for name, text := range map[string]string{
		"main.go":         strings.TrimPrefix(block(t, "func main()"), "package main"),
		"main_test.go":    `import ("testing"; "` + module + `/worker"; "` + module + `/worker/workertest")` + "\n" + sampleTest(t, "TestHandle"),
		"service_test.go": fleetImports + sampleTest(t, "TestServiceSurvives"), // by its name it runs last, since it replaces handle
		"all/main.go":     importEveryPublicPackage(t) + "func main() {}",
	} {
		file := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o700))
		require.NoError(t, os.WriteFile(file, []byte("package main\n"+text), 0o600))
	}
	command(t, dir, env, "bash", "-euc", "go mod init example.com/newcomer\n"+steps+"\ngo test ./...\ngo build -o app")

	cloud := emulator.New()
	defer cloud.Close()
	service := sqsemu.New(cloud)
	require.NoError(t, cloud.Listen())
	queue := service.Create("jobs", sqsemu.QueueConfig{})
	queue.Send("a first job")

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var out strings.Builder
	app := exec.CommandContext(ctx, filepath.Join(dir, "app"))
	app.Env, app.Stdout = slices.Concat(os.Environ(), []string{"AWS_ENDPOINT_URL=" + cloud.URL()}), &out
	app.Cancel = func() error { return app.Process.Signal(os.Interrupt) }
	require.NoError(t, app.Start())
	assert.Eventually(t, func() bool { return queue.Depth().Deleted == 1 }, time.Minute, 10*time.Millisecond)
	interrupt()
	assert.ErrorIs(t, app.Wait(), context.Canceled, "which is what a clean exit gives")
	assert.Equal(t, "working on a first job\n", out.String())
	return dir
}

const fleetImports = `import ("context"; "testing"; "time"; "` + module + `/worker"; "` + module + `/worker/fleettest")` + "\n"

// sampleTest returns a test from the manual, without what its page shows below it in place of the README's code.
func sampleTest(t *testing.T, name string) string {
	test, _, _ := strings.Cut(manual.Read(t, "docs/testing.md").Code(t, "func "+name), "\n}\n")
	return test + "\n}\n"
}

func importEveryPublicPackage(t *testing.T) string {
	imports := command(t, root, nil, "go", "list", "-f", `import _ "{{.ImportPath}}"`, "./worker/...", "./protect/...", "./lifecycle/...")
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(imports)), func(line string) bool { return strings.Contains(line, "/internal/") })
	require.Contains(t, lines, `import _ "`+module+`/worker/fleettest"`+"\n")
	return strings.Join(lines, "")
}

// checkCommands runs the commands in bin, and removes them.
func checkCommands(t *testing.T, bin string) {
	for _, name := range commands {
		path := filepath.Join(bin, name)
		usage, err := exec.CommandContext(t.Context(), path, "-h").CombinedOutput()
		assert.NoError(t, err)
		assert.Contains(t, string(usage), name)
		require.NoError(t, os.Remove(path))
	}
}
