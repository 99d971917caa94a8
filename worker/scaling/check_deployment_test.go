package scaling_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/worker/scaling"
)

func TestCheckFindsADeploymentThatDoesNotEnd(t *testing.T) {
	deployedAgo := func(age time.Duration) func(*rig) {
		return func(r *rig) {
			r.answer("DescribeServices", http.StatusOK, fmt.Sprintf(`{"services": [{"taskDefinition": "worker", "deployments": [
				{"status": "PRIMARY", "createdAt": %d}, {"status": "ACTIVE", "runningCount": 1}]}]}`, time.Now().Add(-age).Unix()))
		}
	}
	withAJob := func(r *rig) {
		r.send(1, time.Hour)
		r.receive()
		deployedAgo(4 * time.Hour)(r)
	}
	pinnedInstance := setup{asg: true, group: func(g *asgemu.GroupConfig) { g.Desired, g.ProtectNew, g.Hooks = 1, true, g.Hooks[:1] }}
	refreshFor := func(age time.Duration) func(*rig) {
		return func(r *rig) { time.Sleep(2 * time.Minute); r.Deploy(r.program); time.Sleep(age) }
	}
	slowWarmup := setup{asg: true, group: func(g *asgemu.GroupConfig) {
		g.Desired, g.Hooks, g.Refresh = 4, g.Hooks[:1], asgemu.RefreshConfig{MinHealthy: 75, MaxHealthy: 100, Warmup: 50 * time.Minute}
	}}
	for _, c := range []checkCase{
		{name: "a young deployment", then: deployedAgo(50 * time.Minute)},
		{name: "an old deployment", then: deployedAgo(4 * time.Hour), want: "warning deployment-stuck", says: "for 4h0m"},
		{name: "older than the longest job", then: withAJob, opts: scaling.CheckConfig{LongestJob: time.Hour}, want: "warning deployment-stuck"},
		{name: "younger than the longest job", then: withAJob, opts: scaling.CheckConfig{LongestJob: 6 * time.Hour}},
		{name: "a failed deployment", want: "warning deployment-stuck", says: "circuit breaker", then: func(r *rig) {
			r.answer("DescribeServices", http.StatusOK, `{"services": [{"taskDefinition": "worker", "deployments": [
				{"status": "PRIMARY", "rolloutState": "FAILED", "rolloutStateReason": "circuit breaker"}]}]}`)
		}},

		{name: "a young refresh", setup: slowWarmup, bare: true, opts: direct, then: refreshFor(30 * time.Minute)},
		{name: "an old refresh", setup: slowWarmup, bare: true, opts: direct, then: refreshFor(70 * time.Minute), want: "warning deployment-stuck", says: "for 1h10m"},
		{name: "a refresh that gave up", setup: pinnedInstance, bare: true, opts: direct, then: refreshFor(70 * time.Minute),
			want: "warning idle-protected, warning deployment-stuck", says: "is protected"},
		{name: "refreshes may not be read", setup: setup{asg: true}, then: func(r *rig) { r.Deny("autoscaling:DescribeInstanceRefreshes") }, want: "note denied"},
	} {
		t.Run(c.name, c.check)
	}
}
