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
  mock_resource "aws_ecs_service" {
    defaults = { arn = "arn:aws:ecs:us-east-1:123456789012:service/jobs/jobs" }
  }
  mock_resource "aws_iam_role" {
    defaults = { arn = "arn:aws:iam::123456789012:role/jobs" }
  }
  mock_resource "aws_lambda_function" {
    defaults = { arn = "arn:aws:lambda:us-east-1:123456789012:function:scaler" }
  }
  mock_resource "aws_cloudwatch_event_rule" {
    defaults = { arn = "arn:aws:events:us-east-1:123456789012:rule/scaler" }
  }
}

variables {
  worker = { name = "jobs", subnet_ids = ["subnet-0a1b2c3d"], job_seconds = 4, wait_seconds = 120 }
  image  = "example/consumer:1"
}

run "scales_from_zero_with_the_librarys_policy" {
  command = plan

  assert {
    condition     = jsonencode(module.policy[0].policy) == jsonencode(jsondecode(file("../modules/scaling/tests/policies.json")).fargate.policy)
    error_message = "The policy is not that of package scaling."
  }
  assert {
    condition     = aws_appautoscaling_target.this.resource_id == "service/jobs/jobs" && aws_appautoscaling_target.this.min_capacity == 0 && aws_ecs_service.this.desired_count == 0
    error_message = "The service that the policy reads must start at zero."
  }
  assert {
    condition     = length(aws_appautoscaling_scheduled_action.raise) + length(aws_appautoscaling_scheduled_action.lower) == 0
    error_message = "There is a floor that nobody asked for."
  }
  assert {
    condition     = [for s in jsondecode(aws_iam_role_policy.execution.policy).Statement : s.Resource] == ["${aws_cloudwatch_log_group.this.arn}:*"]
    error_message = "For a public image, ECS needs only the log."
  }
}

run "gives_the_task_its_image_and_variables" {
  command = plan
  variables {
    cpu    = 4096
    memory = 30720
    image  = "210987654321.dkr.ecr.eu-west-1.example/team/consumer:1.2"
    worker = { name = "jobs", subnet_ids = ["subnet-0a1b2c3d"], job_seconds = 60, architecture = "arm64", concurrency = 8, environment = { NOTE = "a \"b\" $c\n" } }
  }

  assert {
    condition     = { for v in jsondecode(aws_ecs_task_definition.this.container_definitions)[0].environment : v.name => v.value } == { AWS_REGION = "us-east-1", CONCURRENCY = "8", NOTE = "a \"b\" $c\n", QUEUE = output.resources.queue_url }
    error_message = "The variables did not arrive as they were given."
  }
  assert {
    condition     = jsondecode(aws_iam_role_policy.execution.policy).Statement[1].Resource == "arn:aws:ecr:eu-west-1:210987654321:repository/team/consumer"
    error_message = "ECS must be able to pull from that repository alone."
  }
  assert {
    condition     = aws_ecs_task_definition.this.runtime_platform[0].cpu_architecture == "ARM64"
    error_message = "The architecture is wrong."
  }
}

run "can_start_holdfast_run" {
  command = plan
  variables {
    worker = { name = "jobs", subnet_ids = ["subnet-0a1b2c3d"], job_seconds = 60, concurrency = 8, arguments = ["python3", "job.py"] }
  }

  assert {
    condition = [
      for c in jsondecode(aws_ecs_task_definition.this.container_definitions) : [c.command, { for v in c.environment : v.name => v.value if startswith(v.name, "HOLDFAST_") }]
    ] == [[["python3", "job.py"], { HOLDFAST_QUEUE = output.resources.queue_url, HOLDFAST_CONCURRENCY = "8" }]]
    error_message = "holdfast-run needs its queue and a program."
  }
}

run "the_scaler_takes_the_policys_place" {
  command = plan
  variables {
    worker = { name = "jobs", subnet_ids = ["subnet-0a1b2c3d"], job_seconds = 60, scaler_zip = "../testdata/empty.zip" }
  }

  assert {
    condition     = length(module.policy) == 0 && strcontains(module.scaler[0].check_command, ":jobs,job=60s,wait=300s -ecs 'jobs/jobs' ") && endswith(output.check_command, " -direct")
    error_message = "A fleet takes the policy or the scaler, and never both."
  }
}

run "a_floor_moves_only_the_minimum" {
  command = plan
  variables {
    worker = { name = "jobs", subnet_ids = ["subnet-0a1b2c3d"], job_seconds = 60, min_workers = 1, scheduled_floor = { workers = 3, from_hour = 8, until_hour = 11 } }
  }

  assert {
    condition = [
      for a in concat(aws_appautoscaling_scheduled_action.raise, aws_appautoscaling_scheduled_action.lower) :
      "${a.schedule} ${a.scalable_target_action[0].min_capacity}" if a.scalable_target_action[0].max_capacity == null
    ] == ["cron(0 8,9,10 ? * MON,TUE,WED,THU,FRI *) 3", "cron(0 11 * * ? *) 1"]
    error_message = "The scheduled actions are wrong."
  }
}

run "refuses_a_url_for_an_image" {
  command = plan
  variables {
    image = "https://example/consumer"
  }
  expect_failures = [var.image]
}

run "refuses_memory_that_fargate_lacks" {
  command = plan
  variables {
    memory = 4096
  }
  expect_failures = [var.memory]
}

run "refuses_memory_between_fargates_steps" {
  command = plan
  variables {
    cpu    = 8192
    memory = 17408
  }
  expect_failures = [var.memory]
}
