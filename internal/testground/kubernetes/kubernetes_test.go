//go:build kubernetes && linux

package kubernetes_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	jobSeconds = 7
	jobLength  = jobSeconds * time.Second
	// fewJobs is how long a disruption may take. One that waited for the backlog would never end.
	fewJobs = 6 * jobLength
	// backlog outlasts every scenario.
	backlog = 500
)

func TestOnARealControlPlane(t *testing.T) {
	c := startCluster(t)
	run := func(name string, scenario func(*testing.T, *fleet)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(t, c.newFleet(t))
		})
	}
	for _, d := range disruptions {
		run(d.name+" kills no job", d.killsNoJob)
		run(d.name+" kills jobs without the guard", d.killsJobsWithoutTheGuard)
	}
	run("a job that checkpoints moves off a tainted node", aJobMovesOffATaintedNode)
	run("it leaves behind a backlog too", aJobLeavesATaintedNodeBehindABacklog)
	run("a restarted container clears its stale mark", aRestartClearsTheMark)
	run("an outage of the API server kills nothing", anOutageKillsNothing)
	run("a token can change only its own marks", aTokenChangesOnlyItsOwnMarks)
	run("an idle pod makes no calls and a busy spell two", callsAreFew)
	run("a pod without the manifest works and says so once", aPodWithoutTheManifestWorks)
}

// disruption is something that takes pods from a saturated fleet.
type disruption struct {
	name     string
	replicas int
	spec     string       // a patch of the sample Deployment
	prepare  func(*fleet) // not timed
	run      func(*fleet) // returns once the pods have gone
	extra    time.Duration
}

var disruptions = []disruption{
	{
		name: "a drain two minutes after its cordon", replicas: 2, run: drain,
		extra: 30 * time.Second, // a pod's turn at work on a cordoned node
		prepare: func(f *fleet) {
			f.do("PATCH /api/v1/nodes/"+f.nodeA, `{"spec": {"unschedulable": true}}`)
			time.Sleep(2 * time.Minute)
			if f.program == guarded {
				assert.Greater(f.t, len(f.happened("started")), 4, "a cordon alone does not stop work for good")
			}
		},
	},
	{name: "a scale-down to zero", replicas: 3, run: func(f *fleet) { f.scale(0); f.awaitPods(0) }},
	{name: "a scale-down from 4 to 2", replicas: 4, run: func(f *fleet) { f.scale(2); f.awaitPods(2) }},
	{name: "a rollout", replicas: 3, run: rollOut},
	{
		name: "a rollout of one pod at a time", replicas: 3, run: rollOut, extra: 2 * jobLength,
		spec: `{"strategy": {"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}}}`, // Kubernetes' default
	},
	{name: "a drain", replicas: 3, run: drain},
	{name: "a drain during a scale-down", replicas: 3, run: func(f *fleet) { f.scale(1); drain(f) }},
}

func rollOut(f *fleet) {
	old := f.livePods()
	f.patchSpec(`{"template": {"metadata": {"labels": {"version": "2"}}}}`)
	await(f.t, "the old pods to go", func() bool {
		return !slices.ContainsFunc(f.livePods(), func(p pod) bool {
			return slices.ContainsFunc(old, func(o pod) bool { return o.name == p.name })
		})
	})
}

func drain(f *fleet) {
	f.scheduleOn(f.nodeB)
	f.kubectl(f.t, "", "drain", f.nodeA)
}

// apply disrupts a fleet whose every pod has just begun a job, and returns how long that took.
func (d disruption) apply(f *fleet, seconds int) time.Duration {
	f.deploy(d.replicas, cmp.Or(d.spec, "{}"))
	f.send(backlog, strconv.Itoa(seconds))
	await(f.t, "every pod to have a job", func() bool {
		working := map[*pod]bool{}
		for _, e := range f.happened("started") {
			working[e.pod] = true
		}
		return len(working) == d.replicas
	})
	if d.prepare != nil {
		d.prepare(f)
	}
	began := time.Now()
	d.run(f)
	return time.Since(began)
}

