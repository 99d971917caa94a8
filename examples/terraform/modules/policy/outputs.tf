output "policy" {
  description = "The policy's name, target, queries and cooldowns."
  value       = local.policy

  precondition {
    condition     = length(module.queues.elsewhere) == 0
    error_message = "${join(" and ", module.queues.elsewhere)}: a policy sees only the metrics of its own Region and account. Use module scaler."
  }
}

output "check_command" {
  description = "Checks the deployed set-up."
  value = join(" ", concat(
    ["holdfast-scale check"],
    formatlist("-queue %s%s", module.queues.arns, module.scaling.queue_options),
    [module.fleet.flag, "-concurrency ${var.concurrency}", "-startup ${local.startup_seconds}s"],
  ))
}
