# A queue, and a Fargate service that follows it from zero tasks and back.

module "scaling" {
  source = "../modules/scaling"

  platform        = "ecs"
  name            = var.name
  job_seconds     = var.job_seconds
  wait_seconds    = var.wait_seconds
  startup_seconds = var.startup_seconds
  concurrency     = var.concurrency
  fifo_groups     = var.fifo_groups
  min_workers     = var.min_workers
  max_workers     = var.max_workers
  scheduled_floor = var.scheduled_floor
}

module "worker" {
  source = "../modules/worker"

  principal         = "ecs-tasks.amazonaws.com"
  policies          = ["worker", "protect-ecs"]
  queue             = module.scaling.queue
  fleet             = module.scaling.fleet
  subnet_ids        = var.subnet_ids
  concurrency       = var.concurrency
  max_receive_count = var.max_receive_count
  environment       = var.environment
  policy_arns       = var.policy_arns
}
