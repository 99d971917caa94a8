package scaling_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ledger"
)

var eightSlots = setup{slots: 8, group: func(g *asgemu.GroupConfig) {
	g.Refresh = asgemu.RefreshConfig{MinHealthy: 100, MaxHealthy: 200, Warmup: time.Minute}
}}

// drainTwoWorkers deploys over two full workers, under the given kind of scaling. When it
// returns, both are draining, and have half of their slots free for another 10 minutes.
func (r *rig) drainTwoWorkers(scale func(*rig)) {
	r.cfg.Wait, r.cfg.Job = 2*time.Minute, 8*time.Minute
	r.SetDesired(2)
	for range 8 {
		r.send(1, 12*time.Minute)
		r.send(1, 2*time.Minute)
	}
	r.await(2*time.Minute, r.busy(16))
	scale(r)
	r.Deploy(r.program)
	r.await(6*time.Minute, r.busy(8))
}

func (r *rig) noneWaiting() bool { return r.queue.Depth().Visible == 0 }

func TestMessagesDoNotWaitForDrainingWorkers(t *testing.T) {
	for by, within := range map[string]time.Duration{"scaler": 2 * time.Minute, "policy": 7 * time.Minute} {
		t.Run(by, func(t *testing.T) {
			onBothFleets(t, eightSlots, func(t *testing.T, r *rig) {
				r.drainTwoWorkers(scaleBy[by])
				r.send(2, time.Minute)
				t.Logf("started after %v, on a desired count of %d", r.await(within, r.noneWaiting), r.Desired())
				r.await(30*time.Minute, func() bool { return r.drained() && !r.Deploying() })
				assert.Equal(t, ledger.Tally{Finished: 18}, r.ledger.Tally(r.queue))
			})
		})
	}
}

func TestAScalerThatMayNotReadRefreshesSaysSoOnceAndGoesOn(t *testing.T) {
	s := eightSlots
	s.asg, s.unprotected = true, true
	s.run(t, func(t *testing.T, r *rig) {
		r.Deny("autoscaling:DescribeInstanceRefreshes")
		r.SetDesired(1)
		r.send(1000, time.Hour)
		r.await(2*time.Minute, r.busy(8))
		r.runScaler()
		time.Sleep(5 * time.Minute)
		assert.Equal(t, 5, r.Desired())
		assert.Equal(t, 1, strings.Count(r.logs.String(), "allow autoscaling:DescribeInstanceRefreshes"))
		assert.NotRegexp(t, "WARN|ERROR", r.logs.String())
	})
}
