# The policy of package worker/scaling, and the schedule of a floor. This module
# only checks and computes. Each stack makes its own service's resources from it.

locals {
  fifo  = endswith(var.name, ".fifo")
  fleet = replace(var.name, ".", "-")

  # In whole hundredths, so that every figure prints as the Go package prints it.
  target = floor(100 * var.concurrency * var.wait_seconds / var.job_seconds + 0.5) + 100 * var.concurrency

  # A query with "only" is for one platform or one kind of queue.
  variants = [var.platform, var.fifo_groups != null ? "groups" : local.fifo ? "fifo" : "standard"]
  queries = [
    for query in jsondecode(templatefile("${path.module}/queries.json", {
      queue       = var.name
      fleet       = local.fleet
      concurrency = var.concurrency
      target      = local.target / 100
      # What a fleet with every slot busy and no backlog reads, so that it is not taken for idle.
      busy = floor(0.8 * local.target + 0.5) / 100
      # What any work reads at zero workers: scale-out needs a value above the target.
      wake = (local.target + 100) / 100
      # The workers that the groups can keep busy, less a margin against rounding up.
      cap = (100 * ceil(coalesce(var.fifo_groups, 1) / var.concurrency) - 5) / 100
    })) : query if contains(local.variants, try(query.only, var.platform))
  ]

  # A change in the fleet can take this long to show in its count.
  metric_lag = 180
}

locals {
  week = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]

  # The floor is raised on every hour of its span and not only the first, since
  # an apply puts the minimum back to min_workers.
  floors = [
    for f in [var.scheduled_floor] : {
      workers     = f.workers
      time_zone   = f.time_zone
      raise_hours = join(",", range(f.from_hour, f.until_hour))
      lower_hour  = f.until_hour % 24
      days        = [for day in local.week : day if contains([for d in f.days : upper(trimspace(d))], day)]
    } if f != null
  ]

  # The two services have different dialects of cron.
  schedules = [
    for f in local.floors : {
      workers   = f.workers
      time_zone = f.time_zone
      raise = {
        ecs = "cron(0 ${f.raise_hours} ? * ${join(",", f.days)} *)"
        asg = "0 ${f.raise_hours} * * ${join(",", [for day in f.days : index(local.week, day)])}"
      }[var.platform]
      lower = {
        ecs = "cron(0 ${f.lower_hour} * * ? *)"
        asg = "0 ${f.lower_hour} * * *"
      }[var.platform]
    }
  ]
}
