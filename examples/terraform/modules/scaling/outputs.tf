output "name" {
  description = "The name of the cluster and service, or of the group."
  value       = local.fleet
}

output "policy" {
  description = "The target-tracking policy. Of its queries, metrics come first and the result last."
  value = {
    name   = "holdfast-${var.name}"
    target = local.target / 100
    queries = [
      for i, query in local.queries : {
        id          = query.id
        expression  = try(query.expression, null)
        metrics     = [for m in [query] : { namespace = m.namespace, name = m.name, stat = m.stat, dimensions = m.dimensions } if can(m.stat)]
        return_data = i == length(local.queries) - 1
      }
    ]
    scale_out_seconds = var.startup_seconds + local.metric_lag
    scale_in_seconds  = local.metric_lag
  }
}

output "bounds" {
  description = "The fewest and the most workers."
  value       = { min = var.min_workers, max = var.max_workers }
}

output "schedules" {
  description = "When to raise and lower the minimum: one element, or none without a floor."
  value       = local.schedules
}
