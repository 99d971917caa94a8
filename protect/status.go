package protect

import (
	"fmt"
	"time"
)

// failingAfter is how long calls must keep failing before [Guard.Failing] says
// so. A throttle or one lost reply is over sooner.
const failingAfter = 10 * time.Second

// Unprotected returns the fault that keeps protection away while holders run
// without it, and otherwise nil. They do so under [Config.BestEffort], and in a pod
// that [Detect] found, until its API server first answers.
func (g *Guard) Unprotected() error {
	if g.normal.Load() {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.state.ignoredFault
}

// Status returns what the guard found and what it is doing. It calls nothing.
func (g *Guard) Status() Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := &g.state
	return Status{
		Kind: g.kind, ID: g.id,
		Protected: s.flag.covers(time.Now()),
		Yielding:  s.yield.active() || s.flag.refused,
	}
}

// Failing returns the last error once protection calls have failed for 10 s while
// work needs them. It is nil while the machine is idle or is finishing its jobs
// in a yield, and when protection is refused because of a deployment or a termination.
// It is also nil while work goes on regardless: see [Guard.Unprotected].
func (g *Guard) Failing() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed || g.kind == KindNone || !g.state.failing(time.Now()) {
		return nil
	}
	return fmt.Errorf("protect: %w", g.state.flag.fault)
}

// WhyNotReady says in a plain clause why [Guard.Ready] would block, such as
// "the fleet is above its desired size". It returns "" if Ready would return nil.
func (g *Guard) WhyNotReady() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.closed:
		return "the guard is closed"
	case g.kind == KindNone:
		return ""
	}
	return g.state.whyNotReady()
}

// WaitedFor reports whether a deployment, a scale-in or a node's drain is waiting for
// this machine, and [Guard.Ready] blocks for that reason. Work that can move to another
// machine should then do so. A yield for [Config.MaxHold] does not count.
func (g *Guard) WaitedFor() bool {
	if g.normal.Load() {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return !g.closed && g.kind != KindNone && g.state.waitedFor()
}

// MustLeave reports whether [Guard.WaitedFor] is true because this pod's node is being
// drained. That may be a Spot notice, so work should move even if it must then wait elsewhere.
func (g *Guard) MustLeave() bool {
	if !g.WaitedFor() {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.state.yield.node.draining
}

// FleetSize returns how many machines there are to take over work that moves: those that the
// service or group was last seen running, up to its desired count. It is 0 in a pod, and
// where the fleet's state cannot be read. It calls nothing.
func (g *Guard) FleetSize() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.state.yield.fleet.steadySize
}

func (s *state) failing(now time.Time) bool {
	switch {
	case s.flag.fault == nil || now.Sub(s.flag.faultSince) < failingAfter:
		return false
	case s.isBestEffort() && s.ready():
		return false
	case s.holders.count() > 0:
		return !s.yield.active()
	}
	return s.inAcquire > 0 || s.inReady > 0
}

func (s *state) whyNotReady() string {
	switch {
	case s.ready():
		return ""
	case s.flag.outOfService:
		return "this machine is not in service: it is starting, stopping or in a warm pool"
	case s.yield.active() && s.flag.fault != nil && s.holders.count() == 0:
		return fmt.Sprintf("%s, and protection cannot be cleared: %v", s.yield.current.cause, s.flag.fault)
	case s.yield.active():
		return string(s.yield.current.cause)
	case isDeploymentBlocked(s.flag.setErr):
		return "ECS refuses protection until a deployment or a scale-in has stopped other tasks (DEPLOYMENT_BLOCKED)"
	case s.flag.setErr != nil:
		return fmt.Sprintf("protection cannot be set: %v", s.flag.setErr)
	}
	return "protection must be granted first, because a deployment is under way"
}

func (s *state) waitedFor() bool {
	if s.ready() {
		return false
	}
	// Where the service cannot be read, a refusal is the only sign that ECS is waiting.
	return s.yield.active() && s.yield.current.cause != heldTooLong || s.yield.fleet.unreadable && isDeploymentBlocked(s.flag.setErr)
}
