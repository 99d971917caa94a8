# Sizes a service or a group from its queues, with examples/holdfast-scale-lambda run once a minute.

module "queues" {
  source = "../internal/queues"
  queues = var.queues
}

module "fleet" {
  source = "../internal/fleet"
  ecs    = var.ecs
  asg    = var.asg
}

# So that a bad setting fails the plan, and not the function.
module "scaling" {
  source = "../scaling"

  platform        = module.fleet.platform
  queues          = module.queues.names
  queue_settings  = var.queue_settings
  job_seconds     = var.job_seconds
  wait_seconds    = var.wait_seconds
  fifo_groups     = var.fifo_groups
  concurrency     = var.concurrency
  min_workers     = var.min_workers
  max_workers     = coalesce(var.max_workers, var.min_workers + 1)
  startup_seconds = 1 # only a policy uses it
  scheduled_floor = null
}

locals {
  # A function's name has at most 64 plain characters. The hash keeps apart two fleets that differ only in the rest.
  name = "holdfast-scaler-${substr(replace(module.fleet.name, "/[^\\w-]/", "-"), 0, 39)}-${substr(sha256(module.fleet.name), 0, 8)}"

  queues = formatlist("%s%s", module.queues.arns, module.scaling.queue_options)
  limits = merge({ concurrency = var.concurrency, min = var.min_workers }, var.max_workers == null ? {} : { max = var.max_workers })
}

resource "aws_lambda_function" "this" {
  function_name    = local.name
  description      = "Sets the desired count from the depth of the queues"
  role             = aws_iam_role.this.arn
  runtime          = "provided.al2023"
  handler          = "bootstrap"
  architectures    = [var.architecture == "arm64" ? "arm64" : "x86_64"]
  filename         = var.zip
  source_code_hash = filebase64sha256(var.zip)
  memory_size      = 128
  timeout          = 150 # before it scales in, a step may watch the queues for 90 s

  environment {
    variables = merge(
      { HOLDFAST_QUEUE = join(" ", local.queues), "HOLDFAST_${upper(module.fleet.platform)}" = module.fleet.name },
      { for name, value in local.limits : "HOLDFAST_${upper(name)}" => tostring(value) },
    )
  }

  depends_on = [aws_iam_role_policy.scale, aws_iam_role_policy.log]
}

resource "aws_cloudwatch_log_group" "this" {
  name              = "/aws/lambda/${local.name}"
  retention_in_days = 30
}

# Missing data counts as a failure, so this also fires if the function is throttled or never called.
resource "aws_cloudwatch_metric_alarm" "failing" {
  alarm_name        = "${local.name}-failing"
  alarm_description = "The scaler has failed, or not run, for 5 minutes, and the fleet stays as it is. See the log ${aws_cloudwatch_log_group.this.name}."
  alarm_actions     = var.alarm_actions
  ok_actions        = var.alarm_actions

  namespace           = "AWS/Lambda"
  metric_name         = "Errors"
  dimensions          = { FunctionName = aws_lambda_function.this.function_name }
  statistic           = "Sum"
  period              = 60
  evaluation_periods  = 5
  comparison_operator = "GreaterThanThreshold"
  threshold           = 0
  treat_missing_data  = "breaching"

  depends_on = [aws_cloudwatch_event_target.this]
}
