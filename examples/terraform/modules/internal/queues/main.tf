# Reads queues as users give them. It makes nothing.

data "aws_partition" "current" {}
data "aws_region" "current" {}
data "aws_caller_identity" "current" {}

locals {
  # What may stand before the name: the start of an ARN, or of a URL.
  pattern = "^(?:(?P<location>(?i:arn:[a-z-]+:sqs:[a-z0-9-]+|https?://[^/\\s]+))[:/](?P<account>[0-9]{12})[:/])?(?P<name>[\\w-]{1,80}(?:\\.fifo)?)/?$"
  parsed  = [for queue in var.queues : regex(local.pattern, trimspace(queue))]

  # What a name or a local endpoint's URL leaves out is the provider's.
  queues = [
    for queue in local.parsed : {
      name    = queue.name
      account = coalesce(queue.account, data.aws_caller_identity.current.account_id)
      region  = try(regex("[:/.]([a-z]{2,4}(?:-[a-z]+)+-[0-9]+)(?:\\.|$)", lower(queue.location))[0], data.aws_region.current.region)
    }
  ]
}
