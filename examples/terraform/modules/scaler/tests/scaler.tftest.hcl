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
  mock_resource "aws_iam_role" {
    defaults = { arn = "arn:aws:iam::123456789012:role/jobs" }
  }
  mock_resource "aws_lambda_function" {
    defaults = { arn = "arn:aws:lambda:us-east-1:123456789012:function:scaler" }
  }
  mock_resource "aws_cloudwatch_event_rule" {
    defaults = { arn = "arn:aws:events:us-east-1:123456789012:rule/scaler" }
  }
}

variables {
  zip         = "../../testdata/empty.zip"
  queues      = ["jobs"]
  ecs         = { cluster = "prod", service = "video" }
  job_seconds = 4
}

run "gives_the_function_each_queues_settings" {
  command = plan
  variables {
    queues         = ["fast", "arn:aws:sqs:eu-west-1:210987654321:slow.fifo"]
    queue_settings = { "slow.fifo" = { job_seconds = 0.5, fifo_groups = 3 } }
    concurrency    = 8
    max_workers    = 20
  }

  assert {
    condition = aws_lambda_function.this.environment[0].variables == tomap({
      HOLDFAST_QUEUE       = "arn:aws:sqs:us-east-1:123456789012:fast,job=4s,wait=300s arn:aws:sqs:eu-west-1:210987654321:slow.fifo,job=0.5s,wait=300s,groups=3"
      HOLDFAST_ECS         = "prod/video"
      HOLDFAST_CONCURRENCY = "8"
      HOLDFAST_MIN         = "0"
      HOLDFAST_MAX         = "20"
    })
    error_message = "The variables are ${jsonencode(aws_lambda_function.this.environment[0].variables)}."
  }
  assert {
    condition     = jsondecode(aws_iam_role_policy.scale.policy).Statement[2] == { Effect = "Allow", Action = ["ecs:UpdateService"], Resource = "arn:aws:ecs:us-east-1:123456789012:service/prod/video", Condition = { Null = { "ecs:task-definition" = "true" } } }
    error_message = "The function must be able to change this service alone."
  }
}

run "alarms_when_the_function_fails_or_does_not_run" {
  command = plan
  variables {
    ecs           = null
    asg           = "a group with a name that is longer than any function's may be, by some way"
    alarm_actions = ["arn:aws:sns:us-east-1:123456789012:on-call"]
  }

  assert {
    condition = [for a in [aws_cloudwatch_metric_alarm.failing] : [a.metric_name, a.dimensions.FunctionName, a.treat_missing_data, one(a.alarm_actions)]] == [
      ["Errors", aws_lambda_function.this.function_name, "breaching", var.alarm_actions[0]]
    ]
    error_message = "The alarm is wrong."
  }
  assert {
    condition     = can(regex("^[\\w-]{64}$", aws_lambda_function.this.function_name))
    error_message = "Lambda would refuse the name ${aws_lambda_function.this.function_name}."
  }
}

run "refuses_a_file_that_is_not_a_zip" {
  command = plan
  variables {
    zip = "main.tf"
  }
  expect_failures = [var.zip]
}
