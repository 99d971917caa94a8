# Two alarms for one queue: a job has failed for good, or one is overdue.

module "queues" {
  source = "../internal/queues"
  queues = [var.queue, var.dead_letter_queue]
}

locals {
  queue             = module.queues.names[0]
  dead_letter_queue = module.queues.names[1]

  alarms = {
    dead-letters = {
      description = "${local.dead_letter_queue} holds messages whose jobs failed. holdfast dead list -queue ${local.queue} gives each one's cause."
      queue       = local.dead_letter_queue
      metrics     = ["ApproximateNumberOfMessagesVisible", "ApproximateNumberOfMessagesNotVisible"] # whoever looks at a message hides it
      threshold   = 0
    }
    oldest-message = {
      description = "A message in ${local.queue} is over ${var.oldest_message_seconds} s old. holdfast-scale check says why the fleet is not keeping up."
      queue       = local.queue
      metrics     = ["ApproximateAgeOfOldestMessage"]
      threshold   = var.oldest_message_seconds
    }
  }
}

resource "aws_cloudwatch_metric_alarm" "this" {
  for_each = local.alarms

  alarm_name        = "holdfast-${local.queue}-${each.key}"
  alarm_description = each.value.description
  alarm_actions     = var.alarm_actions
  ok_actions        = var.alarm_actions

  evaluation_periods  = 1
  comparison_operator = "GreaterThanThreshold"
  threshold           = each.value.threshold
  treat_missing_data  = "notBreaching" # SQS publishes nothing for a queue that has been empty and idle for 6 hours

  metric_query {
    id          = "total"
    expression  = "SUM(METRICS())"
    return_data = true
  }

  dynamic "metric_query" {
    for_each = each.value.metrics
    content {
      id = "m${metric_query.key}"
      metric {
        namespace   = "AWS/SQS"
        metric_name = metric_query.value
        dimensions  = { QueueName = each.value.queue }
        stat        = "Maximum"
        period      = 60
      }
    }
  }

  lifecycle {
    precondition {
      condition     = length(module.queues.elsewhere) == 0
      error_message = "${join(" and ", module.queues.elsewhere)}: an alarm sees only its own Region and account, so it would never fire. Give the module a provider for the queue's."
    }
  }
}
