output "queue_url" {
  description = "The queue's URL."
  value       = aws_sqs_queue.jobs.url
}

output "queue_arn" {
  description = "The queue's ARN."
  value       = aws_sqs_queue.jobs.arn
}

output "dead_letter_queue_url" {
  description = "The dead-letter queue's URL."
  value       = aws_sqs_queue.dead.url
}

output "role" {
  description = "The workers' role. What refers to it waits for its policies."
  value       = { name = aws_iam_role.worker.name, arn = aws_iam_role.worker.arn, trust = aws_iam_role.worker.assume_role_policy, policies = keys(aws_iam_role_policy.library) }
  depends_on  = [aws_iam_role_policy.library, aws_iam_role_policy_attachment.handler]
}

output "security_group_id" {
  description = "The workers' security group."
  value       = aws_security_group.worker.id
}

output "scope" {
  description = "The partition, Region and account."
  value       = local.scope
}

output "environment" {
  description = "All of a worker's variables."
  value = merge(var.environment, {
    QUEUE       = aws_sqs_queue.jobs.url
    CONCURRENCY = tostring(var.concurrency)
    AWS_REGION  = local.scope.region
  })
}
