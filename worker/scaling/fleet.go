package scaling

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/applicationautoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
)

// errNoFleet completes a sentence that starts with the fleet's name.
var errNoFleet = errors.New("does not exist: check its letter case, Region and account")

// fleet is an ECS service or an Auto Scaling group.
type fleet interface {
	capacity(ctx context.Context) (capacity, error)
	resize(ctx context.Context, desired int) error
	// deployment describes the deployment or instance refresh under way, and is zero if there is none.
	deployment(ctx context.Context) (deployment, error)
	// policies lists the scaling policies that are in force.
	policies(ctx context.Context) ([]attachedPolicy, error)
	// inspect runs the checks that are particular to the kind of fleet, and those that need its state.
	inspect(ctx context.Context, c *checker)
}

func newFleet(awsCfg aws.Config, ref fleetRef) fleet {
	if ref.group != "" {
		return group{ref, autoscaling.NewFromConfig(awsCfg)}
	}
	return service{ref, ecs.NewFromConfig(awsCfg), applicationautoscaling.NewFromConfig(awsCfg)}
}

// capacity is a fleet's desired count, and its own bounds if it has any.
type capacity struct {
	desired  int
	bounded  bool
	min, max int
}

// deployment counts the workers of a fleet that is being replaced.
type deployment struct {
	old  int // still to be replaced
	busy int // that can be running jobs, the old ones included
}

// attachedPolicy is a scaling policy that a fleet already has.
type attachedPolicy struct {
	name, kind     string
	queries        []query // of a target-tracking policy on a customized metric
	disableScaleIn bool
	warmup         *int32 // a group's only
}

// dynamic reports whether the policy answers alarms, as all but predictive ones do.
func (p attachedPolicy) dynamic() bool { return p.kind != "PredictiveScaling" }
