package protect

import (
	"time"

	"github.com/holdfast/holdfast/internal/moment"
)

const (
	// schedulerTime is a guess at how long a scheduler may take to stop a machine
	// that it wants to. AWS gives no figure.
	schedulerTime = 2 * time.Minute
	// usualWarmUp is how long a new machine may run before it counts as healthy.
	// It is Auto Scaling's default, and ECS does not say.
	usualWarmUp = 5 * time.Minute
	// cooldownFactor sets the wait after a yield in which the machine was not stopped:
	// five times the work that was lost. So five sixths of the throughput remain at worst.
	cooldownFactor = 5
	// drainTurn is how long a pod on a cordoned node stays free, and then how long it takes
	// work. A drain may follow its cordon at any time or never, and a refused eviction leaves
	// no trace. kubectl tries one every 5 s, so a turn has room for much slower tools.
	drainTurn = 30 * time.Second
)

// cause is a kind of reason to yield, in words for the log.
type cause string

const (
	draining    cause = "this pod's node is cordoned or is being removed"
	superseded  cause = "a deployment or an instance refresh is replacing this machine"
	surplus     cause = "the fleet is above its desired size"
	heldTooLong cause = "protection has lasted for the max hold"
)

// reason asks this machine to yield, unless it is the zero value.
type reason struct {
	cause   cause
	subject string // the deployment's id, or the desired size
}

// fleetView is what the surveys mean for this machine.
type fleetView struct {
	size                      int  // of the fleet; 0 before the first survey
	steadySize                int  // as in [Guard.FleetSize]
	superseded, refusalLikely bool // as in [fleet]

	unreadable bool // surveys are denied, or keep failing
	stalled    bool // the deployment's new machines do no work, and it stops no old one
	reason     reason
	// progressed is when the deployment or scale-in was last seen to advance. While
	// it does, a free machine that has not been stopped is only waiting for its turn.
	progressed time.Time
	warmUp     time.Duration
}

// nodeView is what a pod knows of its node.
type nodeView struct{ draining, unreadable bool }

// usage is how the machine is being used.
type usage struct {
	holders          *holders
	protectedSince   time.Time // zero while it is unprotected
	unprotectedSince time.Time // when it last became so
	free             bool      // it has no holder, and is known to be unprotected
}

// yieldState decides when the machine takes no new work, so that it can be stopped.
// It knows nothing of how the flag is set.
type yieldState struct {
	fleet fleetView
	node  nodeView

	current     yield
	cooldown    cooldown
	nextDrainAt time.Time // when a pod's turn at work on a draining node ends

	maxHold        time.Duration // as configured
	holdJitter     float64       // the share of MaxHold by which the first yield for it comes early
	nextMaxHoldTry time.Time
}

// yield is under way unless it is the zero value.
type yield struct {
	reason
	began time.Time
	slots int           // holders when it began
	busy  time.Duration // the time that holders have worked since
}

// cooldown keeps a machine that was not stopped from soon yielding again for the same reason.
type cooldown struct {
	reason       reason
	times        int
	began, until time.Time
}

func (y *yieldState) active() bool { return y.current.cause != "" }

// blind reports whether something may be waiting for this machine unseen.
func (y *yieldState) blind() bool { return y.fleet.unreadable || y.node.unreadable }

func (y *yieldState) noteJobEnd(now time.Time) {
	if y.active() {
		y.current.busy += now.Sub(y.current.began)
	}
}

// update begins or ends a yield, or changes its cause.
func (y *yieldState) update(now time.Time, u usage) {
	// A stalled deployment ends only the first yield early, in case it is merely slow.
	stalled := y.fleet.stalled && y.current.cause == superseded && y.cooldown.reason != y.current.reason
	if stalled || reached(now, y.ends(u)) {
		y.giveUp(now, u)
	}
	next := y.askedFor(now)
	if next.cause == "" && y.yieldsForMaxHold(now, u) {
		next, y.holdJitter = reason{cause: heldTooLong}, 0
	} else if next.cause == "" && y.current.cause == heldTooLong {
		y.nextMaxHoldTry = now.Add(maxHoldRetry)
	}
	switch {
	case next.cause == "":
		y.current = yield{}
	case !y.active():
		y.current = yield{reason: next, began: now, slots: max(1, u.holders.count())}
	default:
		y.current.reason = next
	}
}

// askedFor returns the reason for which the node or the fleet wants a yield, unless one was lately in vain.
func (y *yieldState) askedFor(now time.Time) reason {
	switch c := y.cooldown; {
	case y.node.draining && !now.Before(y.nextDrainAt):
		return reason{cause: draining}
	case y.fleet.reason == c.reason && now.Before(c.until) && !y.fleet.progressed.After(c.began):
		return reason{}
	}
	return y.fleet.reason
}

// ends is when a yielding machine has been free for long enough, or the zero time.
func (y *yieldState) ends(u usage) time.Time {
	if !y.active() || !u.free {
		return time.Time{}
	}
	freeSince := moment.Later(u.unprotectedSince, y.current.began)
	switch {
	case y.current.cause == draining:
		return freeSince.Add(drainTurn)
	case y.current.cause == superseded:
		return moment.Later(freeSince, y.fleet.progressed).Add(max(usualWarmUp, y.fleet.warmUp) + schedulerTime)
	case y.current.cause == surplus:
		return moment.Later(freeSince, y.fleet.progressed).Add(schedulerTime)
	case y.blind():
		return freeSince.Add(schedulerTime)
	}
	return freeSince.Add(schedulerTime / 2) // surveys show nobody waiting, so this is most likely time lost
}

// giveUp ends a yield in which the machine was not stopped, and puts off the next.
func (y *yieldState) giveUp(now time.Time, u usage) {
	ended := y.current
	y.current = yield{}
	switch ended.cause {
	case draining:
		y.nextDrainAt = now.Add(drainTurn)
	case superseded, surplus:
		times := 1
		if y.cooldown.reason == ended.reason {
			times += y.cooldown.times
		}
		lost := max(now.Sub(ended.began)-ended.busy/time.Duration(ended.slots), now.Sub(moment.Later(u.unprotectedSince, ended.began)))
		y.cooldown = cooldown{ended.reason, times, now, now.Add(min(lost*cooldownFactor*time.Duration(times), defaultMaxHold))}
	}
}

// changes returns the times at which update may decide otherwise.
func (y *yieldState) changes(u usage) []time.Time {
	return append(y.maxHoldChanges(u), y.ends(u), y.cooldown.until, y.nextDrainAt)
}
