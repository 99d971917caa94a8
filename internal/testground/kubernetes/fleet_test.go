//go:build kubernetes && linux

package kubernetes_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

// graceSeconds is the pods' terminationGracePeriodSeconds, which every job outlasts.
const graceSeconds = 3

var fleets atomic.Int32

// fleet is one scenario's Deployment, with a namespace, two nodes and a queue of its own.
type fleet struct {
	*cluster
	t               *testing.T
	namespace       string
	nodeA, nodeB    string
	queue           *sqsemu.Queue
	sqsURL, program string
	apiAddress      string // as the pods know it
	apiCertificate  []byte
	logs            testenv.Logs
	goroutines      sync.WaitGroup

	mu       sync.Mutex
	nextNode string // where new pods go
	pods     map[string]*pod
	events   []event
}

func (c *cluster) newFleet(t *testing.T) *fleet {
	cloud := emulator.New()
	t.Cleanup(cloud.Close)
	service := sqsemu.New(cloud)
	require.NoError(t, cloud.Listen())
	namespace := fmt.Sprint("fleet-", fleets.Add(1))
	f := &fleet{
		cluster: c, t: t, namespace: namespace, nodeA: namespace + "-a", nodeB: namespace + "-b", nextNode: namespace + "-a",
		queue: service.Create("jobs", sqsemu.QueueConfig{MaxReceives: 5}), sqsURL: cloud.URL(), program: guarded,
		apiAddress: c.address, apiCertificate: c.certificate, pods: map[string]*pod{},
	}
	t.Cleanup(func() {
		f.goroutines.Wait()
		if t.Failed() {
			t.Logf("the pods logged:\n%s", &f.logs)
		}
	})
	for _, object := range [][2]string{{"namespaces", namespace}, {"nodes", f.nodeA}, {"nodes", f.nodeB}} {
		f.do("POST /api/v1/"+object[0], `{"metadata": {"name": %q}}`, object[1])
	}
	return f
}

// deploy applies the manifest and the sample Deployment, with a patch of its spec, and waits for the workers.
func (f *fleet) deploy(replicas int, patch string) {
	manifest := strings.ReplaceAll(read(f.t, "holdfast.yaml"), "default", f.namespace) // as its first lines say
	f.kubectl(f.t, manifest+"---\n"+strings.Replace(read(f.t, "deployment.yaml"), "\nspec:\n", "\nspec:\n  replicas: 0\n", 1), "apply", "-n", f.namespace, "-f", "-")
	f.patchSpec(`{"template": {"spec": {"terminationGracePeriodSeconds": %d}}}`, graceSeconds)
	f.patchSpec("%s", patch)
	f.background(f.t.Context(), func() error { return f.watchPods(f.t.Context()) })
	f.scale(replicas)
	f.awaitEvents("up", replicas)
}

// background runs work, whose failure fails the test unless that is over.
func (f *fleet) background(ctx context.Context, work func() error) {
	f.goroutines.Go(func() {
		if err := work(); err != nil && ctx.Err() == nil {
			f.t.Error(err)
		}
	})
}

func (f *fleet) do(methodAndPath, format string, args ...any) {
	f.t.Helper()
	require.NoError(f.t, f.admin(f.t.Context(), methodAndPath, fmt.Sprintf(format, args...), nil))
}

func (f *fleet) podsPath() string { return "/api/v1/namespaces/" + f.namespace + "/pods" }

func (f *fleet) patchSpec(format string, args ...any) {
	f.do("PATCH /apis/apps/v1/namespaces/"+f.namespace+"/deployments/worker", `{"spec": %s}`, fmt.Sprintf(format, args...))
}

func (f *fleet) scale(replicas int) { f.patchSpec(`{"replicas": %d}`, replicas) }

func (f *fleet) scheduleOn(node string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.nextNode = node
}

func (f *fleet) send(n int, body string) {
	for range n {
		f.queue.Send(body)
	}
}

func (f *fleet) record(e event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.events = append(f.events, e)
}

func (f *fleet) happened(what string) []event {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.events), func(e event) bool { return e.what != what })
}

// awaitEvents returns the nth event of a kind, once there has been one.
func (f *fleet) awaitEvents(what string, n int) event {
	f.t.Helper()
	await(f.t, fmt.Sprintf("%q %d times", what, n), func() bool { return len(f.happened(what)) >= n })
	return f.happened(what)[n-1]
}

// livePods returns copies of the pods that still exist.
func (f *fleet) livePods() (live []pod) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(f.pods)) {
		if p := f.pods[name]; !p.gone {
			live = append(live, *p)
		}
	}
	return live
}

func (f *fleet) awaitPods(n int) {
	f.t.Helper()
	await(f.t, fmt.Sprint(n, " pods"), func() bool { return len(f.livePods()) == n })
}

// link stands between a fleet's pods and the API server. It counts their calls, and can be cut.
type link struct {
	server *httptest.Server
	calls  atomic.Int32
	down   atomic.Bool
}

// addLink must be called before deploy.
func (f *fleet) addLink() *link {
	l := &link{}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: f.address})
	proxy.Transport, proxy.ErrorLog = f.transport, log.New(&f.logs, "link: ", 0)
	l.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if l.calls.Add(1); l.down.Load() {
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, r)
	}))
	l.server.EnableHTTP2, l.server.Config.ErrorLog = true, proxy.ErrorLog
	l.server.StartTLS()
	f.t.Cleanup(l.server.Close)
	f.apiAddress = l.server.Listener.Addr().String()
	f.apiCertificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: l.server.Certificate().Raw})
	return l
}

func (l *link) cut() (restore func()) {
	l.down.Store(true)
	l.server.CloseClientConnections()
	return func() { l.down.Store(false) }
}
