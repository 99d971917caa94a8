package protect

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/kube"
)

const (
	// relistInterval is how often a pod chooses again while its ReplicaSet has a surplus. The
	// order changes as its siblings begin and end jobs, and no event of the ReplicaSet says so.
	relistInterval = 5 * time.Second
	// listSpacing holds a ReplicaSet's pods to ten lists a second between them.
	listSpacing = 100 * time.Millisecond
)

// drainTaints are what Karpenter and the cluster autoscaler put on a node in place of a cordon.
var drainTaints = []string{"karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"}

// podWatcher watches a pod's node and its ReplicaSet for reasons to yield.
type podWatcher struct {
	*Guard
	pod     *pod
	chooser chooser
}

// run waits until the pod has shown that it may mark itself, and then watches until ctx ends.
func (w *podWatcher) run(ctx context.Context) {
	select {
	case <-ctx.Done():
		return
	case <-w.pod.answered:
	}
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { w.watchNode(ctx, w.pod.self.Spec.NodeName) })
	if name := w.pod.self.ReplicaSet(); name != "" {
		newest := make(chan kube.ReplicaSet, 1)
		loops.Go(func() { w.watchReplicaSet(ctx, name, newest) })
		loops.Go(func() { w.followSurplus(ctx, newest) })
	}
	w.checkPolicy(ctx)
}

// checkPolicy warns if the mark holds nothing.
func (w *podWatcher) checkPolicy(ctx context.Context) {
	enforced, err := w.pod.isEnforced(ctx)
	for failures := 1; err != nil && backoff.Sleep(ctx, backoff.Delay(failures, unreadableInterval)); failures++ {
		enforced, err = w.pod.isEnforced(ctx)
	}
	if err == nil && !enforced {
		w.log.Warn("protect: no admission policy holds this pod, so a scale-down or a rollout can stop it during a job", "cure", podCure)
	}
}

func (w *podWatcher) watchNode(ctx context.Context, name string) {
	w.keepWatching(ctx, func(s *state) { s.yield.node = nodeView{unreadable: true} }, func() error {
		return w.pod.WatchNode(ctx, name, func(node kube.Node) {
			tainted := slices.ContainsFunc(node.Spec.Taints, func(t kube.Taint) bool { return slices.Contains(drainTaints, t.Key) })
			w.update(func(s *state) { s.yield.node = nodeView{draining: node.Spec.Unschedulable || tainted} })
		})
	})
}

// watchReplicaSet leaves the ReplicaSet's latest state in newest.
func (w *podWatcher) watchReplicaSet(ctx context.Context, name string, newest chan kube.ReplicaSet) {
	w.keepWatching(ctx, func(s *state) { s.applySurvey(fleetView{unreadable: true}) }, func() error {
		return w.pod.WatchReplicaSet(ctx, name, func(set kube.ReplicaSet) {
			select {
			case <-newest:
			default:
			}
			newest <- set
		})
	})
}

// keepWatching opens a watch again whenever it ends. Through an outage, what it last showed stands.
func (w *podWatcher) keepWatching(ctx context.Context, markUnreadable func(*state), watch func() error) {
	for failures := 1; ctx.Err() == nil; failures++ {
		opened, maxWait := time.Now(), retryLimit
		err := watch()
		if time.Since(opened) > retryLimit {
			failures = 1
		}
		switch {
		case ctx.Err() != nil:
		case kube.Forbidden(err):
			maxWait = unreadableInterval
			w.update(markUnreadable)
			w.log.Warn("protect: cannot watch this pod's node or ReplicaSet, so drains or scale-downs will wait for the max hold",
				"cure", "apply holdfast.yaml with this pod's namespace in its ClusterRoleBinding", "error", err)
		case err != nil && failures > 1: // one broken watch is ordinary
			w.log.Warn("protect: reading the fleet's state failed; will retry", "error", err)
		}
		backoff.Sleep(ctx, backoff.Delay(failures, maxWait))
	}
}

// followSurplus decides whether this pod is surplus, at each change of its ReplicaSet.
// A rollout needs no rule of its own, since it scales the old ReplicaSet down.
func (w *podWatcher) followSurplus(ctx context.Context, newest <-chan kube.ReplicaSet) {
	var set kube.ReplicaSet
	var again <-chan time.Time
	var asked bool
	for {
		select {
		case <-ctx.Done():
			return
		case set = <-newest:
		case <-again:
		}
		f := fleet{self: w.pod.Name, desired: set.Spec.Replicas, current: set.Status.Replicas}
		var peers []string
		if 0 < f.desired && f.desired < f.current && f.current <= maxListed {
			peers = w.peers(ctx, set)
			f.current = cmp.Or(len(peers), f.current) // the status lags behind the deletion of idle pods
		}
		why := w.chooser.choose(time.Now(), f, func() []string { return peers })
		if asked && why.cause == "" && w.isTerminating(ctx) {
			return // its own deletion ended the surplus, so it goes on yielding until its SIGTERM
		}
		asked = why.cause != ""
		w.update(func(s *state) {
			s.applySurvey(fleetView{size: f.current, reason: why, progressed: w.chooser.progressed})
		})
		if again = nil; set.Status.Replicas > f.desired {
			again = time.After(backoff.Jitter(relistInterval))
		}
		backoff.Sleep(ctx, time.Duration(len(peers))*listSpacing)
	}
}

func (w *podWatcher) isTerminating(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, maxCallTimeout)
	defer cancel()
	self, err := w.pod.Self(ctx)
	return err == nil && self.Terminating()
}

// peers lists the ReplicaSet's pods in the order in which they should yield. It begins
// as the controller's own order does: those that are not ready, and then the idle.
func (w *podWatcher) peers(ctx context.Context, set kube.ReplicaSet) (names []string) {
	listCtx, cancel := context.WithTimeout(ctx, maxCallTimeout)
	defer cancel()
	pods, err := w.pod.LivePods(listCtx, set)
	if err != nil && ctx.Err() == nil {
		w.log.Warn("protect: cannot list the fleet, so more machines may yield than need to", "error", err)
	}
	slices.SortFunc(pods, func(a, b kube.Pod) int {
		return cmp.Or(falseFirst(a.Ready(), b.Ready()), falseFirst(isBusy(a), isBusy(b)), cmp.Compare(a.Metadata.Name, b.Metadata.Name))
	})
	for _, p := range pods {
		names = append(names, p.Metadata.Name)
	}
	return names
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
