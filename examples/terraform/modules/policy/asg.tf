resource "aws_autoscaling_policy" "this" {
  count = module.fleet.platform == "asg" ? 1 : 0

  name                      = local.policy.name
  policy_type               = "TargetTrackingScaling"
  autoscaling_group_name    = module.fleet.asg
  estimated_instance_warmup = local.policy.scale_out_seconds

  target_tracking_configuration {
    target_value = local.policy.target

    customized_metric_specification {
      # What is measured. A queue and a group each have one dimension.
      dynamic "metrics" {
        for_each = { for query in local.policy.queries : query.id => one(query.metrics) if query.expression == null }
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
        for_each = [for query in local.policy.queries : query if query.expression != null]
        content {
          id          = metrics.value.id
          expression  = metrics.value.expression
          return_data = metrics.value.return_data
        }
      }
    }
  }
}
