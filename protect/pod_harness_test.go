package protect_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/host"
	"github.com/holdfast/holdfast/internal/kube"
	"github.com/holdfast/holdfast/protect"
)

const busyLabel = "holdfast/busy"

// apiServer is a fake Kubernetes API server with one ReplicaSet on one node. It runs
// no controller. `make kubernetes` holds the guard to a real one.
type apiServer struct {
	*world

	mu          sync.Mutex
	pods        map[string]*kube.Pod
	costs       map[string]string // each pod's deletion cost
	replicas    int
	staleCount  int // deleted pods that the ReplicaSet's status still counts
	node        kube.Node
	noPolicy    bool
	faults      map[string]int // by the verb and resource of a call, or "" for all: a status, or silence
	calls       int
	changed     chan struct{}
	endWatches  chan struct{}
	accounts    map[string]fstest.MapFS
	certificate []byte
}

// silence is the fault of a call that is never answered.
const silence = -1

// inCluster runs a scenario beside a ReplicaSet that has these pods, and wants as many.
func inCluster(t *testing.T, pods []string, f func(t *testing.T, k *apiServer)) {
	simulate(t, func(t *testing.T, w *world) {
		public, private, _ := ed25519.GenerateKey(nil)
		der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
		require.NoError(t, err)
		k := &apiServer{
			world: w, replicas: len(pods), pods: map[string]*kube.Pod{}, costs: map[string]string{}, faults: map[string]int{},
			changed: make(chan struct{}), endWatches: make(chan struct{}), accounts: map[string]fstest.MapFS{},
			certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		}
		for _, name := range pods {
			p := &kube.Pod{Metadata: kube.Metadata{Name: name, Labels: map[string]string{}, OwnerReferences: []kube.Owner{{Kind: "ReplicaSet", Name: "set"}}}}
			p.Spec.NodeName, p.Status.Phase, p.Status.Conditions = "node", "Running", []kube.Condition{{Type: "Ready", Status: "True"}}
			k.pods[name] = p
			k.accounts[name] = fstest.MapFS{"token": {Data: []byte(tokenOf(name, "first") + "\n")}, "ca.crt": {Data: k.certificate}}
		}
		f(t, k)
	})
}

func inPod(t *testing.T, f func(t *testing.T, k *apiServer)) { inCluster(t, []string{"a"}, f) }

func tokenOf(pod, signature string) string {
	claims := fmt.Sprintf(`{"kubernetes.io": {"namespace": "jobs", "pod": {"name": %q}}}`, pod)
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + "." + signature
}

