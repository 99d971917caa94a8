mock_provider "aws" {}

variables {
  name  = " jobs "
  roles = { worker = "arn:aws:iam::123456789012:role/teams/video-task", api = "video-api" }
}

run "makes_the_table_that_the_store_reads" {
  command = plan

  assert {
    condition     = output.track == "dynamodb:jobs" && aws_dynamodb_table.this.hash_key == "id" && aws_dynamodb_table.this.ttl[0].attribute_name == "expires"
    error_message = "The table is not the store's."
  }
  assert {
    condition     = [for p in aws_iam_role_policy.this : [p.role, jsondecode(p.policy).Statement[0].Resource]] == [for role in ["video-api", "video-task"] : [role, aws_dynamodb_table.this.arn]]
    error_message = "Each role must reach this table alone."
  }
}

run "refuses_what_aws_would" {
  command = plan
  variables {
    name  = "dynamodb:jobs"
    roles = { worker = "arn:aws:iam::123456789012:instance-profile/workers" }
  }
  expect_failures = [var.name, var.roles]
}
