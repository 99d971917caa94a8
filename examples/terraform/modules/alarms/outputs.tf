output "arns" {
  description = "The alarms' ARNs, under the keys dead-letters and oldest-message."
  value       = { for name, alarm in aws_cloudwatch_metric_alarm.this : name => alarm.arn }
}