func (d disruption) killsNoJob(t *testing.T, f *fleet) {
	took := d.apply(f, jobSeconds)
	t.Logf("took %.1f s, or %.1f job lengths; %d jobs killed", took.Seconds(), took.Seconds()/jobSeconds, len(f.happened("killed")))
	assert.Less(t, took, fewJobs+d.extra)
	if len(f.livePods()) > 0 {
		f.awaitEvents("started", len(f.happened("started"))+1) // the rest go on working
	}
	assert.Empty(t, f.happened("killed"))
	assert.NotContains(t, f.logs.String(), "no admission policy")
	assert.NotContains(t, f.logs.String(), "protect: cannot")
}

func (d disruption) killsJobsWithoutTheGuard(t *testing.T, f *fleet) {
	f.program = unguarded
	d.apply(f, 600) // so that no job happens to end within the grace
	t.Logf("%d jobs killed", len(f.happened("killed")))
	assert.NotEmpty(t, f.happened("killed"))
}

func taint(f *fleet, key string) {
	f.do("PATCH /api/v1/nodes/"+f.nodeA, `{"spec": {"taints": [{"key": %q, "effect": "NoSchedule"}]}}`, key)
}

func aJobMovesOffATaintedNode(t *testing.T, f *fleet) {
	f.deploy(1, "{}")
	f.send(1, "600 checkpoints")
	f.awaitEvents("started", 1)
	f.scheduleOn(f.nodeB)
	f.scale(2)
	f.awaitEvents("up", 2)

	began := time.Now()
	taint(f, "karpenter.sh/disrupted")
	resumed := f.awaitEvents("started", 2)
	t.Logf("resumed %.1f s after the taint", time.Since(began).Seconds())
	assert.Less(t, time.Since(began), 20*time.Second)
	assert.Equal(t, f.nodeB, resumed.pod.node)
	assert.Equal(t, f.awaitEvents("moved", 1).done, resumed.done)
	assert.Positive(t, resumed.done)
}

func aJobLeavesATaintedNodeBehindABacklog(t *testing.T, f *fleet) {
	f.deploy(1, "{}")
	f.send(backlog, "600 checkpoints")
	f.awaitEvents("started", 1)
	taint(f, "ToBeDeletedByClusterAutoscaler")
	took := await(t, "the mark to go", func() bool { return f.livePods()[0].clears > 0 })
	t.Logf("free %.1f s after the taint", took.Seconds())
	assert.Less(t, took, 20*time.Second)
	assert.Len(t, f.happened("moved"), 1)
}

func aRestartClearsTheMark(t *testing.T, f *fleet) {
	f.deploy(1, "{}")
	f.send(1, "600")
	p := f.awaitEvents("started", 1).pod
	p.restart <- struct{}{}
	f.awaitEvents("killed", 1)
	f.scale(0)
	time.Sleep(2 * graceSeconds * time.Second)
	require.Len(t, f.livePods(), 1, "the mark outlives its process, and holds the pod")
	require.True(t, f.livePods()[0].busy)

	p.restart <- struct{}{}
	t.Logf("gone %.1f s after the restart", await(t, "the pod to go", func() bool { return len(f.livePods()) == 0 }).Seconds())
}

func anOutageKillsNothing(t *testing.T, f *fleet) {
	link := f.addLink()
	f.deploy(2, "{}")
	f.send(1, "25")
	f.awaitEvents("started", 1)

	restore := link.cut()
	f.send(1, "1")
	time.Sleep(20 * time.Second)
	for _, e := range f.happened("started") {
		assert.Same(t, f.happened("started")[0].pod, e.pod, "the pod that could not mark itself starts no job")
	}
	restore()
	f.send(backlog, strconv.Itoa(jobSeconds))
	took := await(t, "both pods to work", func() bool {
		started := f.happened("started")
		return started[len(started)-1].pod != started[0].pod
	})
	t.Logf("the idle pod worked %.1f s after the outage", took.Seconds())

	f.scale(0) // which ends only if the watches are back
	f.awaitPods(0)
	assert.Empty(t, f.happened("killed"))
}

