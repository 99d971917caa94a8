mock_provider "aws" {
  mock_data "aws_partition" {
    defaults = { partition = "aws" }
  }
  mock_data "aws_region" {
    defaults = { region = "us-east-1" }
  }
  mock_data "aws_caller_identity" {
    defaults = { account_id = "123456789012" }
  }
}

variables {
  role   = "arn:aws:iam::123456789012:role/teams/video/workers"
  queues = ["jobs"]
  asg    = "workers"
}

run "grants_copies_and_nothing_optional_by_default" {
  command = plan

  assert {
    condition     = keys(output.policies) == ["holdfast-copies", "holdfast-lifecycle", "holdfast-protect-asg", "holdfast-worker"]
    error_message = "The policies are ${join(", ", keys(output.policies))}."
  }
  assert {
    condition     = aws_iam_role_policy.this["worker"].role == "workers"
    error_message = "The role's name was not taken from its ARN."
  }
}

run "reads_names_urls_and_arns" {
  command = plan
  variables {
    queues = [
      " a ",
      "arn:aws:sqs:eu-west-1:210987654321:b.fifo",
      "https://sqs.us-gov-west-1.amazonaws.com/210987654321/c/",
      "HTTPS://EU-WEST-2.QUEUE.AMAZONAWS.COM/210987654321/D",
      "https://vpce-0a1b-2c3d.sqs.eusc-de-east-1.vpce.amazonaws.eu/210987654321/e",
      "http://localhost:9324/000000000000/f",
    ]
    asg = null
    ecs = { cluster = "arn:aws:ecs:us-east-1:123456789012:cluster/prod", service = "arn:aws:ecs:us-east-1:123456789012:service/prod/video" }
  }

  assert {
    condition = jsondecode(output.policies.holdfast-worker).Statement[0].Resource == [
      "arn:aws:sqs:us-east-1:123456789012:a",
      "arn:aws:sqs:eu-west-1:210987654321:b.fifo",
      "arn:aws:sqs:us-gov-west-1:210987654321:c",
      "arn:aws:sqs:eu-west-2:210987654321:D",
      "arn:aws:sqs:eusc-de-east-1:210987654321:e",
      "arn:aws:sqs:us-east-1:000000000000:f",
    ]
    error_message = "The policy is ${output.policies.holdfast-worker}."
  }
  assert {
    condition     = jsondecode(output.policies.holdfast-protect-ecs).Statement[*].Resource == ["arn:aws:ecs:us-east-1:123456789012:task/prod/*", "arn:aws:ecs:us-east-1:123456789012:service/prod/video", "*"]
    error_message = "The policy is ${output.policies.holdfast-protect-ecs}."
  }
}

run "a_short_arn_is_granted_as_iam_knows_it" {
  command = plan
  variables {
    asg = null
    ecs = { cluster = "prod", service = "arn:aws:ecs:us-east-1:123456789012:service/video" }
  }

  assert {
    condition     = jsondecode(output.policies.holdfast-protect-ecs).Statement[*].Resource == ["arn:aws:ecs:us-east-1:123456789012:task/*", "arn:aws:ecs:us-east-1:123456789012:service/video", "*"]
    error_message = "The policy is ${output.policies.holdfast-protect-ecs}."
  }
}

run "a_groups_name_stays_text" {
  command = plan
  variables {
    asg = "arn:aws:autoscaling:us-east-1:123456789012:autoScalingGroup:0a1b:autoScalingGroupName/a/b \"*\" $?"
  }

  assert {
    condition     = endswith(jsondecode(output.policies.holdfast-protect-asg).Statement[0].Resource, ":*:autoScalingGroupName/a/b \"$${*}\" $${$}$${?}")
    error_message = "The policy is ${output.policies.holdfast-protect-asg}."
  }
}

run "grants_keys_and_payloads_on_request" {
  command = plan
  variables {
    dead_letter_queues = ["dead"]
    kms_key_arns       = ["arn:aws:kms:us-east-1:123456789012:key/0a1b"]
    payload_buckets    = ["big", "arn:aws:s3:::bigger"]
    delete_payloads    = true
  }

  assert {
    condition = {
      for s in flatten([for policy in output.policies : jsondecode(policy).Statement]) : s.Action[0] => s.Resource if length(regexall("^(sqs:Send|kms|s3)", s.Action[0])) > 0
      } == {
      "sqs:SendMessage"     = ["arn:aws:sqs:us-east-1:123456789012:jobs", "arn:aws:sqs:us-east-1:123456789012:dead"]
      "kms:Decrypt"         = ["arn:aws:kms:us-east-1:123456789012:key/0a1b"]
      "kms:GenerateDataKey" = ["arn:aws:kms:us-east-1:123456789012:key/0a1b"]
      "s3:GetObject"        = ["arn:aws:s3:::big/*", "arn:aws:s3:::bigger/*"]
      "s3:ListBucket"       = ["arn:aws:s3:::big", "arn:aws:s3:::bigger"]
      "s3:DeleteObject"     = ["arn:aws:s3:::big/*", "arn:aws:s3:::bigger/*"]
    }
    error_message = "The policies are ${jsonencode(output.policies)}."
  }
}

run "without_copies_a_key_or_a_bucket_is_read_only" {
  command = plan
  variables {
    copies          = false
    kms_key_arns    = ["arn:aws:kms:us-east-1:123456789012:key/0a1b"]
    payload_buckets = ["big"]
  }

  assert {
    condition     = length(regexall("SendMessage|GenerateDataKey|DeleteObject", jsonencode(output.policies))) == 0 && length(output.policies) == 5
    error_message = "The policies are ${join(", ", keys(output.policies))}."
  }
}

run "refuses_what_iam_would_never_match" {
  command = plan
  variables {
    role            = "arn:aws:iam::123456789012:instance-profile/workers"
    kms_key_arns    = ["arn:aws:kms:us-east-1:123456789012:alias/jobs"]
    payload_buckets = ["big/prefix"]
  }
  expect_failures = [var.role, var.kms_key_arns, var.payload_buckets]
}
