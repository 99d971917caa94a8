output "resources" {
  description = "The function, its role, its log and its alarm."
  value = {
    function_name = aws_lambda_function.this.function_name
    role_name     = aws_iam_role.this.name
    log_group     = aws_cloudwatch_log_group.this.name
    alarm_arn     = aws_cloudwatch_metric_alarm.failing.arn
  }
}

output "check_command" {
  description = "Checks the deployed set-up."
  value = join(" ", concat(
    ["holdfast-scale check -direct"],
    formatlist("-queue %s", local.queues),
    [module.fleet.flag],
    [for name, value in local.limits : "-${name} ${value}"],
  ))
}
