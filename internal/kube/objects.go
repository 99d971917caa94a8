package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Metadata is what every object has. Here and below, only the fields that Holdfast reads are declared.
type Metadata struct {
	Name              string
	Labels            map[string]string
	DeletionTimestamp string
	OwnerReferences   []Owner
}

// Owner is an object that another belongs to.
type Owner struct{ Kind, Name string }

// Pod is a pod.
type Pod struct {
	Metadata Metadata
	Spec     struct{ NodeName string }
	Status   struct {
		Phase      string
		Conditions []Condition
	}
}

// Condition is one fact about a pod.
type Condition struct{ Type, Status string }

// Ready reports whether the pod passes its readiness checks.
func (p Pod) Ready() bool { return slices.Contains(p.Status.Conditions, Condition{"Ready", "True"}) }

// Terminating reports whether the pod has been deleted, and is in its grace period.
func (p Pod) Terminating() bool { return p.Metadata.DeletionTimestamp != "" }

// ReplicaSet returns the name of the ReplicaSet that owns the pod, or "".
func (p Pod) ReplicaSet() string {
	for _, owner := range p.Metadata.OwnerReferences {
		if owner.Kind == "ReplicaSet" {
			return owner.Name
		}
	}
	return ""
}

// ReplicaSet is the pods of one version of a Deployment.
type ReplicaSet struct {
	Metadata Metadata
	Spec     struct {
		Replicas int
		Selector struct{ MatchLabels map[string]string }
	}
	Status struct{ Replicas int }
}

// Node is the machine under a pod.
type Node struct {
	Spec struct {
		Unschedulable bool
		Taints        []Taint
	}
}

// Taint keeps pods off a node.
type Taint struct{ Key string }

// Patch changes a pod's labels and annotations. A nil value removes its key.
type Patch struct {
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
	// DryRun asks only whether the change would be allowed.
	DryRun bool `json:"-"`
}

func (c *Client) podsPath() string { return "/api/v1/namespaces/" + c.Namespace + "/pods" }

// Self reads the client's own pod.
func (c *Client) Self(ctx context.Context) (Pod, error) {
	return call[Pod](ctx, c, http.MethodGet, c.podsPath()+"/"+c.Name, nil, nil)
}

// PatchSelf changes the client's own pod, and returns the result.
func (c *Client) PatchSelf(ctx context.Context, patch Patch) (Pod, error) {
	body, _ := json.Marshal(map[string]Patch{"metadata": patch}) // strings cannot fail
	query := url.Values{}
	if patch.DryRun {
		query.Set("dryRun", "All")
	}
	return call[Pod](ctx, c, http.MethodPatch, c.podsPath()+"/"+c.Name, query, bytes.NewReader(body))
}

// LivePods lists the pods that count among a ReplicaSet's replicas.
func (c *Client) LivePods(ctx context.Context, set ReplicaSet) ([]Pod, error) {
	var selector []string
	for key, value := range set.Spec.Selector.MatchLabels {
		selector = append(selector, key+"="+value)
	}
	list, err := call[struct{ Items []Pod }](ctx, c, http.MethodGet, c.podsPath(), url.Values{"labelSelector": {strings.Join(selector, ",")}}, nil)
	return slices.DeleteFunc(list.Items, func(p Pod) bool {
		return p.ReplicaSet() != set.Metadata.Name || p.Terminating() || p.Status.Phase == "Failed" || p.Status.Phase == "Succeeded"
	}), err
}

// WatchReplicaSet calls seen with a ReplicaSet as it is, and at each change, until the watch ends.
func (c *Client) WatchReplicaSet(ctx context.Context, name string, seen func(ReplicaSet)) error {
	return watch(ctx, c, "/apis/apps/v1/namespaces/"+c.Namespace+"/replicasets", name, seen)
}

// WatchNode calls seen with a node as it is, and at each change, until the watch ends.
func (c *Client) WatchNode(ctx context.Context, name string, seen func(Node)) error {
	return watch(ctx, c, "/api/v1/nodes", name, seen)
}
