output "name" {
  description = "The name that a stack gives its cluster and service, or its group."
  value       = local.fleet
}

output "policy" {
  description = "The target-tracking policy. Of its queries, metrics come first and the result last."
  value = {
    name   = "holdfast-${local.names[0]}"
    target = local.target / 100
    queries = [
      for query in [for id in local.order : local.queries[id]] : {
        id          = query.id
        expression  = try(query.expression, null)
        metrics     = [for m in [query] : { namespace = m.namespace, name = m.name, stat = m.stat, dimensions = m.dimensions } if can(m.stat)]
        return_data = query.id == "load"
      }
    ]
    scale_out_seconds = var.startup_seconds + local.metric_lag
    scale_in_seconds  = local.metric_lag
  }
}

output "queue_options" {
  description = "What follows each queue's name for holdfast-scale, as in ,job=4s,wait=120s."
  value       = [for q in local.queues : ",job=${q.job_seconds}s,wait=${q.wait_seconds}s${q.fifo_groups == null ? "" : ",groups=${q.fifo_groups}"}"]
}

output "bounds" {
  description = "The fewest and the most workers."
  value       = { min = var.min_workers, max = var.max_workers }
}

output "schedules" {
  description = "When to raise and lower the minimum: one element, or none without a floor."
  value       = local.schedules
}
