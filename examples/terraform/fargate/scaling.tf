resource "aws_appautoscaling_target" "this" {
  service_namespace  = "ecs"
  scalable_dimension = "ecs:service:DesiredCount"
  resource_id        = "service/${aws_ecs_cluster.this.name}/${aws_ecs_service.this.name}"
  min_capacity       = module.worker.fleet.bounds.min
  max_capacity       = module.worker.fleet.bounds.max
}

resource "aws_appautoscaling_policy" "this" {
  name               = module.worker.fleet.policy.name
  policy_type        = "TargetTrackingScaling"
  service_namespace  = aws_appautoscaling_target.this.service_namespace
  scalable_dimension = aws_appautoscaling_target.this.scalable_dimension
  resource_id        = aws_appautoscaling_target.this.resource_id

  target_tracking_scaling_policy_configuration {
    target_value       = module.worker.fleet.policy.target
    scale_out_cooldown = module.worker.fleet.policy.scale_out_seconds
    scale_in_cooldown  = module.worker.fleet.policy.scale_in_seconds

    customized_metric_specification {
      dynamic "metrics" {
        for_each = module.worker.fleet.policy.queries
        content {
          id          = metrics.value.id
          expression  = metrics.value.expression
          return_data = metrics.value.return_data

          dynamic "metric_stat" {
            for_each = metrics.value.metrics
            content {
              stat = metric_stat.value.stat
              metric {
                namespace   = metric_stat.value.namespace
                metric_name = metric_stat.value.name

                dynamic "dimensions" {
                  for_each = metric_stat.value.dimensions
                  content {
                    name  = dimensions.key
                    value = dimensions.value
                  }
                }
              }
            }
          }
        }
      }
    }
  }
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

  depends_on = [aws_appautoscaling_policy.this] # a target takes one change at a time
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

  depends_on = [aws_appautoscaling_scheduled_action.raise]
}
