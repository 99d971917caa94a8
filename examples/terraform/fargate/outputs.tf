output "queue_url" {
  description = "Where to send jobs."
  value       = module.worker.queue_url
}

output "queue_arn" {
  description = "The queue, for the policies of those who send to it."
  value       = module.worker.queue_arn
}

output "dead_letter_queue_url" {
  description = "Where jobs go that keep failing."
  value       = module.worker.dead_letter_queue_url
}

output "role_name" {
  description = "The role that the program runs under."
  value       = module.worker.role.name
}

output "security_group_id" {
  description = "The workers' security group, for the rules of what they connect to."
  value       = module.worker.security_group_id
}

output "check_command" {
  description = "Checks the deployed set-up."
  value       = "holdfast-scale check -queue ${module.worker.queue_url} -ecs ${aws_ecs_cluster.this.name}/${aws_ecs_service.this.name}"
}
