package fleet

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/awscall"
)

// launchPattern finds the instance in the description of a scaling activity.
var launchPattern = regexp.MustCompile(`^Launching .*\b(i-\w+)`)

// Group reads an Auto Scaling group.
type Group struct {
	Ref    Ref
	Client *autoscaling.Client
}

// NewGroup returns a reader for the group that ref names.
func NewGroup(awsCfg aws.Config, ref Ref) Group {
	awsCfg.Region = cmp.Or(ref.Region, awsCfg.Region)
	return Group{ref, autoscaling.NewFromConfig(awsCfg)}
}

// Describe returns Auto Scaling's description of the group, or [ErrNotFound].
// It leaves the instances out unless asked, since a large group's fill hundreds of kilobytes.
func (g Group) Describe(ctx context.Context, instances bool) (*types.AutoScalingGroup, error) {
	out, err := awscall.Do(ctx, "autoscaling:DescribeAutoScalingGroups", g.Client.DescribeAutoScalingGroups,
		&autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{g.Ref.Group}, IncludeInstances: &instances})
	if err != nil {
		return nil, err
	}
	if len(out.AutoScalingGroups) == 0 {
		return nil, fmt.Errorf("%v %w", g.Ref, ErrNotFound)
	}
	return &out.AutoScalingGroups[0], nil
}

// LastRefresh returns the newest instance refresh, which is zero if there has been none. Only one runs at a time.
func (g Group) LastRefresh(ctx context.Context) (types.InstanceRefresh, error) {
	out, err := awscall.Do(ctx, "autoscaling:DescribeInstanceRefreshes", g.Client.DescribeInstanceRefreshes,
		&autoscaling.DescribeInstanceRefreshesInput{AutoScalingGroupName: &g.Ref.Group, MaxRecords: new(int32(1))})
	if err != nil || len(out.InstanceRefreshes) == 0 {
		return types.InstanceRefresh{}, err
	}
	return out.InstanceRefreshes[0], nil
}

// RollingBack reports whether r is undoing itself.
func RollingBack(r types.InstanceRefresh) bool {
	return r.Status == types.InstanceRefreshStatusRollbackInProgress && r.RollbackDetails != nil
}

// RefreshingSince returns when r began, or zero if it is not under way.
func RefreshingSince(r types.InstanceRefresh) time.Time {
	if r.Status == types.InstanceRefreshStatusPending || r.Status == types.InstanceRefreshStatusInProgress || RollingBack(r) {
		return aws.ToTime(r.StartTime)
	}
	return time.Time{}
}

// Status lists the group's instances, without its warm pool.
// If it can read the group but not its refresh, it returns the instances with the error, and none is Old.
func (g Group) Status(ctx context.Context) (Status, error) {
	described, err := g.Describe(ctx, true)
	if err != nil {
		return Status{}, err
	}
	refresh, err := g.LastRefresh(ctx)
	status := Status{Desired: int(aws.ToInt32(described.DesiredCapacity)), DeployingSince: RefreshingSince(refresh)}
	deploying := !status.DeployingSince.IsZero()
	var launches map[string]time.Time
	if deploying {
		launches, err = g.launchesSince(ctx, status.DeployingSince)
	}
	for _, i := range described.Instances {
		id := aws.ToString(i.InstanceId)
		status.Machines = append(status.Machines, Machine{
			ID: id, Release: release(i), State: string(i.LifecycleState), Protected: aws.ToBool(i.ProtectedFromScaleIn),
			Old: deploying && err == nil && replaces(refresh, i, launches[id]), InHook: i.LifecycleState == types.LifecycleStateTerminatingWait,
		})
	}
	slices.SortFunc(status.Machines, byID)
	return status, err
}

// launchesSince returns when each instance that is newer than start was launched.
func (g Group) launchesSince(ctx context.Context, start time.Time) (map[string]time.Time, error) {
	launches := map[string]time.Time{}
	for in := (&autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &g.Ref.Group}); ; {
		page, err := awscall.Do(ctx, "autoscaling:DescribeScalingActivities", g.Client.DescribeScalingActivities, in)
		if err != nil {
			return nil, err
		}
		reachedStart := false // the newest come first
		for _, a := range page.Activities {
			at := aws.ToTime(a.StartTime)
			reachedStart = at.Before(start)
			if m := launchPattern.FindStringSubmatch(aws.ToString(a.Description)); m != nil && !reachedStart {
				launches[m[1]] = at
			}
		}
		if in.NextToken = page.NextToken; reachedStart || in.NextToken == nil {
			return launches, nil
		}
	}
}

// replaces reports whether r is to replace i. No call lists those, so it goes by the
// instance's launch, which is zero if that was before r began.
func replaces(r types.InstanceRefresh, i types.Instance, launched time.Time) bool {
	preferences := cmp.Or(r.Preferences, &types.RefreshPreferences{})
	switch {
	case strings.Contains(aws.ToString(r.StatusReason), aws.ToString(i.InstanceId)+" is protected"):
		return true
	case RollingBack(r):
		return !launched.IsZero() && launched.Before(aws.ToTime(r.RollbackDetails.RollbackStartTime))
	case aws.ToBool(i.ProtectedFromScaleIn) && preferences.ScaleInProtectedInstances == types.ScaleInProtectedInstancesIgnore:
		return false
	case aws.ToBool(preferences.SkipMatching) && r.DesiredConfiguration != nil && sameVersion(i.LaunchTemplate, r.DesiredConfiguration.LaunchTemplate):
		return false
	}
	return launched.IsZero()
}

func sameVersion(a, b *types.LaunchTemplateSpecification) bool {
	return a != nil && b != nil && aws.ToString(a.LaunchTemplateId) == aws.ToString(b.LaunchTemplateId) && aws.ToString(a.Version) == aws.ToString(b.Version)
}

func release(i types.Instance) string {
	if t := i.LaunchTemplate; t != nil {
		return aws.ToString(cmp.Or(t.LaunchTemplateName, t.LaunchTemplateId)) + ":" + aws.ToString(t.Version)
	}
	return aws.ToString(i.LaunchConfigurationName)
}