func aTokenChangesOnlyItsOwnMarks(t *testing.T, f *fleet) {
	f.deploy(2, `{"template": {"metadata": {"annotations": {"team": "video"}}}}`)
	self, sibling := f.livePods()[0], f.livePods()[1]
	own, others := f.podsPath()+"/"+self.name, f.podsPath()+"/"+sibling.name
	const mark = `{"metadata": {"labels": {"holdfast/busy": "true"}, "annotations": {"controller.kubernetes.io/pod-deletion-cost": "1000"}}}`
	require.NoError(t, f.call(t.Context(), self.token, "PATCH "+own, mark, nil))

	for _, try := range []struct{ request, body, refusal string }{
		{"PATCH " + others, mark, "only its own pod"},
		{"PATCH " + others, `{"spec": {"activeDeadlineSeconds": 1}}`, "only its own pod"},
		{"PATCH " + own, `{"spec": {"activeDeadlineSeconds": 1}}`, "only its marks"},
		{"PATCH " + own, f.withImage(own, "other"), "only its marks"},
		{"PATCH " + own, `{"metadata": {"ownerReferences": null}}`, "only its marks"},
		{"PATCH " + own, `{"metadata": {"finalizers": ["example.com/stay"]}}`, "only its marks"},
		{"PATCH " + own, `{"metadata": {"labels": {"role": "web"}}}`, "no label"},
		{"PATCH " + own, `{"metadata": {"labels": {"app": "web"}}}`, "no label"},
		{"PATCH " + own, `{"metadata": {"labels": null}}`, "no label"},
		{"PATCH " + own, `{"metadata": {"annotations": {"note": "x"}}}`, "no annotation"},
		{"PATCH " + own, `{"metadata": {"annotations": {"team": null}}}`, "no annotation"},
		{"PATCH " + own + "/status", `{"status": {"phase": "Failed"}}`, "is forbidden"},
		{"DELETE " + others, "", "is forbidden"},
		{"PATCH /api/v1/nodes/" + f.nodeA, `{"spec": {"unschedulable": true}}`, "is forbidden"},
		{"PATCH /apis/apps/v1/namespaces/" + f.namespace + "/deployments/worker", `{"spec": {"replicas": 0}}`, "is forbidden"},
		{"PATCH /api/v1/namespaces/default/pods/probe", mark, "is forbidden"},
	} {
		assert.ErrorContains(t, f.call(t.Context(), self.token, try.request, try.body, nil), try.refusal, "%s %s", try.request, try.body)
	}
}

// withImage returns a patch that changes a pod's image and nothing else, which would be valid from an administrator.
func (f *fleet) withImage(path, image string) string {
	var p struct {
		Spec struct{ Containers json.RawMessage }
	}
	require.NoError(f.t, f.admin(f.t.Context(), "GET "+path, "", &p))
	patch := fmt.Sprintf(`{"spec": {"containers": %s}}`, strings.Replace(string(p.Spec.Containers), "registry.example.com/worker:1", image, 1))
	f.do("PATCH "+path+"?dryRun=All", "%s", patch)
	return patch
}

func callsAreFew(t *testing.T, f *fleet) {
	link := f.addLink()
	f.deploy(1, "{}")
	spell := func(jobs int) int32 {
		before, clears := link.calls.Load(), f.livePods()[0].clears
		f.send(jobs, "0")
		await(t, "the mark to come and go", func() bool { return f.livePods()[0].clears > clears })
		return link.calls.Load() - before
	}
	spell(1) // by the end of which the pod has started
	started := link.calls.Load()
	time.Sleep(40 * time.Second)
	idle := link.calls.Load() - started
	busy := spell(100)

	t.Logf("%d calls to start, %d in 40 idle seconds, and %d for a spell of 100 jobs", started-2, idle, busy)
	assert.Zero(t, idle)
	assert.EqualValues(t, 2, busy)
	assert.Len(t, f.happened("finished"), 101)
}

func aPodWithoutTheManifestWorks(t *testing.T, f *fleet) {
	f.deploy(1, `{"template": {"spec": {"serviceAccountName": "default", "serviceAccount": null}}}`)
	f.send(3, "1")
	f.awaitEvents("finished", 3)
	assert.Equal(t, 1, strings.Count(f.logs.String(), "protect:"))
	assert.Regexp(t, "running without scale-in protection.*holdfast.yaml.*serviceAccountName: holdfast-worker", f.logs.String())
}
