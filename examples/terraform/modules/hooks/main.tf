# Adds the lifecycle hooks that package lifecycle answers, under their default names.

module "fleet" {
  source = "../internal/fleet"
  ecs    = null
  asg    = var.asg
}

resource "aws_autoscaling_lifecycle_hook" "termination" {
  name                   = "holdfast"
  autoscaling_group_name = module.fleet.asg
  lifecycle_transition   = "autoscaling:EC2_INSTANCE_TERMINATING"
  default_result         = "CONTINUE"

  # How long a dead worker holds up a termination. A live one has 100 of these, which outlasts any job.
  heartbeat_timeout = 450
}

# Only on request: while the group runs a program that does not answer it, every new instance is replaced.
resource "aws_autoscaling_lifecycle_hook" "launch" {
  count = var.launch_timeout_seconds == null ? 0 : 1

  name                   = "holdfast-launch"
  autoscaling_group_name = module.fleet.asg
  lifecycle_transition   = "autoscaling:EC2_INSTANCE_LAUNCHING"
  default_result         = "ABANDON"
  heartbeat_timeout      = var.launch_timeout_seconds
}
