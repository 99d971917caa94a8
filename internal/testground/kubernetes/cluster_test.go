//go:build kubernetes && linux

package kubernetes_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/kube"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

const (
	examples = "../../../examples/kubernetes/"
	// patience bounds every wait for a server or a result. Only a failure takes this long.
	patience = 3 * time.Minute
)

// cluster is a control plane on loopback.
type cluster struct {
	dir, address string
	adminToken   string
	certificate  []byte // in PEM
	transport    *http.Transport
}

// startCluster runs a control plane until the test ends, and applies the shipped manifest.
func startCluster(t *testing.T) *cluster {
	addresses := freeAddresses(t, 3)
	c := &cluster{dir: t.TempDir(), address: addresses[0], adminToken: rand.Text()}
	etcd, peer := "http://"+addresses[1], "http://"+addresses[2]
	_, port, _ := net.SplitHostPort(c.address)
	c.writeCredentials(t)

	c.serve(t, "etcd", "--name=t", "--data-dir=etcd", "--unsafe-no-fsync", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=t="+peer)
	c.serve(t, "kube-apiserver", "--etcd-servers="+etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+port,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=127.1.0.0/24", "--tls-cert-file=tls.crt", "--tls-private-key-file=key",
		"--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--service-account-issuer=https://"+c.address,
		"--service-account-key-file=key", "--service-account-signing-key-file=key")
	await(t, "the API server", func() bool { return c.admin(t.Context(), "GET /readyz", "", nil) == nil })
	// Without credentials of its own, a controller acts as the administrator, whom the policy does not stop.
	c.serve(t, "kube-controller-manager", "--kubeconfig=kubeconfig", "--bind-address=127.0.0.1", "--secure-port=0", "--leader-elect=false",
		"--use-service-account-credentials", "--controllers=deployment,replicaset,disruption,garbagecollector,serviceaccount",
		"--kube-api-qps=200", "--kube-api-burst=200") // since every scenario starts at once

	c.kubectl(t, read(t, "holdfast.yaml"), "apply", "-n", "default", "-f", "-")
	const pods = "/api/v1/namespaces/default/pods"
	require.NoError(t, c.admin(t.Context(), "POST "+pods,
		`{"metadata": {"name": "probe"}, "spec": {"serviceAccountName": "holdfast-worker", "containers": [{"name": "c", "image": "none"}]}}`, nil))
	await(t, "the policy to come into force", func() bool {
		err := c.admin(t.Context(), "PATCH "+pods+"/probe?dryRun=All", `{"metadata": {"labels": {"holdfast/busy": "probe"}}}`, nil)
		return err != nil && strings.Contains(err.Error(), "the policy is in force")
	})
	return c
}

// writeCredentials makes one key, which serves TLS and signs tokens, and the administrator's files.
func (c *cluster) writeCredentials(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	template := &x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	require.NoError(t, err)
	c.certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	authority := x509.NewCertPool()
	authority.AppendCertsFromPEM(c.certificate)
	c.transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authority}, ForceAttemptHTTP2: true}
	t.Cleanup(c.transport.CloseIdleConnections)

	require.NoError(t, writeFiles(c.dir, map[string]string{
		"tls.crt":    string(c.certificate),
		"key":        string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
		"tokens.csv": c.adminToken + ",admin,1,system:masters\n",
		"kubeconfig": fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "t",
			"clusters": [{"name": "t", "cluster": {"server": "https://%s", "certificate-authority": "tls.crt"}}],
			"users": [{"name": "t", "user": {"token": %q}}],
			"contexts": [{"name": "t", "context": {"cluster": "t", "user": "t"}}]}`, c.address, c.adminToken),
	}))
}

// command returns a command that knows of no cluster but this one, and does not outlive the test's process.
func (c *cluster) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = c.dir, append(os.Environ(), "HOME="+c.dir, "KUBECONFIG="+filepath.Join(c.dir, "kubeconfig"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// serve runs a server until the test and its cleanups so far have ended.
func (c *cluster) serve(t *testing.T, program string, args ...string) {
	var output testenv.Logs
	cmd := c.command(context.Background(), program, args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	require.NoError(t, cmd.Start(), "install %s with `make tools`, and run these tests with `make kubernetes`", program)
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // which reports the kill
		if text := output.String(); cmd.ProcessState.Exited() {
			t.Errorf("%s exited:\n%s", program, text[max(0, len(text)-4000):])
		}
	})
}

func (c *cluster) kubectl(t *testing.T, input string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var stderr strings.Builder
	cmd := c.command(ctx, "kubectl", args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "kubectl %v:\n%s", args, &stderr)
	return string(out)
}

// open makes a request such as "GET /readyz" with the given token. A PATCH is a merge patch.
func (c *cluster) open(ctx context.Context, token, methodAndPath, body string) (io.ReadCloser, error) {
	method, path, _ := strings.Cut(methodAndPath, " ")
	request, err := http.NewRequestWithContext(ctx, method, "https://"+c.address+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", cmp.Or(map[string]string{"PATCH": "application/merge-patch+json"}[method], "application/json"))
	reply, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode >= http.StatusMultipleChoices {
		defer reply.Body.Close()
		text, _ := io.ReadAll(reply.Body)
		return nil, fmt.Errorf("%s: %w", methodAndPath, &kube.Error{Code: reply.StatusCode, Message: string(text)})
	}
	return reply.Body, nil
}

// call is open, and decodes the reply into result unless that is nil.
func (c *cluster) call(ctx context.Context, token, methodAndPath, body string, result any) error {
	reply, err := c.open(ctx, token, methodAndPath, body)
	if err != nil {
		return err
	}
	defer reply.Close()
	if result == nil {
		return nil
	}
	return json.NewDecoder(reply).Decode(result)
}

func (c *cluster) admin(ctx context.Context, methodAndPath, body string, result any) error {
	return c.call(ctx, c.adminToken, methodAndPath, body, result)
}

// await returns how long it took until done.
func await(t *testing.T, what string, done func() bool) time.Duration {
	t.Helper()
	began := time.Now()
	for !done() {
		require.Less(t, time.Since(began), patience, "still waiting for %s", what)
		time.Sleep(100 * time.Millisecond)
	}
	return time.Since(began)
}

func freeAddresses(t *testing.T, n int) (addresses []string) {
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer l.Close()
		addresses = append(addresses, l.Addr().String())
	}
	return addresses
}

func read(t *testing.T, example string) string {
	text, err := os.ReadFile(examples + example)
	require.NoError(t, err)
	return string(text)
}

func writeFiles(dir string, files map[string]string) error {
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}
