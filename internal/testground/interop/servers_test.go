//go:build interop

package interop_test

import (
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// patience bounds every wait for a server or a result. Only a failure takes this long.
const patience = time.Minute

// moto starts a moto server for one test, and returns the config that reaches it.
func moto(t *testing.T) aws.Config {
	t.Helper()
	return loadConfig(t, serve(t, "moto_server", "/moto-api/", func(port string) []string { return []string{"-H", "127.0.0.1", "-p", port} }))
}

// loadConfig returns a config for the server at url. It holds the environment as it is now.
func loadConfig(t *testing.T, url string) aws.Config {
	t.Helper()
	oneShot := awshttp.NewBuildableClient().WithTransportOptions(func(tr *http.Transport) { tr.DisableKeepAlives = true })
	cfg, err := config.LoadDefaultConfig(t.Context(), config.WithBaseEndpoint(url), config.WithHTTPClient(oneShot))
	require.NoError(t, err)
	return cfg
}

// metadataMock starts AWS's metadata mock, IMDSv2 only, and points this process's
// environment at it. A config that was loaded earlier still has metadata disabled.
func metadataMock(t *testing.T, flags ...string) {
	t.Helper()
	url := serve(t, "ec2-metadata-mock", "/", func(port string) []string {
		return append([]string{"-n", "127.0.0.1", "-p", port, "-I"}, flags...) // without -n it binds every address
	})
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", url)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "false")
}

// serve runs a program on a free loopback port until the test ends, and returns its URL once path answers.
func serve(t *testing.T, program, path string, args func(port string) []string) string {
	t.Helper()
	_, err := exec.LookPath(program)
	require.NoError(t, err, "install %s with `make tools`, and run these tests with `make interop`", program)

	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	port, url := strconv.Itoa(l.Addr().(*net.TCPAddr).Port), "http://"+l.Addr().String()
	require.NoError(t, l.Close())

	var output testenv.Logs
	cmd := exec.Command(program, args(port)...)
	cmd.Stdout, cmd.Stderr, cmd.Dir = &output, &output, t.TempDir()
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // which reports the kill
	})

	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Second}
	require.Eventually(t, func() bool {
		reply, err := client.Get(url + path)
		return err == nil && reply.Body.Close() == nil
	}, patience, 50*time.Millisecond, "%s did not start:\n%s", program, &output)
	return url
}
