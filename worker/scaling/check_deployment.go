package scaling

import (
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ecstypes "github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"github.com/holdfast/holdfast/internal/fleet"
)

// slowDeployment is how long a deployment may take beyond the jobs that it waits for. Auto Scaling itself gives up after as long without progress.
const slowDeployment = time.Hour

func (c *checker) checkDeployment(s *ecstypes.Service) {
	at := slices.IndexFunc(s.Deployments, fleet.Primary)
	if at < 0 {
		return
	}
	switch d := s.Deployments[at]; {
	case d.RolloutState == ecstypes.DeploymentRolloutStateFailed:
		c.add(LevelWarning, KindDeploymentStuck, fmt.Sprintf("The last deployment failed: %q.", aws.ToString(d.RolloutStateReason)), "Mend that cause, and deploy again.")
	case d.RolloutState == ecstypes.DeploymentRolloutStateInProgress, len(s.Deployments) > 1:
		c.checkDeploymentAge(aws.ToTime(d.CreatedAt))
	}
}

func (c *checker) checkRefresh(r asgtypes.InstanceRefresh, instances int) {
	failed := r.Status == asgtypes.InstanceRefreshStatusFailed || r.Status == asgtypes.InstanceRefreshStatusRollbackFailed
	if failed && instances > 0 {
		c.add(LevelWarning, KindDeploymentStuck,
			fmt.Sprintf("The last instance refresh failed, so instances may still run the old release: %q.", aws.ToString(r.StatusReason)),
			"See each instance's release with `holdfast status`, and start another refresh.")
	}
	c.checkDeploymentAge(fleet.RefreshingSince(r))
}

// checkDeploymentAge does nothing for a start of zero.
func (c *checker) checkDeploymentAge(start time.Time) {
	allowed := slowDeployment
	if c.depth == nil || c.depth.InFlight > 0 {
		allowed += c.longestJob()
	}
	if age := time.Since(start); !start.IsZero() && age > allowed {
		c.add(LevelWarning, KindDeploymentStuck, fmt.Sprintf("A deployment has been under way for %v.", age.Truncate(time.Minute)),
			"See which machines it waits for with `holdfast status`. If it waits for none, see why the new ones do not become healthy.")
	}
}

func (c *checker) checkDeploymentRoom(limits *ecstypes.DeploymentConfiguration) {
	const cure = "Set maximumPercent to 200."
	if limits == nil || limits.MaximumPercent == nil {
		return
	}
	switch percent := *limits.MaximumPercent; {
	case percent <= 100:
		c.add(LevelError, KindDeploymentRoom, fmt.Sprintf("maximumPercent is %d, so a deployment cannot start a task while the old ones are protected.", percent), cure)
	case percent < 200: // ECS rounds the limit down
		c.add(LevelWarning, KindDeploymentRoom, fmt.Sprintf("maximumPercent is %d, which leaves a deployment no room while the service has %d or fewer tasks.", percent, 99/(percent-100)), cure)
	}
}
