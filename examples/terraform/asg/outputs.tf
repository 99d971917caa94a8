output "check_command" {
  description = "Checks the deployed set-up."
  value       = "holdfast-scale check -queue ${module.worker.resources.queue_url} -asg ${aws_autoscaling_group.this.arn} -startup ${module.worker.startup_seconds}s -longest-job ${local.longest_job}s${length(module.scaler) > 0 ? " -direct" : ""}"
}

output "resources" {
  description = "The queues, and the instances' role and security group."
  value       = module.worker.resources
}
