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
  queue             = "jobs.fifo"
  fleet             = "jobs-fifo"
  principal         = "ec2.amazonaws.com"
  policies          = ["worker", "lifecycle"]
  policy_arns       = ["arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore"]
  subnet_ids        = ["subnet-0a1b2c3d"]
  concurrency       = 1
  max_receive_count = 5
  environment       = {}
}

run "a_fifo_queue_has_a_fifo_dead_letter_queue" {
  command = plan

  assert {
    condition     = aws_sqs_queue.jobs.fifo_queue && aws_sqs_queue.dead.fifo_queue && aws_sqs_queue.dead.name == "jobs-dead.fifo"
    error_message = "SQS wants both queues of one kind, with .fifo last."
  }
  assert {
    condition     = jsondecode(aws_sqs_queue.jobs.redrive_policy) == { deadLetterTargetArn = aws_sqs_queue.dead.arn, maxReceiveCount = 5 }
    error_message = "The redrive policy is wrong."
  }
  assert {
    condition     = jsondecode(aws_iam_role_policy.library["worker"].policy).Statement[0].Resource == "arn:aws:sqs:us-east-1:123456789012:jobs.fifo"
    error_message = "The role must reach this queue alone."
  }
  assert {
    condition     = endswith(jsondecode(aws_iam_role_policy.library["lifecycle"].policy).Statement[0].Resource, ":autoScalingGroupName/jobs-fifo")
    error_message = "The role must answer this group's hooks alone."
  }
}

run "refuses_too_few_receives" {
  command = plan
  variables {
    max_receive_count = 2
  }
  expect_failures = [var.max_receive_count]
}

run "refuses_no_subnets" {
  command = plan
  variables {
    subnet_ids = []
  }
  expect_failures = [var.subnet_ids]
}

run "refuses_two_subnets_in_one_string" {
  command = plan
  variables {
    subnet_ids = ["subnet-0a, subnet-0b"]
  }
  expect_failures = [var.subnet_ids]
}

run "refuses_a_role_for_a_policy" {
  command = plan
  variables {
    policy_arns = ["arn:aws:iam::123456789012:role/jobs"]
  }
  expect_failures = [var.policy_arns]
}

run "refuses_a_variable_name_that_is_not_one" {
  command = plan
  variables {
    environment = { "A=B" = "c" }
  }
  expect_failures = [var.environment]
}

run "refuses_another_queue" {
  command = plan
  variables {
    environment = { QUEUE = "other" }
  }
  expect_failures = [var.environment]
}

run "refuses_a_control_character" {
  command = plan
  variables {
    environment = { A = "b\u0000" }
  }
  expect_failures = [var.environment]
}
