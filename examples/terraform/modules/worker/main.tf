# What a worker needs on either platform: queues and their alarms, a role, a security group and the figures that size its fleet.

module "scaling" {
  source = "../scaling"

  platform        = var.platform
  startup_seconds = local.startup_seconds
  name            = var.settings.name
  job_seconds     = var.settings.job_seconds
  wait_seconds    = var.settings.wait_seconds
  concurrency     = var.settings.concurrency
  fifo_groups     = var.settings.fifo_groups
  min_workers     = var.settings.min_workers
  max_workers     = var.settings.max_workers
  scheduled_floor = var.settings.scheduled_floor
}

data "aws_partition" "current" {}
data "aws_region" "current" {}
data "aws_caller_identity" "current" {}

data "aws_subnet" "first" {
  id = var.settings.subnet_ids[0]
}

locals {
  unknown_settings = concat(
    [for name in keys(var.as_written) : name if !contains(keys(var.settings), name)],
    [for name in try(keys(var.as_written.scheduled_floor), []) : "scheduled_floor.${name}" if !can(var.settings.scheduled_floor[name])],
  )

  platform = {
    ecs = { startup_seconds = 60, principal = "ecs-tasks.amazonaws.com" }
    asg = { startup_seconds = 120, principal = "ec2.amazonaws.com" }
  }[var.platform]

  startup_seconds = coalesce(var.settings.startup_seconds, local.platform.startup_seconds)

  # Only on request, since a new variable would replace a deployed stack's task definition or instances.
  holdfast_run = coalesce(var.settings.holdfast_run, length(var.settings.arguments) > 0)
  holdfast_run_environment = merge(
    { HOLDFAST_QUEUE = aws_sqs_queue.jobs.url, HOLDFAST_CONCURRENCY = tostring(var.settings.concurrency) },
    var.settings.copies ? {} : { HOLDFAST_COPIES = "false" },
    length(var.settings.payload_buckets) > 0 ? { HOLDFAST_PAYLOAD_BUCKET = join(",", var.settings.payload_buckets) } : {},
    var.settings.delete_payloads ? { HOLDFAST_PAYLOAD_DELETE = "true" } : {},
  )

  # ECS may assume the role only for this account's tasks. AWS documents no such condition for EC2:
  # https://docs.aws.amazon.com/AmazonECS/latest/developerguide/task-iam-roles.html
  trust_condition = var.platform == "ecs" ? { Condition = { StringEquals = { "aws:SourceAccount" = local.scope.account } } } : {}

  fifo = endswith(var.settings.name, ".fifo")
  day  = 24 * 60 * 60

  scope = {
    partition = data.aws_partition.current.partition
    region    = data.aws_region.current.region
    account   = data.aws_caller_identity.current.account_id
  }
}

resource "aws_sqs_queue" "jobs" {
  name                    = var.settings.name
  fifo_queue              = local.fifo
  sqs_managed_sse_enabled = true # unlike a KMS key, this needs no permission

  # A dead letter keeps its age, so this leaves a week to look at it. The
  # visibility timeout is not set, since a worker names its own in each receive.
  message_retention_seconds = 7 * local.day

  redrive_policy = jsonencode({
    deadLetterTargetArn = aws_sqs_queue.dead.arn
    maxReceiveCount     = var.settings.max_receive_count
  })
}

resource "aws_sqs_queue" "dead" {
  name                      = local.fifo ? "${trimsuffix(var.settings.name, ".fifo")}-dead.fifo" : "${var.settings.name}-dead"
  fifo_queue                = local.fifo
  sqs_managed_sse_enabled   = true
  message_retention_seconds = 14 * local.day
}

resource "aws_iam_role" "worker" {
  name_prefix = "${module.scaling.name}-"

  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [merge({ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = local.platform.principal } }, local.trust_condition)]
  })
}

module "permissions" {
  source = "../permissions"

  role   = aws_iam_role.worker.name
  queues = [aws_sqs_queue.jobs.name]
  ecs    = var.platform == "ecs" ? { cluster = module.scaling.name, service = module.scaling.name } : null
  asg    = var.platform == "asg" ? module.scaling.name : null

  copies             = var.settings.copies
  dead_letter_queues = [aws_sqs_queue.dead.name]
  payload_buckets    = var.settings.payload_buckets
  delete_payloads    = var.settings.delete_payloads
}

moved {
  from = aws_iam_role_policy.library
  to   = module.permissions.aws_iam_role_policy.this
}

module "alarms" {
  source = "../alarms"

  queue             = aws_sqs_queue.jobs.name
  dead_letter_queue = aws_sqs_queue.dead.name
  alarm_actions     = var.settings.alarm_actions

  # The hour covers a fleet that wakes from zero, and the retries of a message that cannot be copied.
  oldest_message_seconds = coalesce(var.settings.oldest_message_seconds, var.settings.wait_seconds + 2 * var.settings.job_seconds + 3600)
}

resource "aws_iam_role_policy_attachment" "handler" {
  count = length(var.settings.policy_arns)

  role       = aws_iam_role.worker.name
  policy_arn = var.settings.policy_arns[count.index]
}

resource "aws_security_group" "worker" {
  name_prefix = "holdfast-${module.scaling.name}-"
  description = "Workers connect out, and accept nothing"
  vpc_id      = data.aws_subnet.first.vpc_id

  egress {
    protocol         = "-1"
    from_port        = 0
    to_port          = 0
    cidr_blocks      = ["0.0.0.0/0"]
    ipv6_cidr_blocks = ["::/0"]
  }
}
