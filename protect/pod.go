package protect

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/holdfast/holdfast/internal/host"
	"github.com/holdfast/holdfast/internal/kube"
)

const (
	// busyLabel is a pod's flag. The policy and the disruption budget in holdfast.yaml select it.
	busyLabel = "holdfast/busy"
	// costAnnotation sends the ReplicaSet controller to idle pods first. By itself it stops nothing.
	costAnnotation = "controller.kubernetes.io/pod-deletion-cost"

	podCure = "apply Holdfast's examples/kubernetes/holdfast.yaml in the pod's namespace, and give the pod serviceAccountName: holdfast-worker"

	errNotPod exemption = "this is not a Kubernetes pod: KUBERNETES_SERVICE_HOST is not set"
)

// pod is the platform of a Kubernetes pod.
type pod struct {
	*kube.Client
	// optional makes an exemption of a refusal that comes before any other answer.
	optional bool

	answered chan struct{} // closed once a patch has succeeded
	self     kube.Pod      // the reply to that patch
}

// findPod describes the pod that this process runs in. Only errNotPod lets Detect
// go on to the instance, whose protection is not one pod's to set.
func findPod(awsCfg aws.Config, optional bool) (*pod, error) {
	client, err := kube.Find(host.Of(awsCfg))
	switch {
	case errors.Is(err, kube.ErrNotPod):
		return nil, errNotPod
	case err != nil:
		return nil, exemption(fmt.Sprintf("this Kubernetes pod cannot call its API server: %s, with its token mounted: %v", podCure, err))
	}
	return &pod{Client: client, optional: optional, answered: make(chan struct{})}, nil
}

func (p *pod) protect(ctx context.Context, _ time.Duration) (time.Duration, error) {
	return forever, p.mark(ctx, new("true"), new("1000"))
}

func (p *pod) unprotect(ctx context.Context) error { return p.mark(ctx, nil, nil) }

func (p *pod) isProtected(ctx context.Context) (bool, error) {
	self, err := p.Self(ctx)
	return isBusy(self), err
}

func isBusy(p kube.Pod) bool { return p.Metadata.Labels[busyLabel] != "" }

// mark sets the label and the annotation, or removes them if they are nil.
func (p *pod) mark(ctx context.Context, busy, cost *string) error {
	self, err := p.PatchSelf(ctx, kube.Patch{Labels: map[string]*string{busyLabel: busy}, Annotations: map[string]*string{costAnnotation: cost}})
	first := p.self.Metadata.Name == ""
	switch {
	case kube.Forbidden(err):
		err = fmt.Errorf("this Kubernetes pod may not mark itself busy: %s: %w", podCure, err)
		if first && p.optional {
			return exemption(err.Error())
		}
		return err
	case err != nil:
		return err
	case self.Metadata.Name != p.Name || isBusy(self) != (busy != nil):
		return errUnconfirmed
	case first:
		p.self = self
		close(p.answered)
	}
	// Both of these pods can be patched, and the mark holds neither against an eviction.
	switch {
	case self.Terminating():
		return &refusal{cause: errors.New("the pod is terminating"), outOfService: true}
	case self.Status.Phase == "Pending":
		return &refusal{cause: errors.New("the pod is not yet Running"), outOfService: true}
	}
	return nil
}

// isEnforced reports whether the policy that holds a marked pod is in force. That
// policy also refuses one value of the label, so that a pod can ask.
func (p *pod) isEnforced(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, maxCallTimeout)
	defer cancel()
	_, err := p.PatchSelf(ctx, kube.Patch{Labels: map[string]*string{busyLabel: new("probe")}, DryRun: true})
	if e, ok := errors.AsType[*kube.Error](err); ok && (e.Code == http.StatusUnprocessableEntity || e.Code == http.StatusForbidden) {
		return true, nil
	}
	return false, err
}
