output "names" {
  description = "The queues' names, in the order given."
  value       = local.parsed[*].name
}

output "arns" {
  description = "The queues' ARNs, in the order given."
  value       = [for queue in local.queues : "arn:${data.aws_partition.current.partition}:sqs:${queue.region}:${queue.account}:${queue.name}"]
}

output "elsewhere" {
  description = "The names of those in another Region or account than the provider's, whose metrics CloudWatch does not show here."
  value = [
    for queue in local.queues : queue.name
    if queue.region != data.aws_region.current.region || queue.account != data.aws_caller_identity.current.account_id
  ]
}
