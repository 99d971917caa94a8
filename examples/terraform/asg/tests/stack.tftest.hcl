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
  mock_resource "aws_autoscaling_group" {
    defaults = { arn = "arn:aws:autoscaling:us-east-1:123456789012:autoScalingGroup:0a1b:autoScalingGroupName/jobs" }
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
  mock_resource "aws_launch_template" {
    defaults = { id = "lt-0a1b2c3d" }
  }
  mock_resource "aws_iam_instance_profile" {
    defaults = { arn = "arn:aws:iam::123456789012:instance-profile/jobs" }
  }
}

variables {
  worker = { name = "jobs", subnet_ids = ["subnet-0a1b2c3d"], job_seconds = 3, wait_seconds = 60 }
  binary = "holdfast.service" # any file will do
}

run "scales_from_zero_with_the_librarys_policy" {
  command = plan

  assert {
    condition     = alltrue([for field, want in jsondecode(file("../modules/scaling/tests/policies.json")).asg.policy : jsonencode(module.policy[0].policy[field]) == jsonencode(want)])
    error_message = "The policy is not that of package scaling."
  }
  assert {
    condition     = aws_autoscaling_group.this.name == "jobs" && aws_autoscaling_group.this.min_size == 0 && length(aws_autoscaling_schedule.floor) == 0
    error_message = "The group that the policy reads must be able to reach zero."
  }
  assert {
    condition = { for h in aws_autoscaling_group.this.initial_lifecycle_hook : h.name => "${h.lifecycle_transition} ${h.default_result}" } == {
      holdfast        = "autoscaling:EC2_INSTANCE_TERMINATING CONTINUE"
      holdfast-launch = "autoscaling:EC2_INSTANCE_LAUNCHING ABANDON"
    }
    error_message = "The hooks are not those that package lifecycle answers."
  }
  assert {
    condition     = aws_autoscaling_group.this.warm_pool[0].max_group_prepared_capacity == 1 && aws_autoscaling_group.this.warm_pool[0].instance_reuse_policy[0].reuse_on_scale_in
    error_message = "The first worker should start from the pool and return to it."
  }
  assert {
    condition     = aws_autoscaling_group.this.instance_refresh[0].preferences[0].scale_in_protected_instances == "Wait"
    error_message = "A refresh must wait for protection to clear."
  }
  assert {
    condition     = aws_launch_template.this.metadata_options[0].http_put_response_hop_limit == 2
    error_message = "A token must reach a container."
  }
  assert {
    condition     = yamldecode(base64decode(aws_launch_template.this.user_data)).runcmd[0][6] == "s3://${aws_s3_bucket.releases.bucket}/${filesha256("holdfast.service")}"
    error_message = "User data must follow the contents of the binary."
  }
}

run "long_jobs_drain_under_the_hook" {
  command = plan
  variables {
    worker       = { name = "jobs", subnet_ids = ["subnet-0a1b2c3d"], job_seconds = 3600 }
    warm_workers = 0
  }

  assert {
    condition     = aws_autoscaling_group.this.instance_refresh[0].preferences[0].scale_in_protected_instances == "Refresh"
    error_message = "A refresh that waits for such a job would fail."
  }
  assert {
    condition     = endswith(output.check_command, " -asg ${aws_autoscaling_group.this.arn} -startup 120s -longest-job 7200s")
    error_message = "The check is not told what the stack assumes: ${output.check_command}"
  }
  assert {
    condition     = length(aws_autoscaling_group.this.warm_pool) == 0
    error_message = "There is a pool that nobody asked for."
  }
}

run "users_text_stays_text" {
  command = plan
  variables {
    worker = { name = "jobs", subnet_ids = ["subnet-0a1b2c3d"], job_seconds = 60, environment = { NOTE = "a \"b\" \\ $(c) `d` %h 'e'\nEOF\n{{ f }}" } }
  }

  assert {
    condition     = strcontains(base64decode(yamldecode(base64decode(aws_launch_template.this.user_data)).write_files[0].content), "\nNOTE=\"a \\\"b\\\" \\\\ \\$(c) \\`d\\` %h 'e'\nEOF\n{{ f }}\"\n")
    error_message = "The value is not quoted as systemd reads it."
  }
  assert {
    condition     = !strcontains(base64decode(aws_launch_template.this.user_data), "NOTE")
    error_message = "A user's text is open to cloud-init."
  }
}

