package protect

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/instance"
)

const (
	// poolInterval is the shortest visit to the warm pool that is sure to be noticed. A scale-out
	// may follow a scale-in within seconds, and metadata is free to read.
	poolInterval = 5 * time.Second

	errDetached exemption = "this instance has been detached from its Auto Scaling group"
)

// asgMember is the platform of an instance in an Auto Scaling group.
type asgMember struct {
	*instance.Instance
	group string

	outOfService bool // the last call was refused; only syncFlag uses this

	// Only the surveyor uses these.
	refresh seenRefresh
	peerIDs []string
	zones   map[string]string // of the peers, by instance id
}

// findMember describes the instance that this process runs on.
func findMember(ctx context.Context, awsCfg aws.Config) (*asgMember, error) {
	var member instance.Member
	self, err := instance.Find(ctx, awsCfg)
	if err == nil {
		member, err = self.FindGroup(ctx)
	}
	switch {
	case errors.Is(err, instance.ErrNotEC2), errors.Is(err, instance.ErrOrchestrated), errors.Is(err, instance.ErrNoGroup):
		return nil, exemption(err.Error())
	case err != nil:
		return nil, err
	}
	return &asgMember{Instance: self, group: member.Group}, nil
}

func (m *asgMember) protect(ctx context.Context, _ time.Duration) (time.Duration, error) {
	return forever, m.set(ctx, true)
}

func (m *asgMember) unprotect(ctx context.Context) error { return m.set(ctx, false) }

func (m *asgMember) isProtected(ctx context.Context) (bool, error) {
	out, err := m.API.DescribeAutoScalingInstances(ctx, &autoscaling.DescribeAutoScalingInstancesInput{InstanceIds: []string{m.ID}})
	switch {
	case err != nil:
		return false, err
	case len(out.AutoScalingInstances) != 1 || out.AutoScalingInstances[0].ProtectedFromScaleIn == nil:
		return false, errors.New("the reply does not say whether this instance is protected")
	}
	return *out.AutoScalingInstances[0].ProtectedFromScaleIn, nil
}

func (m *asgMember) set(ctx context.Context, protected bool) error {
	if m.outOfService {
		// An instance may wait in a pool for weeks, so retries ask metadata and spare
		// the account's rate limit. If metadata fails, the API decides.
		switch target, _ := m.Target(ctx); {
		case target == types.LifecycleStateDetached:
			return errDetached
		case leavesService(target):
			return &refusal{cause: fmt.Errorf("the instance is bound for %s", target), outOfService: true}
		}
	}
	_, err := m.API.SetInstanceProtection(ctx, &autoscaling.SetInstanceProtectionInput{
		AutoScalingGroupName: &m.group, InstanceIds: []string{m.ID}, ProtectedFromScaleIn: &protected,
	})
	err = awserr.Explain("autoscaling:SetInstanceProtection", err)
	// This one code means both "not yet" and "too late".
	if m.outOfService = awserr.Code(err) == "ValidationError"; m.outOfService {
		return &refusal{cause: err, outOfService: true}
	}
	return err
}

// watchPool calls markUnknown whenever the instance may have left service. One that
// comes back from a warm pool inherits the group's protection setting, with
// this process still running.
func (m *asgMember) watchPool(ctx context.Context, markUnknown func()) {
	// Round(0) reads the wall clock, which unlike the monotonic one counts hibernation.
	answered := time.Now().Round(0)
	for backoff.Sleep(ctx, poolInterval) {
		target, err := m.Target(ctx)
		if err != nil {
			continue // the next answer comes late, and marks the flag unknown
		}
		if leavesService(target) || time.Since(answered) > poolInterval*3/2 {
			markUnknown()
		}
		answered = time.Now().Round(0)
	}
}

func leavesService(target types.LifecycleState) bool {
	return target == types.LifecycleStateTerminated || strings.HasPrefix(string(target), "Warmed:")
}
