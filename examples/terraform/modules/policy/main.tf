# Sizes a service or a group from its queues, with the target-tracking policy of package worker/scaling.

module "queues" {
  source = "../internal/queues"
  queues = var.queues
}

module "fleet" {
  source = "../internal/fleet"
  ecs    = var.ecs
  asg    = var.asg
}

module "scaling" {
  source = "../scaling"

  platform        = module.fleet.platform
  ecs             = module.fleet.ecs
  asg             = module.fleet.asg
  queues          = module.queues.names
  queue_settings  = var.queue_settings
  job_seconds     = var.job_seconds
  wait_seconds    = var.wait_seconds
  fifo_groups     = var.fifo_groups
  concurrency     = var.concurrency
  startup_seconds = local.startup_seconds
  min_workers     = try(var.scalable_target.min_workers, 0)
  max_workers     = try(var.scalable_target.max_workers, 1) # unused without a target
  scheduled_floor = null
}

locals {
  policy          = module.scaling.policy
  startup_seconds = coalesce(var.startup_seconds, module.fleet.platform == "ecs" ? 60 : 120)
}
