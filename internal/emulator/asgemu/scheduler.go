package asgemu

import (
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/emulator"
)

// schedule is one pass of the scheduler.
func (g *Group) schedule() {
	g.live = g.where((*Instance).listed)
	low, high := g.cfg.Desired, g.cfg.Desired
	if r := g.refreshing(); r != nil {
		low, high = r.advance(g)
		g.rebalancing = false
	} else if g.rebalance() {
		low, high = low+1, high+1
	}
	active := g.where((*Instance).active)
	if !g.suspended("Terminate") {
		g.scaleIn(active, len(active)-high)
	}
	if !g.suspended("Launch") {
		g.scaleOut(low - len(active))
		g.sizePool()
	}
	g.lastDesired = g.cfg.Desired
}

// rebalance evens out the zones as AWS documents it: an instance launches in the emptiest,
// and then one is terminated in the fullest. It reports whether the group needs that extra instance.
func (g *Group) rebalance() bool {
	desired := g.cfg.Desired
	if g.cfg.Zones == 1 || desired != g.lastDesired || g.suspended("AZRebalance") {
		g.rebalancing = false
		return false
	}
	zones := g.countZones()
	serving := g.where(func(i *Instance) bool { return i.active() && i.state == types.LifecycleStateInService })
	if !g.rebalancing {
		g.rebalancing = len(serving) == desired && zones.Unbalanced()
	} else if k := slices.IndexFunc(serving, func(i *Instance) bool { return zones.IsFullest(i.zone) && i.exposed() }); k >= 0 && len(serving) > desired {
		serving[k].take(false)
		g.rebalancing = false
	}
	return g.rebalancing
}

func (g *Group) countZones() emulator.Zones {
	zones := make(emulator.Zones, g.cfg.Zones)
	for _, i := range g.live {
		if i.active() {
			zones[i.zone]++
		}
	}
	return zones
}

func (g *Group) suspended(process string) bool { return slices.Contains(g.cfg.Suspended, process) }

// scaleIn takes up to n unprotected instances, oldest first.
func (g *Group) scaleIn(active []*Instance, n int) {
	room := 0
	if g.cfg.WarmPool.Reuse {
		room = g.poolSize() - len(g.where((*Instance).pooled))
	}
	for _, i := range active {
		if n <= 0 {
			return
		}
		if i.state == types.LifecycleStateInService && i.exposed() {
			i.take(room > 0 && i.release == g.release)
			n, room = n-1, room-1
		}
	}
}

// scaleOut adds n instances, from the warm pool first. A rise of the desired
// capacity takes whatever the pool holds, even during a refresh.
func (g *Group) scaleOut(n int) {
	rise := g.cfg.Desired - g.lastDesired
	for _, i := range g.where(func(i *Instance) bool { return i.state == g.poolState() }) {
		if n > 0 && (rise > 0 || i.release == g.release) {
			i.enterService()
			n, rise = n-1, rise-1
		}
	}
	for range n {
		g.launch().enterService()
	}
}

// sizePool brings the warm pool to its size. A refresh replaces the pool last, as AWS documents.
func (g *Group) sizePool() {
	pool := g.where((*Instance).pooled)
	missing := g.poolSize() - len(pool)
	r := g.refreshing()
	replace := r != nil && !slices.ContainsFunc(g.live, func(i *Instance) bool { return i.active() && i.release < r.release })
	for _, i := range pool {
		if i.state == g.poolState() && (missing < 0 || replace && i.release != g.release) {
			i.terminate()
			missing++
		}
	}
	if g.cfg.WarmPool.Reuse {
		missing -= max(0, len(g.where((*Instance).active))-g.cfg.Desired) // their places are kept
	}
	for range missing {
		g.launch().enterPool()
	}
}

func (g *Group) poolSize() int { return max(g.cfg.WarmPool.Min, g.cfg.WarmPool.Prepared-g.cfg.Desired) }

func (g *Group) poolState() types.LifecycleState {
	return warmed + types.LifecycleState(g.cfg.WarmPool.State)
}

func (g *Group) launch() *Instance {
	i := g.s.newInstance(g.cfg.MachineConfig, g.cfg.Program)
	i.group, i.release, i.zone = g, g.release, g.countZones().Emptiest()
	g.all, g.live = append(g.all, i), append(g.live, i)
	g.note("Launching a new EC2 instance: " + i.ID)
	return i
}

// exposed reports whether the instance has been unprotected for long enough to be taken.
func (i *Instance) exposed() bool {
	return !i.protected && time.Since(i.unprotected) >= i.s.cfg.TakeAfter
}

// take removes the instance from service, by a decision that nothing can reverse.
func (i *Instance) take(toPool bool) {
	leave := i.terminate
	i.bound = toNowhere
	if toPool {
		leave, i.bound = i.returnToPool, toWarmPool
	}
	if lag := i.s.cfg.DecisionLag; lag > 0 {
		i.next(lag, leave)
	} else {
		leave()
	}
}
