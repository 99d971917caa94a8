# What a worker needs on either platform: queues, a role, a security group and the figures that size its fleet.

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
    ecs = { startup_seconds = 60, principal = "ecs-tasks.amazonaws.com", policies = ["worker", "protect-ecs"] }
    asg = { startup_seconds = 120, principal = "ec2.amazonaws.com", policies = ["worker", "protect-asg", "lifecycle"] }
  }[var.platform]

  startup_seconds = coalesce(var.settings.startup_seconds, local.platform.startup_seconds)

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
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = local.platform.principal } }]
  })
}

# The fleet's ARN is spelled out and not referred to, so that the permissions
# can exist before its first worker starts.
resource "aws_iam_role_policy" "library" {
  for_each = toset(local.platform.policies)

  name = "holdfast-${each.key}"
  role = aws_iam_role.worker.name
  policy = templatefile("${path.module}/policies/${each.key}.json", merge(local.scope, {
    queue   = var.settings.name
    cluster = module.scaling.name
    service = module.scaling.name
    group   = module.scaling.name
  }))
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
