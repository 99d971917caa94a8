mock_provider "aws" {}

variables {
  asg = "workers"
}

run "adds_no_launch_hook_unasked" {
  command = plan

  assert {
    condition     = output.names == ["holdfast"] && aws_autoscaling_lifecycle_hook.termination.default_result == "CONTINUE"
    error_message = "A launch hook that nobody answers would replace every new instance."
  }
}

run "refuses_a_timeout_that_aws_would" {
  command = plan
  variables {
    launch_timeout_seconds = 10
  }
  expect_failures = [var.launch_timeout_seconds]
}
