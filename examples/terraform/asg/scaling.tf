resource "aws_autoscaling_policy" "this" {
  name                      = module.worker.fleet.policy.name
  policy_type               = "TargetTrackingScaling"
  autoscaling_group_name    = aws_autoscaling_group.this.name
  estimated_instance_warmup = module.worker.fleet.policy.scale_out_seconds

  target_tracking_configuration {
    target_value = module.worker.fleet.policy.target

    customized_metric_specification {
      # What is measured. A queue and a group each have one dimension.
      dynamic "metrics" {
        for_each = { for query in module.worker.fleet.policy.queries : query.id => one(query.metrics) if query.expression == null }
        content {
          id          = metrics.key
          return_data = false

          metric_stat {
            stat = metrics.value.stat
            metric {
              namespace   = metrics.value.namespace
              metric_name = metrics.value.name
              dimensions {
                name  = one(keys(metrics.value.dimensions))
                value = one(values(metrics.value.dimensions))
              }
            }
          }
        }
      }

      # What is computed from that.
      dynamic "metrics" {
        for_each = [for query in module.worker.fleet.policy.queries : query if query.expression != null]
        content {
          id          = metrics.value.id
          expression  = metrics.value.expression
          return_data = metrics.value.return_data
        }
      }
    }
  }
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
}
