output "names" {
  description = "The hooks' names."
  value       = concat([aws_autoscaling_lifecycle_hook.termination.name], aws_autoscaling_lifecycle_hook.launch[*].name)
}
