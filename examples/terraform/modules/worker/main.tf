# What a worker needs on either platform: queues, a role and a security group.

data "aws_partition" "current" {}
data "aws_region" "current" {}
data "aws_caller_identity" "current" {}

data "aws_subnet" "first" {
  id = var.subnet_ids[0]
}

locals {
  fifo = endswith(var.queue, ".fifo")
  day  = 24 * 60 * 60

  scope = {
    partition = data.aws_partition.current.partition
    region    = data.aws_region.current.region
    account   = data.aws_caller_identity.current.account_id
  }
}

resource "aws_sqs_queue" "jobs" {
  name                    = var.queue
  fifo_queue              = local.fifo
  sqs_managed_sse_enabled = true # unlike a KMS key, this needs no permission

  # A dead letter keeps its age, so this leaves a week to look at it. The
  # visibility timeout is not set, since a worker names its own in each receive.
  message_retention_seconds = 7 * local.day

  redrive_policy = jsonencode({
    deadLetterTargetArn = aws_sqs_queue.dead.arn
    maxReceiveCount     = var.max_receive_count
  })
}

resource "aws_sqs_queue" "dead" {
  name                      = local.fifo ? "${trimsuffix(var.queue, ".fifo")}-dead.fifo" : "${var.queue}-dead"
  fifo_queue                = local.fifo
  sqs_managed_sse_enabled   = true
  message_retention_seconds = 14 * local.day
}

resource "aws_iam_role" "worker" {
  name_prefix = "${var.fleet}-"

  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = var.principal } }]
  })
}

# The fleet's ARN is spelled out and not referred to, so that the permissions
# can exist before its first worker starts.
resource "aws_iam_role_policy" "library" {
  for_each = var.policies

  name = "holdfast-${each.key}"
  role = aws_iam_role.worker.name
  policy = templatefile("${path.module}/policies/${each.key}.json", merge(local.scope, {
    queue   = var.queue
    cluster = var.fleet
    service = var.fleet
    group   = var.fleet
  }))
}

resource "aws_iam_role_policy_attachment" "handler" {
  count = length(var.policy_arns)

  role       = aws_iam_role.worker.name
  policy_arn = var.policy_arns[count.index]
}

resource "aws_security_group" "worker" {
  name_prefix = "holdfast-${var.fleet}-"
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