// configOf describes a pod on the given machine.
func (k *apiServer) configOf(name string, machine aws.Config) aws.Config {
	env := host.Of(machine)
	getenv := env.Getenv
	env.Getenv = func(name string) string {
		return cmp.Or(map[string]string{"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "1"}[name], getenv(name))
	}
	env.ServiceAccount, env.Cluster = k.accounts[name], func(*x509.CertPool) http.RoundTripper { return k }
	return env.Attach(machine)
}

func (k *apiServer) start(construct func(context.Context, aws.Config, protect.Config) (*protect.Guard, error), name string) *protect.Guard {
	k.t.Helper()
	g, err := construct(k.t.Context(), k.configOf(name, k.Config()), k.cfg)
	require.NoError(k.t, err)
	k.t.Cleanup(func() { _ = g.Close() }) // which some scenarios' faults prevent
	synctest.Wait()
	return g
}

func (k *apiServer) detect(name string) *protect.Guard { return k.start(protect.Detect, name) }

// change alters the cluster, and waits until the guards have reacted.
func (k *apiServer) change(f func()) {
	k.mu.Lock()
	f()
	close(k.changed)
	k.changed = make(chan struct{})
	k.mu.Unlock()
	synctest.Wait()
}

// fail breaks every watch, and gives a fault to the named kind of call.
func (k *apiServer) fail(call string, status int) (heal func()) {
	k.change(func() {
		k.faults[call] = status
		close(k.endWatches)
		k.endWatches = make(chan struct{})
	})
	return func() { k.change(func() { delete(k.faults, call) }) }
}

func (k *apiServer) marked(name string) bool {
	synctest.Wait()
	k.mu.Lock()
	defer k.mu.Unlock()
	busy, cost := k.pods[name].Metadata.Labels[busyLabel], k.costs[name]
	require.Contains(k.t, []string{"", "true 1000"}, strings.TrimSpace(busy+" "+cost))
	return busy != ""
}

func (k *apiServer) callCount() int {
	synctest.Wait()
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.calls
}

func (k *apiServer) RoundTrip(r *http.Request) (*http.Response, error) {
	call := r.Method + " " + strings.NewReplacer("/api/v1/", "", "/apis/apps/v1/", "", "namespaces/jobs/", "").Replace(r.URL.Path)
	k.mu.Lock()
	k.calls++
	fault := cmp.Or(k.faults[""], k.faults[call])
	k.mu.Unlock()
	if fault == silence {
		<-r.Context().Done()
		return nil, emulator.ErrConnectionLost
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") + "\n"
	switch name := path.Base(call); {
	case fault != 0:
		return failure(fault), nil
	case !slices.ContainsFunc(slices.Collect(maps.Values(k.accounts)), func(a fstest.MapFS) bool { return string(a["token"].Data) == token }):
		return failure(http.StatusUnauthorized), nil
	case r.URL.Query().Has("watch") && r.FormValue("resourceVersion") != "0": // as a real server answers in a quiet cluster
		return failure(http.StatusGatewayTimeout), nil
	case call == "GET nodes" && r.FormValue("fieldSelector") == "metadata.name=node":
		return watch(k, r, func() kube.Node { return k.node }), nil
	case call == "GET replicasets" && r.FormValue("fieldSelector") == "metadata.name=set":
		return watch(k, r, k.replicaSet), nil
	case call == "GET pods":
		return answer(http.StatusOK, map[string][]*kube.Pod{"items": slices.Collect(maps.Values(k.pods))}), nil
	case call == "GET pods/"+name:
		return answer(http.StatusOK, k.pods[name]), nil
	case call == "PATCH pods/"+name:
		return k.patch(r, k.pods[name])
	}
	return failure(http.StatusNotFound), nil
}

func (k *apiServer) patch(r *http.Request, p *kube.Pod) (*http.Response, error) {
	var patch struct {
		Metadata struct{ Labels, Annotations map[string]string }
	}
	if err := json.NewDecoder(r.Body).Decode(&patch); err != nil {
		return nil, err
	}
	busy := patch.Metadata.Labels[busyLabel]
	if busy == "probe" && !k.noPolicy {
		return failure(http.StatusUnprocessableEntity), nil
	}
	if r.URL.Query().Get("dryRun") != "All" {
		p.Metadata.Labels[busyLabel], k.costs[p.Metadata.Name] = busy, patch.Metadata.Annotations["controller.kubernetes.io/pod-deletion-cost"]
	}
	return answer(http.StatusOK, p), nil
}

func (k *apiServer) replicaSet() (set kube.ReplicaSet) {
	set.Metadata.Name, set.Spec.Replicas, set.Status.Replicas = "set", k.replicas, k.staleCount
	for _, p := range k.pods {
		if !p.Terminating() && p.ReplicaSet() == "set" {
			set.Status.Replicas++
		}
	}
	return set
}

// watch streams an object whenever it has changed.
func watch[Object any](k *apiServer, r *http.Request, current func() Object) *http.Response {
	body, events := io.Pipe()
	ended := k.endWatches
	go func() {
		defer events.Close()
		for sent := ""; ; {
			k.mu.Lock()
			object, _ := json.Marshal(current())
			changed := k.changed
			k.mu.Unlock()
			if string(object) != sent {
				sent = string(object)
				fmt.Fprintf(events, `{"type": "MODIFIED", "object": %s}`, sent)
			}
			select {
			case <-changed:
			case <-ended:
				return
			case <-r.Context().Done():
				return
			}
		}
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: body}
}

func answer[Body any](status int, body Body) *http.Response {
	text, _ := json.Marshal(body)
	return &http.Response{StatusCode: status, Body: io.NopCloser(bytes.NewReader(text))}
}

func failure(status int) *http.Response {
	return answer(status, kube.Error{Code: status, Message: http.StatusText(status)})
}
