output "table" {
  description = "The table's name, for dynamostore.New. What refers to this waits until the roles have their policies."
  value       = aws_dynamodb_table.this.name
  depends_on  = [aws_iam_role_policy.this]
}

output "track" {
  description = "The value of HOLDFAST_TRACK, and of the commands' -track."
  value       = "dynamodb:${aws_dynamodb_table.this.name}"
  depends_on  = [aws_iam_role_policy.this]
}
