package protect_test

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/kube"
	"github.com/holdfast/holdfast/protect"
)

func waitedFor(guards map[string]*protect.Guard) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(guards)), func(name string) bool { return !guards[name].WaitedFor() })
}

func TestAsManyPodsYieldAsAreSurplusTheUnreadyAndIdleFirst(t *testing.T) {
	names := []string{"a", "b", "c", "d", "of another set", "terminating"}
	inCluster(t, names, func(t *testing.T, k *apiServer) {
		k.replicas, k.pods["d"].Status.Conditions = 4, nil
		k.pods["of another set"].Metadata.OwnerReferences[0].Name = "other"
		k.pods["terminating"].Metadata.DeletionTimestamp = "2000-01-01T00:00:00Z"
		guards := map[string]*protect.Guard{}
		for _, name := range names[:4] {
			if guards[name] = k.detect(name); name != "c" {
				k.acquire(guards[name], time.Hour)
			}
		}
		for i, want := range [][]string{{}, {"d"}, {"c", "d"}, {"a", "c", "d"}, {"a", "b", "c", "d"}} {
			k.change(func() { k.replicas = 4 - i })
			pass(time.Second)
			assert.Equal(t, want, waitedFor(guards))
		}
		assert.False(t, guards["a"].MustLeave())

		k.change(func() { k.replicas = 4 })
		assert.Empty(t, waitedFor(guards))
	})
}

func TestNoPodYieldsForASurplusThatHasAlreadyGone(t *testing.T) {
	inPod(t, func(t *testing.T, k *apiServer) {
		g := k.detect("a")
		defer k.acquire(g, time.Hour)()
		k.change(func() { k.staleCount = 3 })
		assert.False(t, g.WaitedFor())
	})
}

func TestAnotherPodYieldsIfTheIdleOneGetsAJob(t *testing.T) {
	inCluster(t, []string{"a", "b"}, func(t *testing.T, k *apiServer) {
		guards := map[string]*protect.Guard{"a": k.detect("a"), "b": k.detect("b")}
		k.acquire(guards["a"], time.Hour)
		k.change(func() { k.replicas = 1 })
		assert.Equal(t, []string{"b"}, waitedFor(guards))
		k.acquire(guards["b"], time.Hour) // from a poll that was open
		pass(7 * time.Second)
		assert.Equal(t, []string{"a"}, waitedFor(guards))
	})
}

func TestAYieldingPodClearsItsMarkAsItsLastJobEnds(t *testing.T) {
	inPod(t, func(t *testing.T, k *apiServer) {
		g := k.detect("a")
		release := k.acquire(g, time.Hour)
		k.change(func() { k.replicas = 0 })
		assert.Error(t, within(time.Second, g.Ready))
		assert.True(t, k.marked("a"))
		release()
		assert.False(t, k.marked("a"))
	})
}

func TestWorkMustLeaveANodeThatIsCordonedOrTaintedForRemoval(t *testing.T) {
	inPod(t, func(t *testing.T, k *apiServer) {
		k.pods["a"].Metadata.OwnerReferences[0].Kind = "StatefulSet"
		g := k.detect("a")
		defer k.acquire(g, time.Hour)()
		for key, want := range map[string]bool{"karpenter.sh/disrupted": true, "ToBeDeletedByClusterAutoscaler": true, "nvidia.com/gpu": false} {
			k.change(func() { k.node.Spec.Taints = []kube.Taint{{Key: key}} })
			assert.Equal(t, want, g.MustLeave(), key)
			assert.Equal(t, want, g.WaitedFor(), key)
		}
		k.change(func() { k.node.Spec.Taints, k.node.Spec.Unschedulable = nil, true })
		pass(30 * time.Minute)
		assert.True(t, g.MustLeave())
		assert.Contains(t, g.WhyNotReady(), "cordoned")

		k.change(func() { k.node.Spec.Unschedulable = false })
		assert.False(t, g.MustLeave())
		assert.Empty(t, g.WhyNotReady())
	})
}

func TestAPodOnACordonedNodeGoesOnWorkingYetADrainNeverWaitsLong(t *testing.T) {
	for _, job := range []time.Duration{time.Second, 10 * time.Second, 20 * time.Minute} {
		inPod(t, func(t *testing.T, k *apiServer) {
			g := k.detect("a")
			var jobs atomic.Int64
			k.Go(func(ctx context.Context) {
				for g.Ready(ctx) == nil && ctx.Err() == nil {
					if release, err := g.Acquire(ctx, time.Time{}); err == nil {
						backoff.Sleep(ctx, job)
						release()
						jobs.Add(1)
					}
				}
			})
			k.change(func() { k.node.Spec.Unschedulable = true })

			span := max(10*time.Minute, 3*job)
			for began := time.Now(); time.Since(began) < span; {
				pass(5 * time.Second) // as kubectl does between evictions
				k.await(job+31*time.Second, func() bool { return !k.marked("a") })
			}
			assert.GreaterOrEqual(t, time.Duration(jobs.Load())*job, span*49/100)
		})
	}
}

func TestAnOutageChangesNothingAndTheWatchesComeBack(t *testing.T) {
	inPod(t, func(t *testing.T, k *apiServer) {
		g := k.detect("a")
		defer k.acquire(g, time.Hour)()
		k.change(func() { k.node.Spec.Unschedulable = true })
		heal, before := k.fail("", http.StatusServiceUnavailable), k.callCount()
		pass(10 * time.Minute)
		assert.True(t, g.MustLeave())
		assert.True(t, k.marked("a"))
		assert.Less(t, k.callCount()-before, 100, "retries back off")
		assert.Contains(t, k.logged(), "503")

		k.change(func() { k.node.Spec.Unschedulable, k.replicas = false, 0 })
		heal()
		k.await(31*time.Second, func() bool { return g.WaitedFor() && !g.MustLeave() })
	})
}

func TestAWatchThatTheServerEndsIsOpenedAgainQuietly(t *testing.T) {
	inPod(t, func(t *testing.T, k *apiServer) {
		g := k.detect("a")
		for range 10 {
			pass(time.Hour)
			k.fail("", 0)
		}
		assert.Empty(t, k.logged())
		k.change(func() { k.replicas = 0 })
		k.await(2*time.Second, g.WaitedFor)
	})
}

func TestAPodThatMayNotWatchSaysSoAndYieldsWithinAnHour(t *testing.T) {
	for _, call := range []string{"GET nodes", "GET replicasets"} {
		inPod(t, func(t *testing.T, k *apiServer) {
			k.fail(call, http.StatusForbidden)
			g := k.detect("a")
			defer k.acquire(g, 2*time.Hour)()
			assert.Contains(t, k.logged(), "ClusterRoleBinding")
			k.await(61*time.Minute, func() bool { return g.Status().Yielding })
			assert.False(t, g.WaitedFor())
		})
	}
}

func TestAPodWhoseDeletionEndedTheSurplusTakesNoMoreWork(t *testing.T) {
	inPod(t, func(t *testing.T, k *apiServer) {
		g := k.detect("a")
		k.change(func() { k.replicas = 0 })
		pass(time.Second)
		k.change(func() { k.pods["a"].Metadata.DeletionTimestamp = "2000-01-01T00:00:00Z" })
		pass(10 * time.Second)
		assert.NotEmpty(t, g.WhyNotReady())
	})
}
