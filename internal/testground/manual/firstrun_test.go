//go:build interop && unix

package manual_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/manual"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

// motoPort is the page's port. The test replaces it with one that is free.
const motoPort = "5555"

// The page's headings above and below its tracks. Nothing under any other is run, since that would be on AWS.
const setUp, cleanUp = "Start a local SQS", "Clean up"

func TestFirstRunResumesAJobOnEachTrack(t *testing.T) {
	page := manual.Read(t, "docs/first-run.md")
	for _, track := range []string{"In Go", "In any other language"} {
		t.Run(track, func(t *testing.T) {
			t.Parallel()
			var s session
			s.follow(t, page, setUp, track, cleanUp)
			output := s.run(t)
			for frame := 1; frame <= 20; frame++ {
				assert.Equal(t, 1, strings.Count(output, fmt.Sprintln("drew frame", frame)), "runs of frame %d", frame)
			}
		})
	}
}

func TestFirstRunServesTheREADMEsWorkerToo(t *testing.T) {
	t.Parallel()
	page, readme := manual.Read(t, "docs/first-run.md"), manual.Read(t, "README.md")
	var s session
	s.follow(t, page, setUp)
	s.save("main.go", readme.Code(t, "func main()"))
	s.script += "go mod init example.com/readme\n" + readme.Code(t, "go mod edit") + `
		go build -o service .
		./service >service.log 2>&1 &
		worker=$!
		holdfast send -queue jobs 'a first job'
		until grep -qs 'working on' service.log && holdfast status -queue jobs | grep -E 'jobs( +0){4}'; do sleep 1; done
		cat service.log
	`
	s.expect("working on a first job\n")
	s.follow(t, page, cleanUp)
	assert.NotRegexp(t, "WARN|ERROR", s.run(t))
}

// session is what a reader types into one shell, and what it must print.
type session struct {
	script string
	wants  []string
}

const endOfStep = "--- end of step ---"

// follow adds the blocks under each heading. Programs are saved under the names
// that the page gives, and text is what the commands before it must print.
func (s *session) follow(t *testing.T, page manual.Page, headings ...string) {
	for _, heading := range headings {
		for _, b := range page.Section(t, heading) {
			switch b.Language {
			case "sh":
				s.script += b.Code
			case "text":
				s.expect(b.Code)
			default:
				name := regexp.MustCompile("Save this as `(.+)`:$").FindStringSubmatch(page.Prose[b.Line-4]) // above the fence and a blank line
				require.NotNil(t, name, "%s:%d: the page does not say where to save this", page.Name, b.Line)
				s.save(name[1], b.Code)
			}
		}
	}
}

func (s *session) save(name, text string) {
	s.script += fmt.Sprintf("cat >%s <<'EOF'\n%sEOF\n", name, text)
}

// expect asks for these lines, in order, since the last call. Others may come between them.
func (s *session) expect(lines string) {
	s.script += fmt.Sprintf("echo '%s'\n", endOfStep)
	s.wants = append(s.wants, lines)
}

func (s *session) run(t *testing.T) (output string) {
	for _, program := range []string{"moto_server", "aws", "python3"} {
		_, err := exec.LookPath(program)
		require.NoError(t, err, "install %s with `make tools`, and run this test with `make interop`", program)
	}
	require.NotEmpty(t, s.wants)
	output = runShell(t, strings.ReplaceAll(s.script, motoPort, freePort(t)))
	t.Log(output)
	steps, pattern := strings.Split(output, endOfStep), strings.NewReplacer(`\.\.\.`, ".*", "\n", `\n(.*\n)*`)
	for i, want := range s.wants {
		assert.Regexp(t, "(?m)^"+pattern.Replace(regexp.QuoteMeta(want)), steps[i])
	}
	return output
}

// runShell runs script in the checkout until a command fails, and ends whatever it leaves in the background.
func runShell(t *testing.T, script string) string {
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute) // ample for compiling the SDK, and inside go test's own limit
	defer cancel()
	var output testenv.Logs
	shell := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", script)
	shell.Dir, shell.Stdout, shell.Stderr = manual.Root, &output, &output
	shell.Env = append(os.Environ(), "TMPDIR="+t.TempDir(), "GOSUMDB=off", "no_proxy=127.0.0.1", "MAKEFLAGS=", "ARGS=")
	shell.SysProcAttr, shell.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, 10*time.Second
	require.NoError(t, shell.Start())
	err := shell.Wait()
	_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) // which fails if nothing is left
	require.NoError(t, err, "%s", &output)
	return output.String()
}

func freePort(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}
