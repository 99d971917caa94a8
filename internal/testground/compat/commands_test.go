//go:build compat

package compat_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
)

var (
	mentionedFlag = regexp.MustCompile(`\s--?([a-z][a-z0-9-]+)`)
	logLine       = regexp.MustCompile(`(?m)^time=.*\n`)
	jobVariable   = regexp.MustCompile(`(?m)^(HOLDFAST_\w+)=`)
)

// command is a command or a subcommand, with settings that make it stop before it calls AWS.
type command struct {
	name      string
	env, tail []string
}

var commands = []command{
	// With these two turned off, a setting that takes any text is still refused by name.
	{name: "holdfast-run", env: []string{"HOLDFAST_QUEUE=jobs", "HOLDFAST_PROTECT=off", "HOLDFAST_LIFECYCLE=off"}, tail: []string{"--", "no-such-program"}},
	{name: "holdfast-scale policy"}, {name: "holdfast-scale run"}, {name: "holdfast-scale check"},
}

// feature is a flag or a variable, with the start of a sentence that ends in its name.
type feature struct{ use, name string }

// buildCommands returns the folder of the programs that it built from a source tree.
func buildCommands(t *testing.T, source string) string {
	bin := t.TempDir()
	run(t, source, "go", "build", "-buildvcs=false", "-o", bin, "./examples/holdfast-run", "./examples/holdfast-scale")
	return bin
}

// flagsInHelp returns, by command, every word of its help that looks like a flag, whatever the layout.
func flagsInHelp(t *testing.T, bin string) map[string][]string {
	flags := map[string][]string{}
	for _, c := range commands {
		for _, match := range mentionedFlag.FindAllStringSubmatch(c.output(t, bin, nil, "-h"), -1) {
			if !slices.Contains(flags[c.name], match[1]) {
				flags[c.name] = append(flags[c.name], match[1])
			}
		}
	}
	return flags
}

// commandSurface runs the commands to find out which of the flags they take, and which variables they have.
func commandSurface(t *testing.T, bin string, flags map[string][]string) (features []feature) {
	const unknown = "no-such-flag"
	for _, c := range commands {
		plain := c.output(t, bin, nil)
		refusal, _, named := strings.Cut(c.output(t, bin, nil, "-"+unknown+"=?"), unknown)
		require.True(t, named, "%s did not name a flag that it lacks", c.name)
		for _, name := range flags[c.name] {
			flag, variable := "-"+name, "HOLDFAST_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
			byFlag := c.output(t, bin, nil, flag+"=?")
			if strings.HasPrefix(byFlag, refusal+name) {
				continue
			}
			features = append(features, feature{c.name + " takes", flag})

			// A variable is read if a bad value in it draws the same complaint as in its flag.
			byVariable := c.output(t, bin, []string{variable + "=?"})
			if byVariable != plain && strings.ReplaceAll(byVariable, variable, flag) == byFlag {
				features = append(features, feature{c.name + " reads", variable})
			}
		}
	}
	for _, match := range jobVariable.FindAllStringSubmatch(jobEnvironment(t, bin), -1) {
		features = append(features, feature{"holdfast-run gives its program", match[1]})
	}
	return features
}

// output returns all that the command prints, whatever its exit code, but for its log, whose times and order vary.
func (c command) output(t *testing.T, bin string, env []string, flags ...string) string {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	words := strings.Fields(c.name)
	cmd := exec.CommandContext(ctx, filepath.Join(bin, words[0]), slices.Concat(words[1:], flags, c.tail)...)
	cmd.Env = slices.Concat(os.Environ(), c.env, env)
	out, _ := cmd.CombinedOutput()
	require.NoError(t, ctx.Err(), "%s %v %v did not stop", c.name, flags, env)
	return logLine.ReplaceAllString(string(out), "")
}

// jobEnvironment has holdfast-run take one message, and returns the environment of its program.
// It also proves HOLDFAST_QUEUE, whose value is checked too late to draw a complaint.
func jobEnvironment(t *testing.T, bin string) string {
	cloud := emulator.New()
	defer cloud.Close()
	service := sqsemu.New(cloud)
	require.NoError(t, cloud.Listen())
	queue := service.Create("jobs", sqsemu.QueueConfig{})
	queue.Send("a job")

	file := filepath.Join(t.TempDir(), "env")
	cmd := exec.CommandContext(t.Context(), filepath.Join(bin, "holdfast-run"), "--", "sh", "-c", `env >"$0"`, file)
	cmd.Env = append(os.Environ(), "AWS_ENDPOINT_URL="+cloud.URL(), "HOLDFAST_QUEUE=jobs")
	require.NoError(t, cmd.Start())
	assert.Eventually(t, func() bool { return queue.Depth().Deleted == 1 }, time.Minute, 10*time.Millisecond, "holdfast-run did not run a job from HOLDFAST_QUEUE")
	assert.NoError(t, cmd.Process.Signal(os.Interrupt))
	assert.NoError(t, cmd.Wait())
	env, err := os.ReadFile(file)
	require.NoError(t, err)
	return string(env)
}
