package kube_test

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/fstest"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/holdfast/holdfast/internal/host"
	"github.com/holdfast/holdfast/internal/kube"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func ExampleClient_WatchNode() {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"type": "ADDED", "object": {"spec": {}}}
			{"type": "MODIFIED", "object": {"spec": {"unschedulable": true}}}
			{"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}}`)
	}))
	defer server.Close()

	client, err := kube.Find(podOf(server))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer client.Close()
	fmt.Println("this is", client.Name, "in", client.Namespace)
	fmt.Println(client.WatchNode(context.Background(), "node-1", func(n kube.Node) { fmt.Println("cordoned:", n.Spec.Unschedulable) }))
	// Output:
	// this is worker-x7k2p in jobs
	// cordoned: false
	// cordoned: true
	// the Kubernetes API server answered 410: too old resource version
}

// A server that the pod's ca.crt does not vouch for never sees the token.
func ExampleClient_Self_untrusted() {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { fmt.Println(r.Header) }))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	env := podOf(server)
	env.Cluster = func(*x509.CertPool) http.RoundTripper { return host.Of(aws.Config{}).Cluster(x509.NewCertPool()) }

	client, _ := kube.Find(env)
	_, err := client.Self(context.Background())
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	fmt.Println(untrusted)
	// Output: true
}

// podOf describes a pod whose API server is the given one.
func podOf(server *httptest.Server) host.Env {
	address, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	vars := map[string]string{"KUBERNETES_SERVICE_HOST": address, "KUBERNETES_SERVICE_PORT": port}
	claims := `{"kubernetes.io": {"namespace": "jobs", "pod": {"name": "worker-x7k2p"}}}`
	return host.Env{
		Getenv:  func(name string) string { return vars[name] },
		Cluster: host.Of(aws.Config{}).Cluster,
		ServiceAccount: fstest.MapFS{
			"token":  {Data: []byte("e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".signature")},
			"ca.crt": {Data: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
		},
	}
}
