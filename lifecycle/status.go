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

// The intervals between calls to DescribeAutoScalingInstances, whose rate the whole account shares.
const (
	// stableInterval is a safety net for changes that metadata does not show. It costs 1,000 instances under 2 calls a second.
	stableInterval = 10 * time.Minute
	// fallbackInterval applies while metadata cannot announce a change, and in a state that may last long.
	fallbackInterval = 30 * time.Second
	// beforeHookInterval leaves two thirds of the shortest hook timeout when a hook begins.
	beforeHookInterval = 10 * time.Second
	// firstInterval is the first after a change, when the next one is often seconds away.
	firstInterval = 2 * time.Second
)

// status is what is known of the instance. Its methods make every decision.
type status struct {
	// From the API. Both are empty for an instance in no group.
	group string
	state types.LifecycleState
	// From metadata. target is empty while it has none.
	target types.LifecycleState
	spot   spotNotice

	// Each is when the previous value was last seen, so the present one began after it.
	stateSince, targetSince time.Time
	changed                 time.Time // when either was last seen to change

	leavingPerMetadata bool // metadata says that the instance is leaving service, and the API does not yet
	metadataFailing    bool
	apiFailing         bool
	heartbeating       bool // the termination hook is being heartbeated, and will be completed whatever the API says
}

// withTarget records what metadata says now. It was last read at before.
func (s status) withTarget(target types.LifecycleState, before, now time.Time) status {
	if target != s.target {
		s.target, s.targetSince, s.changed = target, before, now
		// A departure that was never confirmed stands until the API is asked again, since
		// the instance may have been to the pool and be on its way out.
		s.leavingPerMetadata = isTerminal(target) || s.state == inService && (isWarmed(target) || s.leavingPerMetadata)
	}
	return s
}

// withMember records what the API says now. It was last asked at before.
func (s status) withMember(member instance.Member, before, now time.Time) status {
	switch {
	case member.State != s.state:
		s.group, s.state, s.stateSince, s.changed, s.leavingPerMetadata = member.Group, member.State, before, now, false
	case isTerminal(s.target), now.Before(s.changed), isWarmed(s.target) && now.Sub(s.changed) < apiLag:
		// The API may be lagging behind metadata.
	default:
		s.leavingPerMetadata = false
	}
	return s
}

// serving reports whether the services should run. An instance that is being
// detached is about to be one in no group.
func (s status) serving() bool {
	return !s.leavingPerMetadata && !s.spot.posted() && slices.Contains([]types.LifecycleState{
		inService, "", types.LifecycleStateDetaching, types.LifecycleStateDetached,
	}, s.state)
}

// terminating reports whether Auto Scaling is ending the instance.
func (s status) terminating() bool {
	return isTerminal(s.state) || s.leavingPerMetadata && isTerminal(s.target)
}

// goingForGood reports whether the services will never be wanted again.
func (s status) goingForGood() bool { return s.terminating() || s.spot.final }

// sameState reports whether the instance has not moved on by the time of the later status.
func (s status) sameState(later status) bool { return later.state == s.state }

// heldByHook reports whether some hook holds the instance.
func (s status) heldByHook() bool { return strings.HasSuffix(string(s.state), ":Wait") }

// beforeHook reports whether the instance is in a state from which a hook's wait begins.
func (s status) beforeHook() bool {
	return slices.Contains([]types.LifecycleState{
		types.LifecycleStatePending, types.LifecycleStateWarmedPending, types.LifecycleStateTerminating,
		types.LifecycleStateWarmedTerminating, types.LifecycleStateReplacingRootVolume,
	}, s.state)
}

// leavingService reports whether a termination hook may hold an instance that was in service, now or soon.
func (s status) leavingService() bool {
	if s.leavingPerMetadata && !isTerminal(s.state) {
		return s.group != ""
	}
	return (s.beforeHook() || s.heldByHook()) && !isPending(s.state)
}

// hookStartedAfter is the earliest time at which the termination hook can have begun.
func (s status) hookStartedAfter() time.Time {
	if (isTerminal(s.target) || isWarmed(s.target)) && s.targetSince.After(s.stateSince) {
		return s.targetSince
	}
	return s.stateSince
}

// describeInterval is how long to wait before asking the API again. It grows with the time that nothing has changed.
func (s status) describeInterval(now time.Time, pollInterval time.Duration) time.Duration {
	growing := max(now.Sub(s.changed)/2, min(firstInterval, pollInterval))
	stable := s.state == inService || s.state == types.LifecycleStateWarmedRunning || s.state == types.LifecycleStateStandby
	switch {
	case s.heartbeating, s.group == "" && (s.target == "" || s.target == types.LifecycleStateDetached):
		return stableInterval
	case stable && (s.metadataFailing || s.target == ""):
		return fallbackInterval
	case stable && s.target == s.state:
		return stableInterval
	case s.beforeHook() || s.leavingPerMetadata:
		return min(growing, beforeHookInterval)
	}
	return min(growing, fallbackInterval)
}

// These go by the parts of a name, so that they also sort states that AWS adds later.

func isWarmed(s types.LifecycleState) bool   { return strings.HasPrefix(string(s), "Warmed:") }
func isPending(s types.LifecycleState) bool  { return strings.HasPrefix(string(s), "Pending") }
func isTerminal(s types.LifecycleState) bool { return strings.Contains(string(s), "Terminat") }
