resource "aws_appautoscaling_target" "this" {
  service_namespace  = "ecs"
  scalable_dimension = "ecs:service:DesiredCount"
  resource_id        = "service/${aws_ecs_cluster.this.name}/${aws_ecs_service.this.name}"
  min_capacity       = module.worker.fleet.bounds.min
  max_capacity       = module.worker.fleet.bounds.max

  # AWS deletes the target with the service, and the policy and schedules with the target.
  lifecycle {
    replace_triggered_by = [aws_ecs_service.this.arn]
  }
}

locals {
  # Named through the target, so that the policy and the scaler wait for it.
  cluster = split("/", aws_appautoscaling_target.this.resource_id)[1]
}

module "policy" {
  source = "../modules/policy"
  count  = module.worker.settings.scaler_zip == null ? 1 : 0

  queues          = [module.worker.settings.name]
  ecs             = { cluster = local.cluster, service = aws_ecs_service.this.arn } # unlike its name, this is unknown when the service is replaced, which replaces the policy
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
  ecs           = { cluster = local.cluster, service = aws_ecs_service.this.name }
  job_seconds   = module.worker.settings.job_seconds
  wait_seconds  = module.worker.settings.wait_seconds
  fifo_groups   = module.worker.settings.fifo_groups
  concurrency   = module.worker.settings.concurrency
  alarm_actions = module.worker.settings.alarm_actions
}

moved {
  from = aws_appautoscaling_policy.this
  to   = module.policy[0].aws_appautoscaling_policy.this[0]
}

# The floor moves only the minimum. Scale-in would undo a desired count.
resource "aws_appautoscaling_scheduled_action" "raise" {
  count = length(module.worker.fleet.schedules)

  name               = "holdfast-raise-floor"
  service_namespace  = aws_appautoscaling_target.this.service_namespace
  scalable_dimension = aws_appautoscaling_target.this.scalable_dimension
  resource_id        = aws_appautoscaling_target.this.resource_id
  schedule           = module.worker.fleet.schedules[0].raise
  timezone           = module.worker.fleet.schedules[0].time_zone

  scalable_target_action {
    min_capacity = module.worker.fleet.schedules[0].workers
  }

  lifecycle {
    replace_triggered_by = [aws_appautoscaling_target.this.id]
  }

  depends_on = [module.policy] # a target takes one change at a time
}

resource "aws_appautoscaling_scheduled_action" "lower" {
  count = length(module.worker.fleet.schedules)

  name               = "holdfast-lower-floor"
  service_namespace  = aws_appautoscaling_target.this.service_namespace
  scalable_dimension = aws_appautoscaling_target.this.scalable_dimension
  resource_id        = aws_appautoscaling_target.this.resource_id
  schedule           = module.worker.fleet.schedules[0].lower
  timezone           = module.worker.fleet.schedules[0].time_zone

  scalable_target_action {
    min_capacity = module.worker.fleet.bounds.min
  }

  lifecycle {
    replace_triggered_by = [aws_appautoscaling_target.this.id]
  }

  depends_on = [aws_appautoscaling_scheduled_action.raise]
}
