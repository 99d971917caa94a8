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
  platform   = "asg"
  settings   = { name = "jobs.fifo", subnet_ids = ["subnet-0a"], job_seconds = 60, policy_arns = ["arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore"] }
  as_written = {}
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
    condition     = jsondecode(module.permissions.policies.holdfast-worker).Statement[0].Resource == ["arn:aws:sqs:us-east-1:123456789012:jobs.fifo"]
    error_message = "The role must reach this queue alone."
  }
  assert {
    condition     = endswith(jsondecode(module.permissions.policies.holdfast-lifecycle).Statement[0].Resource, ":autoScalingGroupName/jobs-fifo")
    error_message = "The role must answer this group's hooks alone."
  }
}

run "a_users_own_holdfast_variables_win" {
  command = plan
  variables {
    settings = { name = "jobs", subnet_ids = ["subnet-0a"], job_seconds = 60, concurrency = 4, holdfast_run = true, payload_buckets = ["big", "bigger"], environment = { HOLDFAST_QUEUE = "jobs,cap=2" } }
  }

  assert {
    condition     = { for name, value in output.environment : name => value if startswith(name, "HOLDFAST_") } == { HOLDFAST_QUEUE = "jobs,cap=2", HOLDFAST_CONCURRENCY = "4", HOLDFAST_PAYLOAD_BUCKET = "big,bigger" }
    error_message = "The variables are ${jsonencode(output.environment)}."
  }
  assert {
    condition     = jsondecode(module.permissions.policies.holdfast-copies).Statement[0].Resource == [for name in ["jobs", "jobs-dead"] : "arn:aws:sqs:us-east-1:123456789012:${name}"]
    error_message = "Copies go to both queues."
  }
}

run "the_variable_is_set_only_to_turn_copies_off" {
  command = plan
  variables {
    settings = { name = "jobs", subnet_ids = ["subnet-0a"], job_seconds = 60, holdfast_run = true, copies = false }
  }

  assert {
    condition     = output.environment.HOLDFAST_COPIES == "false" && !contains(keys(module.permissions.policies), "holdfast-copies")
    error_message = "Copies must be off in the program and in the role alike."
  }
}

run "ecs_may_assume_the_role_only_for_this_account" {
  command = plan
  variables {
    platform = "ecs"
  }

  assert {
    condition     = jsondecode(output.role.trust).Statement[0].Condition == { StringEquals = { "aws:SourceAccount" = "123456789012" } }
    error_message = "The trust policy is ${output.role.trust}."
  }
}

run "refuses_a_misspelled_setting" {
  command = plan
  variables {
    as_written = { max_worker = 50 }
  }
  expect_failures = [output.settings]
}

run "refuses_a_misspelled_part_of_a_floor" {
  command = plan
  variables {
    settings   = { name = "jobs", subnet_ids = ["subnet-0a"], job_seconds = 60, scheduled_floor = { workers = 2, from_hour = 8, until_hour = 18 } }
    as_written = { scheduled_floor = { timezone = "Asia/Tokyo" } }
  }
  expect_failures = [output.settings]
}

run "refuses_too_few_receives" {
  command = plan
  variables {
    settings = { name = "jobs", subnet_ids = ["subnet-0a"], job_seconds = 60, max_receive_count = 2 }
  }
  expect_failures = [var.settings]
}

run "refuses_no_subnets" {
  command = plan
  variables {
    settings = { name = "jobs", subnet_ids = [], job_seconds = 60 }
  }
  expect_failures = [var.settings]
}

run "refuses_two_subnets_in_one_string" {
  command = plan
  variables {
    settings = { name = "jobs", subnet_ids = ["subnet-0a, subnet-0b"], job_seconds = 60 }
  }
  expect_failures = [var.settings]
}

run "refuses_a_role_for_a_policy" {
  command = plan
  variables {
    settings = { name = "jobs", subnet_ids = ["subnet-0a"], job_seconds = 60, policy_arns = ["arn:aws:iam::123456789012:role/jobs"] }
  }
  expect_failures = [var.settings]
}

run "refuses_a_variable_name_that_is_not_one" {
  command = plan
  variables {
    settings = { name = "jobs", subnet_ids = ["subnet-0a"], job_seconds = 60, environment = { "A=B" = "c" } }
  }
  expect_failures = [var.settings]
}

run "refuses_another_queue" {
  command = plan
  variables {
    settings = { name = "jobs", subnet_ids = ["subnet-0a"], job_seconds = 60, environment = { QUEUE = "other" } }
  }
  expect_failures = [var.settings]
}

run "refuses_a_control_character" {
  command = plan
  variables {
    settings = { name = "jobs", subnet_ids = ["subnet-0a"], job_seconds = 60, environment = { A = "b\u0000" } }
  }
  expect_failures = [var.settings]
}

run "refuses_an_architecture_that_go_lacks" {
  command = plan
  variables {
    settings = { name = "jobs", subnet_ids = ["subnet-0a"], job_seconds = 60, architecture = "x86_64" }
  }
  expect_failures = [var.settings]
}
