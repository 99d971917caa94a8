package protect

import (
	"cmp"
	"fmt"
	"time"
)

// failingAfter is how long calls must keep failing before [Guard.Failing] says
// so. A throttle or one lost reply is over sooner.
const failingAfter = 10 * time.Second

// Unprotected returns the fault that keeps protection away while
// [Config.BestEffort] is letting holders run without it, and otherwise nil.
func (g *Guard) Unprotected() error {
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
		Protected: s.covers(time.Now()),
		Yielding:  s.yield.cause != "" || s.refused,
	}
}

// Failing returns the last error once protection calls have failed for 10 s while
// work needs them. It is nil while the machine is idle or is finishing its jobs
// in a yield, and when AWS refuses because of a deployment or a termination.
// It is also nil while [Config.BestEffort] lets work go on: see [Guard.Unprotected].
func (g *Guard) Failing() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed || g.kind == KindNone || !g.state.failing(time.Now()) {
		return nil
	}
	return fmt.Errorf("protect: %w", g.state.fault)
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

// WaitedFor reports whether a deployment or a scale-in is waiting for this
// machine, and [Guard.Ready] blocks for that reason. Work that can move to another
// machine should then do so. A yield for [Config.MaxHold] does not count.
func (g *Guard) WaitedFor() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return !g.closed && g.kind != KindNone && g.state.waitedFor()
}

// noteFault records the result of a call that was sent at the given time.
func (s *state) noteFault(began time.Time, err error) {
	if err == nil || isOutOfService(err) || isDeploymentBlocked(err) {
		s.fault, s.faultSince = nil, time.Time{}
		return
	}
	s.fault, s.faultSince = err, cmp.Or(s.faultSince, began)
}

func (s *state) failing(now time.Time) bool {
	switch {
	case s.fault == nil || now.Sub(s.faultSince) < failingAfter:
		return false
	case s.cfg.BestEffort && s.ready():
		return false
	case s.holders.count() > 0:
		return s.yield.cause == ""
	}
	return s.inAcquire > 0 || s.inReady > 0
}

func (s *state) whyNotReady() string {
	switch {
	case s.ready():
		return ""
	case s.outOfService:
		return "this machine is not in service: it is starting, stopping or in a warm pool"
	case s.yield.cause != "" && s.fault != nil && s.holders.count() == 0:
		return fmt.Sprintf("%s, and protection cannot be cleared: %v", s.yield.cause, s.fault)
	case s.yield.cause != "":
		return string(s.yield.cause)
	case isDeploymentBlocked(s.failure):
		return "ECS refuses protection until a deployment or a scale-in has stopped other tasks (DEPLOYMENT_BLOCKED)"
	case s.failure != nil:
		return fmt.Sprintf("protection cannot be set: %v", s.failure)
	}
	return "protection must be granted first, because a deployment is under way"
}

func (s *state) waitedFor() bool {
	if s.ready() {
		return false
	}
	// Where the service cannot be read, a refusal is the only sign that ECS is waiting.
	return s.yield.cause == superseded || s.yield.cause == surplus || s.fleetState.unreadable && isDeploymentBlocked(s.failure)
}
