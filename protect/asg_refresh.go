package protect

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// seenRefresh is what was learned on first seeing an instance refresh.
type seenRefresh struct {
	id       string
	launched time.Time // this instance's launch
	// old is who was in service then. No call lists the instances that a refresh will replace.
	old []string
	// named means that the refresh has since said that it is waiting for this instance.
	named bool
}

// duringRefresh splits the fleet into old and current, and narrows m.peerIDs to this instance's part.
func (m *asgMember) duringRefresh(f fleet, group types.AutoScalingGroup, refresh types.InstanceRefresh) fleet {
	f.deployment, f.old = m.refresh.id, min(f.current, toUpdate(refresh))
	m.refresh.named = m.refresh.named || strings.Contains(aws.ToString(refresh.StatusReason), m.ID+" is protected")
	isOld := m.replacedBy(group, refresh)
	var old, current []string
	for _, i := range group.Instances {
		switch id, protected := aws.ToString(i.InstanceId), aws.ToBool(i.ProtectedFromScaleIn); {
		case !slices.Contains(m.peerIDs, id):
		case id == m.ID && isOld, id != m.ID && (slices.Contains(m.refresh.old, id) || outdated(i, group, refresh)):
			old, f.oldIsFree = append(old, id), f.oldIsFree || !protected
		default:
			current, f.newIsBusy = append(current, id), f.newIsBusy || protected
		}
	}
	switch {
	case m.peerIDs == nil || len(old) > f.old: // this instance first saw the refresh too late to tell them apart
		m.peerIDs, f.oldIsFree = nil, false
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
	switch {
	case m.refresh.named:
		return true
	case rollingBack(refresh):
		return !before(refresh.StartTime) && before(refresh.RollbackDetails.RollbackStartTime)
	}
	// A refresh replaces the warm pool last, so an instance can start from there
	// after the refresh began, and still be old.
	return before(refresh.StartTime) || slices.ContainsFunc(group.Instances, func(i types.Instance) bool {
		return aws.ToString(i.InstanceId) == m.ID && outdated(i, group, refresh)
	})
}

// outdated reports whether an instance has another launch template, version or
// launch configuration than the refresh is rolling out.
func outdated(i types.Instance, group types.AutoScalingGroup, refresh types.InstanceRefresh) bool {
	// With no DesiredConfiguration, a refresh rolls out the group's own.
	desired := cmp.Or(refresh.DesiredConfiguration, &types.DesiredConfiguration{LaunchTemplate: group.LaunchTemplate, MixedInstancesPolicy: group.MixedInstancesPolicy})
	has, wants := i.LaunchTemplate, desired.LaunchTemplate
	if mixed := desired.MixedInstancesPolicy; mixed != nil && mixed.LaunchTemplate != nil {
		wants = mixed.LaunchTemplate.LaunchTemplateSpecification
	}
	switch {
	case rollingBack(refresh):
		return false
	case wants == nil:
		return group.LaunchConfigurationName != nil && aws.ToString(i.LaunchConfigurationName) != *group.LaunchConfigurationName
	case has == nil:
		return i.LaunchConfigurationName != nil
	case !sameTemplate(has, wants):
		return desired.MixedInstancesPolicy == nil // whose overrides may name other templates
	case aws.ToString(wants.Version) == "$Latest":
		return version(has) > 0 && slices.ContainsFunc(group.Instances, func(other types.Instance) bool {
			return other.LaunchTemplate != nil && sameTemplate(has, other.LaunchTemplate) && version(other.LaunchTemplate) > version(has)
		})
	}
	return version(has) > 0 && version(wants) > 0 && version(has) != version(wants)
}

func sameTemplate(a, b *types.LaunchTemplateSpecification) bool {
	return a.LaunchTemplateId == nil || b.LaunchTemplateId == nil || *a.LaunchTemplateId == *b.LaunchTemplateId
}

// version returns a launch template's version, or 0 for $Latest and $Default.
func version(t *types.LaunchTemplateSpecification) int {
	n, _ := strconv.Atoi(aws.ToString(t.Version))
	return n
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
