# Runs the module on each case in policies.json, which the Go tests hold equal to package scaling.

locals {
  cases = jsondecode(file("${path.module}/../policies.json"))
}

module "case" {
  source   = "../.."
  for_each = { for name, case in local.cases : name => case.inputs }

  platform        = each.value.platform
  name            = try(each.value.name, null)
  queues          = try(each.value.queues, null)
  queue_settings  = try(each.value.queue_settings, null)
  ecs             = try(each.value.ecs, null)
  asg             = try(each.value.asg, null)
  job_seconds     = each.value.job_seconds
  wait_seconds    = each.value.wait_seconds
  startup_seconds = each.value.startup_seconds
  concurrency     = each.value.concurrency
  fifo_groups     = each.value.fifo_groups
  min_workers     = 0
  max_workers     = 1
  scheduled_floor = null
}

output "compared" {
  value = length(module.case)
}

output "differences" {
  value = flatten([
    for name, case in local.cases : [
      for field, want in case.policy : "${name}: ${field} is ${jsonencode(module.case[name].policy[field])}, want ${jsonencode(want)}"
      if jsonencode(module.case[name].policy[field]) != jsonencode(want)
    ]
  ])
}
