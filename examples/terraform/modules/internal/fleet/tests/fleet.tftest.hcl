# The tests of module permissions cover what is accepted.
mock_provider "aws" {}

variables {
  ecs = null
  asg = null
}

run "refuses_no_fleet" {
  command         = plan
  expect_failures = [var.ecs]
}

run "refuses_two_fleets" {
  command = plan
  variables {
    ecs = { cluster = "prod", service = "video" }
    asg = "workers"
  }
  expect_failures = [var.ecs]
}

run "refuses_a_services_arn_for_the_cluster" {
  command = plan
  variables {
    ecs = { cluster = "arn:aws:ecs:us-east-1:123456789012:service/prod/video", service = "video" }
  }
  expect_failures = [var.ecs]
}

run "refuses_a_fleet_that_the_provider_cannot_reach" {
  command = plan
  variables {
    asg = "arn:aws:autoscaling:eu-west-1:210987654321:autoScalingGroup:0a1b:autoScalingGroupName/workers"
  }
  expect_failures = [output.resources]
}
