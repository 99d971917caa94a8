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
  queues       = ["https://sqs.us-east-1.amazonaws.com/123456789012/jobs"]
  job_seconds  = 4
  wait_seconds = 120
}

run "puts_the_librarys_policy_on_a_target_that_exists" {
  command = plan
  variables {
    ecs = { cluster = "prod", service = "video" }
  }

  assert {
    condition = {
      for m in aws_appautoscaling_policy.this[0].target_tracking_scaling_policy_configuration[0].customized_metric_specification[0].metrics : m.id =>
      [m.return_data, try([for s in m.metric_stat : [s.stat, s.metric[0].namespace, s.metric[0].metric_name, { for d in s.metric[0].dimensions : d.name => d.value }]][0], m.expression)]
    } == { for q in jsondecode(file("../scaling/tests/policies.json"))["named service"].policy.queries : q.id => [q.return_data, try([for m in q.metrics : [m.stat, m.namespace, m.name, m.dimensions]][0], q.expression)] }
    error_message = "The policy's queries are not those of package scaling."
  }
  assert {
    condition     = [for c in aws_appautoscaling_policy.this[0].target_tracking_scaling_policy_configuration : [c.target_value, c.scale_out_cooldown, c.scale_in_cooldown]] == [[31, 240, 180]]
    error_message = "Want a target of 30 waiting and 1 running, and cooldowns that cover the metrics' lag."
  }
  assert {
    condition     = aws_appautoscaling_policy.this[0].resource_id == "service/prod/video" && length(aws_appautoscaling_target.this) + length(aws_autoscaling_policy.this) == 0
    error_message = "Want the service's policy, and nothing else."
  }
}

run "registers_a_target_on_request" {
  command = plan
  variables {
    ecs             = { cluster = "prod", service = "video" }
    scalable_target = { min_workers = 1, max_workers = 40 }
  }

  assert {
    condition     = [for t in aws_appautoscaling_target.this : [t.resource_id, t.min_capacity, t.max_capacity]] == [["service/prod/video", 1, 40]]
    error_message = "The target is wrong."
  }
}

run "puts_the_librarys_policy_on_a_group" {
  command = plan
  variables {
    asg = "Jo's \"video\" workers"
  }

  assert {
    condition = {
      for m in aws_autoscaling_policy.this[0].target_tracking_configuration[0].customized_metric_specification[0].metrics : m.id =>
      [m.return_data, try([for s in m.metric_stat : [s.stat, s.metric[0].namespace, s.metric[0].metric_name, { for d in s.metric[0].dimensions : d.name => d.value }]][0], m.expression)]
    } == { for q in jsondecode(file("../scaling/tests/policies.json"))["named group"].policy.queries : q.id => [q.return_data, try([for m in q.metrics : [m.stat, m.namespace, m.name, m.dimensions]][0], q.expression)] }
    error_message = "The policy's queries are not those of package scaling."
  }
  assert {
    condition     = aws_autoscaling_policy.this[0].target_tracking_configuration[0].target_value == 31 && aws_autoscaling_policy.this[0].estimated_instance_warmup == 300
    error_message = "Want a target of 30 waiting and 1 running, and a warm-up that covers the metrics' lag."
  }
  assert {
    condition     = strcontains(output.check_command, " -asg 'Jo'\\''s \"video\" workers' ")
    error_message = "The name is not quoted for a shell: ${output.check_command}"
  }
}

run "refuses_five_queues_and_a_target_for_a_group" {
  command = plan
  variables {
    asg             = "workers"
    queues          = ["a", "b", "c", "d", "e"]
    scalable_target = { min_workers = 1, max_workers = 40 }
  }
  expect_failures = [var.queues, var.scalable_target]
}

run "refuses_a_queue_whose_metrics_it_cannot_see" {
  command = plan
  variables {
    asg    = "workers"
    queues = ["arn:aws:sqs:eu-west-1:123456789012:jobs"]
  }
  expect_failures = [output.policy]
}
