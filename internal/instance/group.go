package instance

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
)

const (
	// CallTimeout bounds a call to Auto Scaling. It leaves room for a second
	// heartbeat inside the shortest hook timeout, which is 30 s.
	CallTimeout = 8 * time.Second
	// listingLag is the wait before "in no group" is believed, since the API is eventually consistent.
	listingLag = 2 * time.Second
)

var statePattern = regexp.MustCompile(`^[A-Za-z][\w:-]{0,63}$`)

// Member is an instance's place in its group.
type Member struct {
	Group string
	State types.LifecycleState // may be one that AWS added later
}

// Describe asks Auto Scaling about the instance, once. If it is not listed, the error is [ErrNoGroup].
func (i *Instance) Describe(ctx context.Context) (Member, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	out, err := i.API.DescribeAutoScalingInstances(ctx, &autoscaling.DescribeAutoScalingInstancesInput{InstanceIds: []string{i.ID}})
	if err != nil {
		return Member{}, awserr.Explain("autoscaling:DescribeAutoScalingInstances", err)
	}
	for _, d := range out.AutoScalingInstances {
		m := Member{Group: aws.ToString(d.AutoScalingGroupName), State: types.LifecycleState(aws.ToString(d.LifecycleState))}
		if m.Group == "" || m.State == "" {
			return Member{}, errors.New("autoscaling:DescribeAutoScalingInstances: the reply names no group or no state")
		}
		if aws.ToString(d.InstanceId) == i.ID {
			return m, nil
		}
	}
	return Member{}, ErrNoGroup
}

// FindGroup is Describe for start-up. It rides out passing faults, as [Persist] does,
// and returns [ErrNoGroup] only if the API says so twice and metadata does not disagree.
// It does not wait for InService.
func (i *Instance) FindGroup(ctx context.Context) (Member, error) {
	return Persist(ctx, func(ctx context.Context) (Member, error) {
		m, err := i.Describe(ctx)
		if errors.Is(err, ErrNoGroup) {
			backoff.Sleep(ctx, listingLag)
			m, err = i.Describe(ctx)
		}
		if !errors.Is(err, ErrNoGroup) {
			return m, err
		}
		switch target, err := i.Target(ctx); {
		case err != nil:
			return Member{}, err
		case target != "" && target != types.LifecycleStateDetached:
			return Member{}, fmt.Errorf("instance metadata says %s, but Auto Scaling in %s does not list %s: use the instance's own Region and account",
				target, i.API.Options().Region, i.ID)
		}
		return Member{}, ErrNoGroup
	})
}

// Target returns the state that metadata says the instance is bound for. It is ""
// for an instance in no group, but may also be so for a new one in a group.
func (i *Instance) Target(ctx context.Context) (types.LifecycleState, error) {
	text, err := i.Metadata.Get(ctx, "meta-data/autoscaling/target-lifecycle-state")
	switch {
	case errors.Is(err, ErrAbsent):
		return "", nil
	case err != nil:
		return "", err
	case !statePattern.MatchString(text):
		return "", fmt.Errorf("instance metadata gives %.40q, which is not a lifecycle state", text)
	}
	return types.LifecycleState(text), nil
}
