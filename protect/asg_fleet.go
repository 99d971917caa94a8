package protect

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/awserr"
)

// seenRefresh is what was learned on first seeing an instance refresh.
type seenRefresh struct {
	id       string
	launched time.Time // this instance's launch
	// old is who was in service then. No call lists the instances that a refresh will replace.
	old []string
}

// surveySpacing is wider than on ECS: a survey is two calls, one of which lists
// the whole group, and Auto Scaling publishes no limit.
func (*asgMember) surveySpacing() time.Duration { return 300 * time.Millisecond }

func (m *asgMember) peers(context.Context) ([]string, error) { return m.peerIDs, nil }

func (m *asgMember) survey(ctx context.Context) (fleet, error) {
	groups, err := m.API.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{m.group}})
	if err != nil {
		return fleet{}, awserr.Explain("autoscaling:DescribeAutoScalingGroups", err)
	}
	if len(groups.AutoScalingGroups) == 0 {
		return fleet{}, fmt.Errorf("there is no Auto Scaling group %q", m.group)
	}
	// The newest comes first, and only one runs at a time.
	refreshes, err := m.API.DescribeInstanceRefreshes(ctx, &autoscaling.DescribeInstanceRefreshesInput{AutoScalingGroupName: &m.group, MaxRecords: aws.Int32(1)})
	if err != nil {
		return fleet{}, awserr.Explain("autoscaling:DescribeInstanceRefreshes", err)
	}

	group := groups.AutoScalingGroups[0]
	serving, desired := capacity(group)
	f := fleet{self: m.ID, desired: desired, size: len(group.Instances), current: len(serving)}
	m.peerIDs = nil
	if len(serving) <= maxListed {
		m.peerIDs = serving
	}
	if len(refreshes.InstanceRefreshes) == 0 || !underWay(refreshes.InstanceRefreshes[0]) {
		return f, nil
	}

	refresh := refreshes.InstanceRefreshes[0]
	if id := aws.ToString(refresh.InstanceRefreshId) + "/" + strconv.FormatBool(rollingBack(refresh)); id != m.refresh.id {
		launched, err := m.Launched(ctx)
		if err != nil {
			return fleet{}, err
		}
		m.refresh = seenRefresh{id, launched, slices.Clone(m.peerIDs)}
	}
	return m.duringRefresh(f, group, refresh), nil
}

// duringRefresh splits the fleet into old and current, and narrows m.peerIDs to this instance's part.
func (m *asgMember) duringRefresh(f fleet, group types.AutoScalingGroup, refresh types.InstanceRefresh) fleet {
	f.deployment, f.old = m.refresh.id, min(f.current, toUpdate(refresh))
	isOld := m.replacedBy(group, refresh)
	var old, current []string
	for _, id := range m.peerIDs {
		if id == m.ID && isOld || id != m.ID && slices.Contains(m.refresh.old, id) {
			old = append(old, id)
		} else {
			current = append(current, id)
		}
	}
	switch {
	case m.peerIDs == nil || len(old) > f.old: // this instance first saw the refresh too late to tell them apart
		m.peerIDs = nil
	case isOld:
		m.peerIDs, f.old = old, len(old)
	default:
		m.peerIDs = current
	}
	f.current -= f.old

	prefs := cmp.Or(refresh.Preferences, &types.RefreshPreferences{})
	policy := cmp.Or(group.InstanceMaintenancePolicy, &types.InstanceMaintenancePolicy{})
	// The other settings skip a protected instance or replace it regardless.
	f.superseded = isOld && cmp.Or(prefs.ScaleInProtectedInstances, types.ScaleInProtectedInstancesWait) == types.ScaleInProtectedInstancesWait
	if isOld && !f.superseded {
		f.current = 0 // any surplus is among the others
	}
	f.minHealthy = percentUp(f.desired, *cmp.Or(prefs.MinHealthyPercentage, policy.MinHealthyPercentage, aws.Int32(90)))
	f.maxSize = f.desired * int(*cmp.Or(prefs.MaxHealthyPercentage, policy.MaxHealthyPercentage, aws.Int32(100))) / 100
	f.maxSize = max(f.maxSize, f.minHealthy+1) // where the bounds leave no room, a refresh breaks one of them
	f.warmUp = time.Duration(aws.ToInt32(cmp.Or(prefs.InstanceWarmup, group.DefaultInstanceWarmup, group.HealthCheckGracePeriod))) * time.Second
	f.headroom = max(0, f.maxSize-staying(group))
	return f
}

// staying counts the instances that a refresh's maximum applies to: those in service or pending.
func staying(group types.AutoScalingGroup) (n int) {
	for _, i := range group.Instances {
		if i.LifecycleState == types.LifecycleStateInService || strings.HasPrefix(string(i.LifecycleState), "Pending") {
			n++
		}
	}
	return n
}

// replacedBy reports whether the refresh means to replace this instance.
func (m *asgMember) replacedBy(group types.AutoScalingGroup, refresh types.InstanceRefresh) bool {
	before := func(t *time.Time) bool { return m.refresh.launched.Before(aws.ToTime(t).Truncate(time.Second)) }
	if rollingBack(refresh) {
		return !before(refresh.StartTime) && before(refresh.RollbackDetails.RollbackStartTime)
	}
	i := slices.IndexFunc(group.Instances, func(i types.Instance) bool { return aws.ToString(i.InstanceId) == m.ID })
	if i < 0 || refresh.DesiredConfiguration == nil {
		return before(refresh.StartTime)
	}
	has, wants := group.Instances[i].LaunchTemplate, refresh.DesiredConfiguration.LaunchTemplate
	if has == nil || wants == nil || strings.HasPrefix(cmp.Or(aws.ToString(wants.Version), "$Default"), "$") {
		return before(refresh.StartTime)
	}
	// An instance from a warm pool starts late with an old version.
	return before(refresh.StartTime) || aws.ToString(has.Version) != aws.ToString(wants.Version)
}

// capacity returns the instances in service, and how many of their average weight the group wants.
func capacity(group types.AutoScalingGroup) (serving []string, desired int) {
	units := 0
	for _, i := range group.Instances {
		if i.LifecycleState == types.LifecycleStateInService {
			serving = append(serving, aws.ToString(i.InstanceId))
			weight, _ := strconv.Atoi(aws.ToString(i.WeightedCapacity)) // absent in a group without weights
			units += max(1, weight)
		}
	}
	desired = int(aws.ToInt32(group.DesiredCapacity))
	if units == 0 {
		return nil, desired
	}
	return serving, (desired*len(serving) + units - 1) / units
}

func underWay(r types.InstanceRefresh) bool {
	return r.Status == types.InstanceRefreshStatusPending || r.Status == types.InstanceRefreshStatusInProgress || rollingBack(r)
}

func rollingBack(r types.InstanceRefresh) bool {
	return r.Status == types.InstanceRefreshStatusRollbackInProgress && r.RollbackDetails != nil
}

// toUpdate counts the instances in service that a refresh has yet to replace, or more if it does not say.
func toUpdate(r types.InstanceRefresh) int {
	n := r.InstancesToUpdate
	if r.ProgressDetails != nil && r.ProgressDetails.LivePoolProgress != nil {
		n = r.ProgressDetails.LivePoolProgress.InstancesToUpdate
	}
	if n == nil || rollingBack(r) {
		return math.MaxInt
	}
	return int(*n)
}
