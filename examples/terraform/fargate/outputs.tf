output "check_command" {
  description = "Checks the deployed set-up."
  value       = "holdfast-scale check -queue ${module.worker.resources.queue_url} -ecs ${aws_ecs_service.this.arn}${length(module.scaler) > 0 ? " -direct" : ""}"
}

output "resources" {
  description = "The queues, the tasks' role and security group, and their log."
  value       = merge(module.worker.resources, { log_group = aws_cloudwatch_log_group.this.name })
}
