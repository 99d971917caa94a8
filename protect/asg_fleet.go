package protect

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/awserr"
)

// surveySpacing is wider than on ECS: a survey is two calls, one of which lists
// the whole group, and Auto Scaling publishes no limit.
func (*asgMember) surveySpacing() time.Duration { return 300 * time.Millisecond }

func (m *asgMember) peers(context.Context) ([]string, error) {
	return yieldOrder(m.peerIDs, m.zones), nil
}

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
	m.peerIDs, m.zones = nil, map[string]string{}
	if len(serving) <= maxListed {
		m.peerIDs = serving
		for _, i := range group.Instances {
			m.zones[aws.ToString(i.InstanceId)] = aws.ToString(i.AvailabilityZone)
		}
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
		m.refresh = seenRefresh{id: id, launched: launched, old: slices.Clone(m.peerIDs)}
	}
	return m.duringRefresh(f, group, refresh), nil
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
