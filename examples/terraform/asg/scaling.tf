module "policy" {
  source = "../modules/policy"
  count  = module.worker.settings.scaler_zip == null ? 1 : 0

  queues          = [module.worker.settings.name]
  asg             = aws_autoscaling_group.this.arn # unlike its name, this is unknown when the group is replaced, which replaces the policy
  job_seconds     = module.worker.settings.job_seconds
  wait_seconds    = module.worker.settings.wait_seconds
  fifo_groups     = module.worker.settings.fifo_groups
  concurrency     = module.worker.settings.concurrency
  startup_seconds = module.worker.startup_seconds
}

module "scaler" {
  source = "../modules/scaler"
  count  = module.worker.settings.scaler_zip == null ? 0 : 1

  zip           = module.worker.settings.scaler_zip
  architecture  = module.worker.settings.architecture
  queues        = [module.worker.settings.name]
  asg           = aws_autoscaling_group.this.name
  job_seconds   = module.worker.settings.job_seconds
  wait_seconds  = module.worker.settings.wait_seconds
  fifo_groups   = module.worker.settings.fifo_groups
  concurrency   = module.worker.settings.concurrency
  alarm_actions = module.worker.settings.alarm_actions
}

moved {
  from = aws_autoscaling_policy.this
  to   = module.policy[0].aws_autoscaling_policy.this[0]
}

# The floor moves only the minimum. Scale-in would undo a desired capacity.
resource "aws_autoscaling_schedule" "floor" {
  for_each = merge([
    for s in module.worker.fleet.schedules : {
      raise = { recurrence = s.raise, time_zone = s.time_zone, min_size = s.workers }
      lower = { recurrence = s.lower, time_zone = s.time_zone, min_size = module.worker.fleet.bounds.min }
    }
  ]...)

  scheduled_action_name  = "holdfast-${each.key}-floor"
  autoscaling_group_name = aws_autoscaling_group.this.name
  recurrence             = each.value.recurrence
  time_zone              = each.value.time_zone
  min_size               = each.value.min_size

  # The provider sends 0 for these unless they are -1.
  max_size         = -1
  desired_capacity = -1

  # AWS deletes a group's policies and schedules with it.
  lifecycle {
    replace_triggered_by = [aws_autoscaling_group.this.arn]
  }
}
