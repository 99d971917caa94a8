mock_provider "aws" {
  mock_data "aws_partition" {
    defaults = { partition = "aws" }
  }
  mock_data "aws_region" {
    defaults = { region = "us-east-1" }
  }
  mock_data "aws_caller_identity" {
    defaults = { account_id = "123456789012" }
  }
}

variables {
  queue                  = "arn:aws:sqs:us-east-1:123456789012:jobs"
  dead_letter_queue      = "https://sqs.us-east-1.amazonaws.com/123456789012/failed"
  oldest_message_seconds = 7200
  alarm_actions          = ["arn:aws:sns:us-east-1:123456789012:on-call"]
}

run "watches_dead_letters_and_the_oldest_message" {
  command = plan

  assert {
    condition = [for a in aws_cloudwatch_metric_alarm.this : [a.alarm_name, { for m in flatten(a.metric_query[*].metric) : m.metric_name => m.dimensions.QueueName }, a.threshold, one(a.alarm_actions)]] == [
      ["holdfast-jobs-dead-letters", { ApproximateNumberOfMessagesVisible = "failed", ApproximateNumberOfMessagesNotVisible = "failed" }, 0, var.alarm_actions[0]],
      ["holdfast-jobs-oldest-message", { ApproximateAgeOfOldestMessage = "jobs" }, 7200, var.alarm_actions[0]],
    ]
    error_message = "The alarms are wrong."
  }
}

run "refuses_a_queue_whose_metrics_it_cannot_see" {
  command = plan
  variables {
    queue = "arn:aws:sqs:us-east-1:210987654321:jobs"
  }
  expect_failures = [aws_cloudwatch_metric_alarm.this]
}
