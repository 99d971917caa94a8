//go:build kubernetes && linux

package kubernetes_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/kube"
)

// pod is what the kubelet knows of a pod. The fleet's mutex guards the fields that change.
type pod struct {
	name, uid, node, account string
	terminating              chan struct{}
	restart                  chan struct{} // kills the container, or starts it again

	token  string
	killAt time.Time // set before terminating is closed
	busy   bool      // it has the label
	clears int       // how often the label has been removed
	gone   bool
}

// event is a line that a pod's program printed, or "killed" for a job that did not outlast the program.
type event struct {
	what string
	done int // the job's seconds so far
	pod  *pod
}

// watchPods plays the scheduler and the kubelet for the namespace, until ctx ends.
func (f *fleet) watchPods(ctx context.Context) error {
	body, err := f.open(ctx, f.adminToken, "GET "+f.podsPath()+"?watch=1&resourceVersion=0", "")
	if err != nil {
		return err
	}
	defer body.Close()
	for changes := json.NewDecoder(body); ; {
		var change struct {
			Type   string
			Object struct {
				Metadata struct {
					Name, UID         string
					Labels            map[string]string
					DeletionTimestamp time.Time
				}
				Spec struct{ ServiceAccountName string }
			}
		}
		if err := changes.Decode(&change); err != nil {
			return err
		}
		meta := change.Object.Metadata
		f.mu.Lock()
		p := f.pods[meta.Name]
		if p == nil {
			p = &pod{
				name: meta.Name, uid: meta.UID, node: f.nextNode, account: change.Object.Spec.ServiceAccountName,
				terminating: make(chan struct{}), restart: make(chan struct{}),
			}
			f.pods[p.name] = p
			f.background(ctx, func() error { return unlessDeleted(f.runPod(ctx, p)) })
		}
		busy := meta.Labels["holdfast/busy"] != ""
		if p.busy && !busy {
			p.clears++
		}
		p.busy, p.gone = busy, change.Type == "DELETED"
		if !meta.DeletionTimestamp.IsZero() && p.killAt.IsZero() {
			p.killAt = meta.DeletionTimestamp
			close(p.terminating)
		}
		f.mu.Unlock()
	}
}

// unlessDeleted drops the error of a call about a pod that was deleted as it started.
func unlessDeleted(err error) error {
	if e, ok := errors.AsType[*kube.Error](err); ok && (e.Code == http.StatusNotFound || e.Code == http.StatusConflict) {
		return nil
	}
	return err
}

// runPod takes a pod from its binding to its removal.
func (f *fleet) runPod(ctx context.Context, p *pod) error {
	path := f.podsPath() + "/" + p.name
	env, err := f.admit(ctx, p)
	if err != nil {
		return err
	}
	// A container starts before the kubelet reports it.
	f.background(ctx, func() error {
		backoff.Sleep(ctx, time.Second)
		const running = `{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`
		return unlessDeleted(f.admin(ctx, "PATCH "+path+"/status", running, nil))
	})
	for {
		if err := f.runContainer(ctx, p, env); err != nil {
			return err
		}
		select {
		case <-p.restart:
		case <-p.terminating:
			return f.admin(ctx, "DELETE "+path+"?gracePeriodSeconds=0", "", nil)
		case <-ctx.Done():
			return nil
		}
	}
}

// admit binds a pod to its node, writes its service account folder, and returns its variables.
func (f *fleet) admit(ctx context.Context, p *pod) ([]string, error) {
	binding := fmt.Sprintf(`{"metadata": {"name": %q}, "target": {"kind": "Node", "name": %q}}`, p.name, p.node)
	if err := f.admin(ctx, "POST "+f.podsPath()+"/"+p.name+"/binding", binding, nil); err != nil {
		return nil, err
	}
	var issued struct{ Status struct{ Token string } }
	request := fmt.Sprintf(`{"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": %q, "uid": %q}}}`, p.name, p.uid)
	if err := f.admin(ctx, "POST /api/v1/namespaces/"+f.namespace+"/serviceaccounts/"+p.account+"/token", request, &issued); err != nil {
		return nil, err
	}
	f.mu.Lock()
	p.token = issued.Status.Token
	f.mu.Unlock()

	dir, err := os.MkdirTemp(f.dir, "pod")
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(f.apiAddress)
	return []string{
		"KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port, "HOLDFAST_SERVICE_ACCOUNT_DIR=" + dir, "AWS_ENDPOINT_URL=" + f.sqsURL,
	}, writeFiles(dir, map[string]string{"token": issued.Status.Token, "ca.crt": string(f.apiCertificate), "namespace": f.namespace})
}

// runContainer runs the pod's program until it exits, and records what it prints.
func (f *fleet) runContainer(ctx context.Context, p *pod, env []string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	cmd := f.command(ctx, program, f.program)
	cmd.Env, cmd.Stderr = append(cmd.Env, env...), &f.logs
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		defer kill()
		select {
		case <-ctx.Done():
		case <-p.restart:
		case <-p.terminating:
			_ = cmd.Process.Signal(syscall.SIGTERM) // it may have exited
			backoff.Sleep(ctx, time.Until(p.killAt))
		}
	}()

	jobs := 0
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		e := event{pod: p}
		if _, scanErr := fmt.Sscan(lines.Text(), &e.what, &e.done); scanErr != nil {
			err = errors.Join(err, scanErr)
		}
		jobs += map[string]int{"started": 1, "finished": -1, "moved": -1}[e.what]
		f.record(e)
	}
	_ = cmd.Wait() // the events show what its end cost
	for range jobs {
		f.record(event{what: "killed", pod: p})
	}
	return err
}
