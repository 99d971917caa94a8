# A queue, and an Auto Scaling group that follows it from zero instances and back.

module "worker" {
  source = "../modules/worker"

  platform   = "asg"
  settings   = var.worker
  as_written = var.worker
}
