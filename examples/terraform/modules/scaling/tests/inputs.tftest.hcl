variables {
  platform        = "ecs"
  name            = "jobs"
  job_seconds     = 4
  wait_seconds    = 120
  startup_seconds = 60
  concurrency     = 1
  fifo_groups     = null
  min_workers     = 0
  max_workers     = 10
  scheduled_floor = null
}

run "days_may_come_in_any_case_and_order" {
  command = plan
  variables {
    platform        = "asg"
    scheduled_floor = { workers = 2, from_hour = 22, until_hour = 24, days = [" sat", "Sun ", "SAT"], time_zone = "Etc/UTC" }
  }
  assert {
    condition     = output.schedules[0].raise == "0 22,23 * * 0,6" && output.schedules[0].lower == "0 0 * * *"
    error_message = "The schedule is ${jsonencode(output.schedules)}."
  }
}

run "refuses_an_empty_name" {
  command = plan
  variables {
    name = ""
  }
  expect_failures = [var.name]
}

run "refuses_a_name_with_a_space" {
  command = plan
  variables {
    name = "jobs "
  }
  expect_failures = [var.name]
}

run "refuses_a_name_with_a_quote" {
  command = plan
  variables {
    name = "jobs\"}"
  }
  expect_failures = [var.name]
}

run "refuses_a_long_name" {
  command = plan
  variables {
    name = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
  }
  expect_failures = [var.name]
}

run "refuses_fifo_in_upper_case" {
  command = plan
  variables {
    name = "jobs.FIFO"
  }
  expect_failures = [var.name]
}

run "refuses_a_job_of_no_time" {
  command = plan
  variables {
    job_seconds = 0
  }
  expect_failures = [var.job_seconds]
}

run "refuses_a_job_beyond_twelve_hours" {
  command = plan
  variables {
    job_seconds = 43201
  }
  expect_failures = [var.job_seconds]
}

run "refuses_a_wait_of_no_time" {
  command = plan
  variables {
    wait_seconds = 0
  }
  expect_failures = [var.wait_seconds]
}

run "refuses_a_negative_wait" {
  command = plan
  variables {
    wait_seconds = -1
  }
  expect_failures = [var.wait_seconds]
}

run "refuses_a_start_up_of_no_time" {
  command = plan
  variables {
    startup_seconds = 0
  }
  expect_failures = [var.startup_seconds]
}

run "refuses_no_concurrency" {
  command = plan
  variables {
    concurrency = 0
  }
  expect_failures = [var.concurrency]
}

run "refuses_half_a_job" {
  command = plan
  variables {
    concurrency = 1.5
  }
  expect_failures = [var.concurrency]
}

run "refuses_groups_on_a_standard_queue" {
  command = plan
  variables {
    fifo_groups = 5
  }
  expect_failures = [var.fifo_groups]
}

run "refuses_a_minimum_above_the_maximum" {
  command = plan
  variables {
    min_workers = 11
  }
  expect_failures = [var.min_workers]
}

run "refuses_a_maximum_of_zero" {
  command = plan
  variables {
    max_workers = 0
  }
  expect_failures = [var.max_workers]
}

run "refuses_a_floor_above_the_maximum" {
  command = plan
  variables {
    scheduled_floor = { workers = 11, from_hour = 8, until_hour = 18, days = ["MON"], time_zone = "Etc/UTC" }
  }
  expect_failures = [var.scheduled_floor]
}

run "refuses_a_floor_that_ends_before_it_starts" {
  command = plan
  variables {
    scheduled_floor = { workers = 2, from_hour = 18, until_hour = 8, days = ["MON"], time_zone = "Etc/UTC" }
  }
  expect_failures = [var.scheduled_floor]
}

run "refuses_a_floor_that_never_ends" {
  command = plan
  variables {
    scheduled_floor = { workers = 2, from_hour = 0, until_hour = 24, days = ["MON"], time_zone = "Etc/UTC" }
  }
  expect_failures = [var.scheduled_floor]
}

run "refuses_a_range_of_days" {
  command = plan
  variables {
    scheduled_floor = { workers = 2, from_hour = 8, until_hour = 18, days = ["MON-FRI"], time_zone = "Etc/UTC" }
  }
  expect_failures = [var.scheduled_floor]
}

run "refuses_an_offset_for_a_time_zone" {
  command = plan
  variables {
    scheduled_floor = { workers = 2, from_hour = 8, until_hour = 18, days = ["MON"], time_zone = "+01:00" }
  }
  expect_failures = [var.scheduled_floor]
}

run "refuses_a_queue_that_is_listed_twice" {
  command = plan
  variables {
    queues = ["a", "a"]
  }
  expect_failures = [var.queues]
}

run "refuses_settings_for_a_queue_that_is_not_listed" {
  command = plan
  variables {
    queue_settings = { other = { job_seconds = 1 } }
  }
  expect_failures = [var.queue_settings]
}

run "refuses_a_misspelled_setting_of_a_queue" {
  command = plan
  variables {
    queue_settings = { jobs = { job_second = 1 } }
  }
  expect_failures = [var.queue_settings]
}

run "refuses_a_queues_job_of_no_time" {
  command = plan
  variables {
    queue_settings = { jobs = { job_seconds = 0 } }
  }
  expect_failures = [var.queue_settings]
}
