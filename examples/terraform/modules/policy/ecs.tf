resource "aws_appautoscaling_target" "this" {
  count = var.scalable_target == null ? 0 : 1

  service_namespace  = "ecs"
  scalable_dimension = "ecs:service:DesiredCount"
  resource_id        = "service/${module.fleet.name}"
  min_capacity       = module.scaling.bounds.min
  max_capacity       = module.scaling.bounds.max
}

resource "aws_appautoscaling_policy" "this" {
  count = module.fleet.platform == "ecs" ? 1 : 0

  name               = local.policy.name
  policy_type        = "TargetTrackingScaling"
  service_namespace  = "ecs"
  scalable_dimension = "ecs:service:DesiredCount"
  resource_id        = "service/${module.fleet.name}"

  target_tracking_scaling_policy_configuration {
    target_value       = local.policy.target
    scale_out_cooldown = local.policy.scale_out_seconds
    scale_in_cooldown  = local.policy.scale_in_seconds

    customized_metric_specification {
      dynamic "metrics" {
        for_each = local.policy.queries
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

  depends_on = [aws_appautoscaling_target.this]
}
