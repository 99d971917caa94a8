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