run "can_start_holdfast_run" {
  command = plan
  variables {
    files  = { "job.py" = "main.tf" }
    worker = { name = "jobs", subnet_ids = ["subnet-0a1b2c3d"], job_seconds = 60, arguments = ["--", "/opt/holdfast/job.py", "a \"b\" \\ $c %h ;\n", ""] }
  }

  assert {
    condition     = strcontains(base64decode(yamldecode(base64decode(aws_launch_template.this.user_data)).write_files[0].content), "\nHOLDFAST_QUEUE=\"${output.resources.queue_url}\"\n")
    error_message = "holdfast-run needs its queue."
  }
  assert {
    condition     = base64decode(yamldecode(base64decode(aws_launch_template.this.user_data)).write_files[2].content) == <<-END
      [Service]
      ExecStart=
      ExecStart=/usr/local/bin/holdfast-worker "--" "/opt/holdfast/job.py" "a \"b\" \\ $$c %%h ;\n" ""
    END
    error_message = "The arguments are not quoted as systemd reads them."
  }
  assert {
    condition     = slice(yamldecode(base64decode(aws_launch_template.this.user_data)).runcmd[0], 6, 8) == ["s3://${aws_s3_bucket.releases.bucket}/${filesha256("main.tf")}/job.py", "/opt/holdfast/job.py"]
    error_message = "The instance does not fetch the script."
  }
}

run "the_scaler_takes_the_policys_place" {
  command = plan
  variables {
    worker = { name = "jobs", subnet_ids = ["subnet-0a1b2c3d"], job_seconds = 60, scaler_zip = "../testdata/empty.zip" }
  }

  assert {
    condition     = length(module.policy) == 0 && strcontains(module.scaler[0].check_command, ":jobs,job=60s,wait=300s -asg 'jobs' ") && endswith(output.check_command, " -direct")
    error_message = "A fleet takes the policy or the scaler, and never both."
  }
}

run "a_floor_moves_only_the_minimum" {
  command = plan
  variables {
    worker = { name = "jobs", subnet_ids = ["subnet-0a1b2c3d"], job_seconds = 60, min_workers = 1, scheduled_floor = { workers = 3, from_hour = 8, until_hour = 11 } }
  }

  assert {
    condition = { for name, s in aws_autoscaling_schedule.floor : name => [s.recurrence, s.min_size, s.max_size, s.desired_capacity] } == {
      raise = ["0 8,9,10 * * 1,2,3,4,5", 3, -1, -1]
      lower = ["0 11 * * *", 1, -1, -1]
    }
    error_message = "The scheduled actions are wrong."
  }
}

run "refuses_a_missing_binary" {
  command = plan
  variables {
    binary = "missing"
  }
  expect_failures = [var.binary]
}

run "refuses_a_pool_above_the_maximum" {
  command = plan
  variables {
    warm_workers = 11
  }
  expect_failures = [var.warm_workers]
}

run "refuses_a_longest_job_below_the_mean" {
  command = plan
  variables {
    longest_job_seconds = 2
  }
  expect_failures = [var.longest_job_seconds]
}

run "refuses_a_start_up_that_the_launch_hook_would_cut_short" {
  command = plan
  variables {
    worker = { name = "jobs", subnet_ids = ["subnet-0a1b2c3d"], job_seconds = 60, startup_seconds = 600 }
  }
  expect_failures = [aws_autoscaling_group.this]
}

run "refuses_more_than_user_data_holds" {
  command = plan
  variables {
    worker = { name = "jobs", subnet_ids = ["subnet-0a1b2c3d"], job_seconds = 60, environment = { BIG = format("%12000s", "") } }
  }
  expect_failures = [aws_launch_template.this]
}
