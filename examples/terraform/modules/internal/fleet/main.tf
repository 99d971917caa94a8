# Reads a service or a group as users give it. It makes nothing.

data "aws_partition" "current" {}
data "aws_region" "current" {}
data "aws_caller_identity" "current" {}

locals {
  # This asks only about the object. Whether a string is null may be unknown until the apply.
  platform = var.ecs != null ? "ecs" : "asg"

  group_pattern = "^(?:arn:[a-z-]+:autoscaling:\\S+?:autoScalingGroupName/)?([^:\\p{Cc}]{1,255})$"

  ecs = local.platform == "ecs" ? { for kind, name in var.ecs : kind => regex("[^/]+$", trimspace(name)) } : null
  asg = local.platform == "asg" ? regex(local.group_pattern, trimspace(var.asg))[0] : null

  name = local.platform == "ecs" ? "${local.ecs.cluster}/${local.ecs.service}" : local.asg

  partition = data.aws_partition.current.partition
  location  = "${data.aws_region.current.region}:${data.aws_caller_identity.current.account_id}"
  given     = local.platform == "ecs" ? values(var.ecs) : [var.asg]

  # An older service can have a short ARN, without its cluster. IAM knows it by that, and its tasks may have short ones too.
  short_arn  = local.platform == "ecs" ? can(regex(":service/[^/]+$", var.ecs.service)) : false
  in_cluster = local.platform == "ecs" ? (local.short_arn ? "" : "${local.ecs.cluster}/") : null

  # IAM reads *, ? and $ in a group's name as text only when each is written as a variable, such as ${*}.
  group_in_iam = local.platform == "asg" ? replace(local.asg, "/[*?$]/", format("%s{$0}", "$$")) : null
}
