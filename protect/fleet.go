package protect

import (
	"strconv"
	"time"
)

// fleet is one survey of a service or group, in machines.
type fleet struct {
	self    string // this machine's id
	desired int
	size    int // running or starting

	deployment          string // the id of the newest deployment or refresh
	old, current        int    // running machines that it replaces, and that it keeps
	superseded          bool   // this machine is among the old
	minHealthy, maxSize int    // the bounds that the deployment keeps the fleet within
	headroom            int    // replacements that it may launch only once an old machine is unprotected
	// refusalLikely means that old machines may hold all the protection that ECS allows the service.
	refusalLikely bool
	warmUp        time.Duration // before a new machine counts, if the deployment says

	// Only ECS reports these.
	bakes     bool // the strategy starts a whole second fleet, and keeps the old one through a bake
	completed bool // the deployment is over, though old tasks may remain
	failed    bool

	// Only a group reports these, since it lists each instance's flag.
	oldIsFree bool // some old machine is unprotected
	newIsBusy bool // some new machine is protected, so the new program takes work
}

// stoppable returns how many machines of this one's deployment the scheduler would
// stop if they were unprotected, and out of how many peers.
func (f fleet) stoppable(rolloutWorks bool) (n, peers int) {
	if !f.superseded {
		return max(0, f.current-f.desired), f.current
	}
	old := max(1, f.old)
	switch {
	case rolloutWorks && f.replaced():
		return old, old
	case !rolloutWorks || f.bakes:
		return max(0, old-f.minHealthy), old
	}
	// Where the bounds allow a second fleet, and all that fits has started or waits
	// only for old machines, the rest will start as soon as those make way.
	replacements := f.current + f.headroom
	if f.maxSize-f.minHealthy >= f.desired && replacements >= min(f.desired, f.maxSize-old) {
		return old, old
	}
	return min(max(0, old+replacements-f.minHealthy), old), old
}

// replaced reports whether the new machines are at full strength, and ECS keeps
// this old one only for a rollback or until it gets round to stopping it.
func (f fleet) replaced() bool {
	return f.superseded && (f.bakes || f.completed) && f.current >= f.desired
}

func (f fleet) reason() reason {
	if f.superseded {
		return reason{superseded, f.deployment}
	}
	return reason{surplus, strconv.Itoa(f.desired)}
}

func percentUp(n int, percent int32) int { return (n*int(percent) + 99) / 100 }
