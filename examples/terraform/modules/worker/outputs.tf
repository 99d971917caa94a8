output "settings" {
  description = "The settings, with their defaults."
  value       = var.settings

  precondition {
    condition     = length(local.unknown_settings) == 0
    error_message = "worker has no setting ${join(" or ", local.unknown_settings)}. See docs/deploy.md for those that it has."
  }
}

output "startup_seconds" {
  description = "That setting, or the platform's default."
  value       = local.startup_seconds
}

output "fleet" {
  description = "The fleet's name, and how it is sized."
  value       = module.scaling
}

output "role" {
  description = "The workers' role. What refers to it waits for its policies."
  value       = { name = aws_iam_role.worker.name, arn = aws_iam_role.worker.arn, trust = aws_iam_role.worker.assume_role_policy }
  depends_on  = [module.permissions, aws_iam_role_policy_attachment.handler]
}

output "scope" {
  description = "The partition, Region and account."
  value       = local.scope
}

output "environment" {
  description = "All of a worker's variables. A HOLDFAST_ variable in the settings wins over the module's."
  value = merge({ for name, value in local.holdfast_run_environment : name => value if local.holdfast_run }, var.settings.environment, {
    QUEUE       = aws_sqs_queue.jobs.url
    CONCURRENCY = tostring(var.settings.concurrency)
    AWS_REGION  = local.scope.region
  })
}

output "resources" {
  description = "What senders, and the policies and rules of other stacks, refer to."
  value = {
    queue_url             = aws_sqs_queue.jobs.url
    queue_arn             = aws_sqs_queue.jobs.arn
    dead_letter_queue_url = aws_sqs_queue.dead.url
    role_name             = aws_iam_role.worker.name
    security_group_id     = aws_security_group.worker.id
  }
}
