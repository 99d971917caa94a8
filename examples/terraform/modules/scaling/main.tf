# The policy of package worker/scaling, and the schedule of a floor. This module
# only checks and computes: module policy and the stacks make resources from it.

locals {
  names   = var.queues != null ? var.queues : [var.name]
  several = length(local.names) > 1

  # Unless it is told otherwise, the fleet is named after the first queue.
  fleet = replace(local.names[0], ".", "-")
  ecs   = coalesce(var.ecs, { cluster = local.fleet, service = local.fleet })
  asg   = coalesce(var.asg, local.fleet)

  queues = [
    for name in local.names : merge(
      { name = name, job_seconds = var.job_seconds, wait_seconds = var.wait_seconds, fifo_groups = endswith(name, ".fifo") ? var.fifo_groups : null },
      lookup(var.queue_settings, name, {}),
    )
  ]

  # In whole hundredths, so that every figure prints as the Go package prints it.
  targets = [for q in local.queues : floor(100 * var.concurrency * q.wait_seconds / q.job_seconds + 0.5) + 100 * var.concurrency]
  target  = local.targets[0] # the other queues' work is counted in messages of the first

  # The ids of a queue's queries end in its number, unless it is the only one.
  suffixes = [for i in range(length(local.names)) : local.several ? tostring(i + 1) : ""]
  waiting  = formatlist("FILL(FILL(visible%s, REPEAT), 0)", local.suffixes)
  running  = formatlist("FILL(FILL(inflight%s, REPEAT), 0)", local.suffixes)

  # A worker that drains has free slots and takes no job. The policy looks for that where it can
  # tell, which is on one standard queue, and where a drain outlasts the wait.
  draining = !local.several && !endswith(local.names[0], ".fifo") && var.concurrency > 1 && local.queues[0].job_seconds > local.queues[0].wait_seconds

  # In both files, a query with "only" is left out unless that word is among the variants.
  fleet_variants = ["any", var.platform, local.several ? "several" : "one", local.draining ? "draining" : "plain"]
  queue_variants = [for q in local.queues : ["any", q.fifo_groups != null ? "groups" : endswith(q.name, ".fifo") ? "fifo" : "standard"]]

  queue_queries = flatten([
    for i, q in local.queues : [
      for query in jsondecode(templatefile("${path.module}/queue.json", {
        n           = local.suffixes[i]
        queue       = q.name
        waiting     = local.several ? local.waiting[i] : "waiting"
        running     = local.several ? local.running[i] : "running"
        concurrency = var.concurrency
        target      = local.targets[i] / 100
        # The workers that the groups can keep busy, less a margin against rounding up.
        cap = (100 * ceil(coalesce(q.fifo_groups, 1) / var.concurrency) - 5) / 100
      })) : query if contains(local.queue_variants[i], try(query.only, "any"))
    ]
  ])

  fleet_queries = [
    for query in jsondecode(templatefile("${path.module}/queries.json", {
      cluster     = local.ecs.cluster
      service     = local.ecs.service
      group       = jsonencode(local.asg) # it may hold any character
      all_waiting = join(" + ", local.waiting)
      all_running = join(" + ", local.running)
      all_shares  = join(" + ", [for i, n in local.suffixes : "work${n} / ${local.targets[i] / 100}"])
      concurrency = var.concurrency
      target      = local.target / 100
      # What a fleet with every slot busy and no backlog reads, so that it is not taken for idle.
      busy = floor(0.8 * local.target + 0.5) / 100
      # The jobs per worker below which a fleet that leaves messages waiting must be draining.
      stalled = 0.75 * var.concurrency
      # What any work reads at zero workers: scale-out needs a value above the target.
      wake = (local.target + 100) / 100
    })) : query if contains(local.fleet_variants, try(query.only, "any"))
  ]

  queries = { for query in concat(local.queue_queries, local.fleet_queries) : query.id => query }
  order = distinct(concat(
    flatten([for n in local.suffixes : ["visible${n}", "inflight${n}"]]),
    ["workers", "waiting", "running", "fleet"],
    formatlist("work%s", local.suffixes),
    ["work", "busy", "load"],
  ))

  # A change in the fleet can take this long to show in its count.
  metric_lag = 180
}
