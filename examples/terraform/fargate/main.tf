# A queue, and a Fargate service that follows it from zero tasks and back.

module "worker" {
  source = "../modules/worker"

  platform   = "ecs"
  settings   = var.worker
  as_written = var.worker
}
