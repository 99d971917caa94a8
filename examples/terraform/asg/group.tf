locals {
  # The defaults of package lifecycle.
  launch_hook      = "holdfast-launch"
  termination_hook = "holdfast"

  # No variable sets the timeouts, since a change to a hook replaces the group.
  # The first is the time from launch to the program's start. The second is how long a
  # dead worker holds up a termination; a live one has 100 of them, which outlasts any job.
  launch_timeout      = 600
  termination_timeout = 450

  # A refresh fails when it has waited an hour for protection to clear. This leaves a
  # quarter of that for workers to notice it, and for those ahead of them to go.
  longest_wait = 2700
  longest_job  = coalesce(var.longest_job_seconds, min(max(1800, 2 * module.worker.settings.job_seconds), 43200))
}

resource "aws_autoscaling_group" "this" {
  name                = module.worker.fleet.name
  vpc_zone_identifier = module.worker.settings.subnet_ids

  # The desired capacity is the policy's, and so is not set.
  min_size = module.worker.fleet.bounds.min
  max_size = module.worker.fleet.bounds.max

  # The policy divides by this, and it is off by default.
  enabled_metrics = ["GroupInServiceInstances"]

  health_check_type         = "EC2"
  health_check_grace_period = module.worker.startup_seconds
  protect_from_scale_in     = false # each worker protects itself, and only while it has a job

  launch_template {
    id      = aws_launch_template.this.id
    version = aws_launch_template.this.latest_version # "$Latest" would start no refresh
  }

  # Hooks made as resources of their own would miss the first instances, and the
  # pool would stop those before they had fetched the program.
  initial_lifecycle_hook {
    name                 = local.launch_hook
    lifecycle_transition = "autoscaling:EC2_INSTANCE_LAUNCHING"
    heartbeat_timeout    = local.launch_timeout
    default_result       = "ABANDON" # an instance whose program never starts is replaced
  }

  initial_lifecycle_hook {
    name                 = local.termination_hook
    lifecycle_transition = "autoscaling:EC2_INSTANCE_TERMINATING"
    heartbeat_timeout    = local.termination_timeout
    default_result       = "CONTINUE"
  }

  dynamic "warm_pool" {
    for_each = var.warm_workers > 0 ? [var.warm_workers] : []
    content {
      pool_state                  = "Stopped"
      min_size                    = 0
      max_group_prepared_capacity = warm_pool.value

      instance_reuse_policy {
        reuse_on_scale_in = true
      }
    }
  }

  instance_refresh {
    strategy = "Rolling"

    preferences {
      # New instances start before old ones go, so a release that does not start costs no capacity.
      min_healthy_percentage = 100
      max_healthy_percentage = 200
      instance_warmup        = 0 # the launch hook has already waited for the program

      # With Wait, a busy worker finishes its jobs and drops its protection. With Refresh, it
      # finishes them under the termination hook. The provider's default leaves it on the old release.
      scale_in_protected_instances = local.longest_job <= local.longest_wait ? "Wait" : "Refresh"
    }
  }

  tag {
    key                 = "Name"
    value               = module.worker.fleet.name
    propagate_at_launch = true
  }

  lifecycle {
    precondition {
      condition     = module.worker.startup_seconds < local.launch_timeout
      error_message = "startup_seconds must be under ${local.launch_timeout}, when the launch hook gives up on an instance."
    }
  }

  timeouts {
    delete = "${ceil(local.longest_job / 60) + 15}m" # a destroy waits for jobs, and then for the pool
  }
}
