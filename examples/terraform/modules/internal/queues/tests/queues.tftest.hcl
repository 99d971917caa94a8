# The tests of module permissions cover what is accepted.
mock_provider "aws" {}

run "refuses_two_queues_in_one_string" {
  command = plan
  variables {
    queues = ["a, b"]
  }
  expect_failures = [var.queues]
}

run "refuses_a_topic" {
  command = plan
  variables {
    queues = ["arn:aws:sns:us-east-1:123456789012:jobs"]
  }
  expect_failures = [var.queues]
}

run "refuses_a_wildcard" {
  command = plan
  variables {
    queues = ["jobs-*"]
  }
  expect_failures = [var.queues]
}
