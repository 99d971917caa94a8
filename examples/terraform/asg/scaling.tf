resource "aws_autoscaling_policy" "this" {
  name                      = module.scaling.policy.name
  policy_type               = "TargetTrackingScaling"
  autoscaling_group_name    = aws_autoscaling_group.this.name
  estimated_instance_warmup = module.scaling.policy.scale_out_seconds

  target_tracking_configuration {
    target_value = module.scaling.policy.target

    customized_metric_specification {
      dynamic "metrics" {
        for_each = module.scaling.policy.queries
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

# The floor moves only the minimum. Scale-in would undo a desired capacity.
resource "aws_autoscaling_schedule" "floor" {
  for_each = merge([
    for s in module.scaling.schedules : {
      raise = { recurrence = s.raise, time_zone = s.time_zone, min_size = s.workers }
      lower = { recurrence = s.lower, time_zone = s.time_zone, min_size = module.scaling.bounds.min }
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
}
