output "platform" {
  description = "\"ecs\" or \"asg\"."
  value       = local.platform
}

output "ecs" {
  description = "The names of the cluster and the service, or null."
  value       = local.ecs
}

output "asg" {
  description = "The group's name, or null."
  value       = local.asg
}

output "name" {
  description = "The fleet as holdfast-scale takes it: CLUSTER/SERVICE, or the group's name."
  value       = local.name
}

output "flag" {
  description = "That name with its flag, quoted for a shell."
  value       = "-${local.platform} '${replace(local.name, "'", "'\\''")}'"
}

# They are spelled out and not looked up, so that permissions can exist before the fleet does.
output "resources" {
  description = "What IAM policies call the fleet: its cluster, service and tasks, or its group."
  value = local.platform == "ecs" ? tomap({
    cluster = "arn:${local.partition}:ecs:${local.location}:cluster/${local.ecs.cluster}"
    service = "arn:${local.partition}:ecs:${local.location}:service/${local.in_cluster}${local.ecs.service}"
    tasks   = "arn:${local.partition}:ecs:${local.location}:task/${local.in_cluster}*"
    }) : tomap({
    group = "arn:${local.partition}:autoscaling:${local.location}:autoScalingGroup:*:autoScalingGroupName/${local.group_in_iam}"
  })

  precondition {
    condition     = alltrue([for name in local.given : !strcontains(name, ":") || strcontains(name, ":${local.location}:")])
    error_message = "The fleet's ARN is not in the provider's Region and account, ${local.location}. Give the module a provider for the fleet's."
  }
}
