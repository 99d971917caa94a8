output "policies" {
  description = "Each policy's JSON, by its name. What refers to this waits until the role has them."
  value       = { for policy in aws_iam_role_policy.this : policy.name => policy.policy }
}
