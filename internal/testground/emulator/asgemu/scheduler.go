package asgemu

import (
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// schedule is one pass of the scheduler.
func (g *Group) schedule() {
	g.live = g.where((*Instance).listed)
	low, high := g.cfg.Desired, g.cfg.Desired
	if r := g.refreshing(); r != nil {
		low, high = r.advance(g)
	}
	active := g.where((*Instance).active)
	if !g.suspended("Terminate") {
		g.scaleIn(active, len(active)-high)
	}
	if !g.suspended("Launch") {
		g.scaleOut(low - len(active))
		g.sizePool()
	}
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

// scaleOut adds n instances, from the warm pool first.
func (g *Group) scaleOut(n int) {
	ready := g.where(func(i *Instance) bool { return i.state == g.poolState() && i.release == g.release })
	for k := range n {
		if k < len(ready) {
			ready[k].enterService()
		} else {
			g.launch().enterService()
		}
	}
}

// sizePool brings the warm pool to its size, and to the current release.
func (g *Group) sizePool() {
	pool := g.where((*Instance).pooled)
	missing := g.poolSize() - len(pool)
	for _, i := range pool {
		if i.state == g.poolState() && (missing < 0 || i.release != g.release) {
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
	i.group, i.release = g, g.release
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
