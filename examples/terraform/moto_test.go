//go:build interop

package terraform

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/testenv"
)

// patience bounds every wait for a server or a result. Only a failure takes this long.
const patience = 2 * time.Minute

// account is a moto server, and a copy of this folder in which tofu works on it.
type account struct {
	t      *testing.T
	url    string
	proxy  string // for plain HTTP to any host but loopback
	config aws.Config
	dir    string
}

func newAccount(t *testing.T) *account {
	require.NotEmpty(t, os.Getenv("TF_CLI_CONFIG_FILE"), "run this with `make terraform`, which finds the provider")
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, l.Close())
	a := &account{t: t, url: "http://" + l.Addr().String(), proxy: testenv.Nowhere, dir: t.TempDir()}
	require.NoError(t, os.CopyFS(filepath.Join(a.dir, "modules"), os.DirFS("modules")))

	a.start(nil, "moto_server", "-H", "127.0.0.1", "-p", strconv.Itoa(l.Addr().(*net.TCPAddr).Port))
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", l.Addr().String())
		return err == nil && conn.Close() == nil
	}, patience, 50*time.Millisecond, "moto did not start")

	oneShot := awshttp.NewBuildableClient().WithTransportOptions(func(tr *http.Transport) { tr.DisableKeepAlives = true })
	a.config, err = config.LoadDefaultConfig(t.Context(), config.WithBaseEndpoint(a.url), config.WithHTTPClient(oneShot))
	require.NoError(t, err)
	return a
}

// answerTagCalls puts a proxy before moto, for two calls that list tags. Moto lacks the one for a scalable
// target, and the one for a bucket goes to ACCOUNT.127.0.0.1, which is no host. All else goes to moto and nowhere else.
func (a *account) answerTagCalls() {
	moto, err := url.Parse(a.url)
	require.NoError(a.t, err)
	rest := httputil.NewSingleHostReverseProxy(moto)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("X-Amz-Target") == "AnyScaleFrontendService.ListTagsForResource":
			_, _ = io.WriteString(w, "{}")
		case strings.HasPrefix(r.URL.Path, "/v20180820/tags/"):
			_, _ = io.WriteString(w, "<ListTagsForResourceResult/>")
		default:
			rest.ServeHTTP(w, r)
		}
	}))
	a.t.Cleanup(proxy.Close)
	a.url, a.proxy = proxy.URL, proxy.URL
}

// command prepares a program that can reach only loopback: any other host goes to a proxy that is not there, or that knows only moto.
func (a *account) command(env map[string]string, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(a.t.Context(), name, args...)
	cmd.Dir = a.dir
	cmd.Env = append(os.Environ(), "AWS_ENDPOINT_URL="+a.url, "HTTP_PROXY="+a.proxy, "HTTPS_PROXY="+testenv.Nowhere, "NO_PROXY=", "no_proxy=")
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// start runs a program until the test ends, and returns its output as it comes.
func (a *account) start(env map[string]string, name string, args ...string) *testenv.Logs {
	var output testenv.Logs
	cmd := a.command(env, name, args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	require.NoError(a.t, cmd.Start())
	a.t.Cleanup(func() { _ = cmd.Wait() }) // which reports the kill
	return &output
}

// run returns the standard output of a program that must succeed.
func (a *account) run(name string, args ...string) string {
	a.t.Helper()
	var stderr strings.Builder
	cmd := a.command(nil, name, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(a.t, err, "%s %v:\n%s%s", name, args, out, &stderr)
	return string(out)
}

// build compiles one of the examples, and returns the program's path.
func (a *account) build(example string) string {
	program := filepath.Join(a.dir, example)
	out, err := exec.CommandContext(a.t.Context(), "go", "build", "-o", program, "../"+example).CombinedOutput()
	require.NoError(a.t, err, "%s", out)
	return program
}

func (a *account) write(name, text string) {
	path := filepath.Join(a.dir, name)
	require.NoError(a.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(a.t, os.WriteFile(path, []byte(text), 0o644))
}

// query calls a service whose SDK the module does not depend on. Moto reads the service's name from the signature.
func (a *account) query(service, form string) string {
	request, err := http.NewRequestWithContext(a.t.Context(), http.MethodPost, a.url, strings.NewReader(form))
	require.NoError(a.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/"+service+"/aws4_request, SignedHeaders=host, Signature=0")
	reply, err := a.config.HTTPClient.Do(request)
	require.NoError(a.t, err)
	defer func() { _ = reply.Body.Close() }()
	body, err := io.ReadAll(reply.Body)
	require.NoError(a.t, err)
	require.Equal(a.t, http.StatusOK, reply.StatusCode, "%s", body)
	return string(body)
}

// prepare makes a folder ready for tofu.
func (a *account) prepare(dir string) {
	a.write(dir+"/provider.tf", read(a.t, "testdata/provider.tf"))
	a.run("tofu", "-chdir="+dir, "get")
}

// change is what a plan does to one resource. Attributes are of every type.
type change struct {
	Actions       []string
	Before, After map[string]any
}

// plan returns each resource's change, by its address.
func (a *account) plan(dir string, flags ...string) map[string]change {
	a.run("tofu", append([]string{"-chdir=" + dir, "plan", "-input=false", "-out=plan"}, flags...)...)
	var plan struct {
		Resources []struct {
			Address string
			Change  change
		} `json:"resource_changes"`
	}
	require.NoError(a.t, json.Unmarshal([]byte(a.run("tofu", "-chdir="+dir, "show", "-json", "plan")), &plan))
	changes := map[string]change{}
	for _, r := range plan.Resources {
		changes[r.Address] = r.Change
	}
	return changes
}

// summary leaves out what stays as it is, and gives for an update the attributes that differ.
func summary(changes map[string]change) map[string]string {
	lines := map[string]string{}
	for address, c := range changes {
		switch action := strings.Join(c.Actions, " and "); action {
		case "no-op":
		case "update":
			var names []string
			for name, value := range c.After {
				if canonical(value) != canonical(c.Before[name]) {
					names = append(names, name)
				}
			}
			slices.Sort(names)
			lines[address] = "update " + strings.Join(names, ", ")
		default:
			lines[address] = action
		}
	}
	return lines
}

// canonical writes an attribute so that null is the same as empty or 0, and a set is the same in any order.
func canonical(value any) string {
	var parts []string
	switch value := value.(type) {
	case map[string]any:
		for name, part := range value {
			if text := canonical(part); text != "" {
				parts = append(parts, name+"="+text)
			}
		}
	case []any:
		for _, part := range value {
			parts = append(parts, canonical(part))
		}
	default:
		if value != nil && value != 0.0 {
			return fmt.Sprint(value)
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, ",")
}

// convert reads a value that was decoded from JSON as a T.
func convert[T any](t *testing.T, value any) (converted T) {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &converted))
	return converted
}
