package lifecycle

import (
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/instance"
)

const (
	inService   = types.LifecycleStateInService
	pendingWait = types.LifecycleStatePendingWait

	// apiLag is how long the API may go on saying InService after metadata has named
	// the warm pool. Past that, it is metadata that is stale.
	apiLag = 30 * time.Second
)

// The pauses between calls to DescribeAutoScalingInstances, whose rate the whole account shares.
const (
	// settledPause is a safety net for changes that metadata does not show. It costs 1,000 instances under 2 calls a second.
	settledPause = 10 * time.Minute
	// blindPause applies while metadata cannot prompt, and in a state that may last.
	blindPause = 30 * time.Second
	// earlyPause leaves two thirds of the shortest hook timeout when a hook begins.
	earlyPause = 10 * time.Second
	// firstPause lets a passing state pass.
	firstPause = 2 * time.Second
)

// view is what is known of the instance. Its methods make every decision.
type view struct {
	// From the API. Both are empty for an instance in no group.
	group string
	state types.LifecycleState
	// From metadata. target is empty while it has none.
	target types.LifecycleState
	spot   notice

	// Each is the last time at which the value before the present one was seen.
	stateSince, targetSince time.Time
	changed                 time.Time // when either was last seen to change

	ahead  bool // metadata has named a departure that the API has yet to show
	blind  bool // metadata is failing
	unsure bool // the API is failing
	held   bool // the termination hook is being heartbeated, and will be tried whatever the API says
}

// withTarget takes in what metadata says now. It was last read at before.
func (v view) withTarget(target types.LifecycleState, before, now time.Time) view {
	if target != v.target {
		v.target, v.targetSince, v.changed = target, before, now
		// A departure that was never confirmed stands until the API is asked again, since
		// the instance may have been to the pool and be on its way out.
		v.ahead = isTerminal(target) || v.state == inService && (isWarmed(target) || v.ahead)
	}
	return v
}

// withMember takes in what the API says now. It was last asked at before.
func (v view) withMember(m instance.Member, before, now time.Time) view {
	switch {
	case m.State != v.state:
		v.group, v.state, v.stateSince, v.changed, v.ahead = m.Group, m.State, before, now, false
	case isTerminal(v.target), now.Before(v.changed), isWarmed(v.target) && now.Sub(v.changed) < apiLag:
		// Metadata may still be the better informed.
	default:
		v.ahead = false
	}
	return v
}

// serving reports whether the services should run. An instance that is being
// detached is about to be one in no group.
func (v view) serving() bool {
	return !v.ahead && !v.spot.posted() && slices.Contains([]types.LifecycleState{
		inService, "", types.LifecycleStateDetaching, types.LifecycleStateDetached,
	}, v.state)
}

// terminating reports whether Auto Scaling is ending the instance.
func (v view) terminating() bool { return isTerminal(v.state) || v.ahead && isTerminal(v.target) }

// over reports whether the services will never be wanted again.
func (v view) over() bool { return v.terminating() || v.spot.final }

// sameState reports whether the instance has not moved on by the time of the later view.
func (v view) sameState(later view) bool { return later.state == v.state }

// waiting reports whether some hook holds the instance.
func (v view) waiting() bool { return strings.HasSuffix(string(v.state), ":Wait") }

// early reports whether the instance is in a state from which a hook's wait begins.
func (v view) early() bool {
	return slices.Contains([]types.LifecycleState{
		types.LifecycleStatePending, types.LifecycleStateWarmedPending, types.LifecycleStateTerminating,
		types.LifecycleStateWarmedTerminating, types.LifecycleStateReplacingRootVolume,
	}, v.state)
}

// departing reports whether a termination hook may hold an instance that was in service, now or soon.
func (v view) departing() bool {
	if v.ahead && !isTerminal(v.state) {
		return v.group != ""
	}
	return (v.early() || v.waiting()) && !isPending(v.state)
}

// departed is the earliest time at which that hook can have begun.
func (v view) departed() time.Time {
	if (isTerminal(v.target) || isWarmed(v.target)) && v.targetSince.After(v.stateSince) {
		return v.targetSince
	}
	return v.stateSince
}

// pause is how long the API may go unasked. It grows with the time that nothing has changed.
func (v view) pause(now time.Time, pollInterval time.Duration) time.Duration {
	growing := max(now.Sub(v.changed)/2, min(firstPause, pollInterval))
	resting := v.state == inService || v.state == types.LifecycleStateWarmedRunning || v.state == types.LifecycleStateStandby
	switch {
	case v.held, v.group == "" && (v.target == "" || v.target == types.LifecycleStateDetached):
		return settledPause
	case resting && (v.blind || v.target == ""):
		return blindPause
	case resting && v.target == v.state:
		return settledPause
	case v.early() || v.ahead:
		return min(growing, earlyPause)
	}
	return min(growing, blindPause)
}

// These go by the parts of a name, so that they also sort states that AWS adds later.

func isWarmed(s types.LifecycleState) bool   { return strings.HasPrefix(string(s), "Warmed:") }
func isPending(s types.LifecycleState) bool  { return strings.HasPrefix(string(s), "Pending") }
func isTerminal(s types.LifecycleState) bool { return strings.Contains(string(s), "Terminat") }
