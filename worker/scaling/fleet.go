package scaling

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/applicationautoscaling"

	"github.com/holdfast/holdfast/internal/fleet"
)

// platform is what scaling needs of an ECS service or an Auto Scaling group.
type platform interface {
	capacity(ctx context.Context) (capacity, error)
	resize(ctx context.Context, desired int) error
	// deployment describes the deployment or instance refresh under way, and is zero if there is none.
	deployment(ctx context.Context) (deployment, error)
	// policies lists the scaling policies that are in force.
	policies(ctx context.Context) ([]attachedPolicy, error)
	// inspect runs the checks that are particular to the kind of fleet, and those that need its state.
	inspect(ctx context.Context, c *checker)
}

func newPlatform(awsCfg aws.Config, ref fleet.Ref) platform {
	if ref.Group != "" {
		return group{fleet.NewGroup(awsCfg, ref)}
	}
	return service{fleet.NewService(awsCfg, ref), applicationautoscaling.NewFromConfig(awsCfg)}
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
