variable "ecs" {
  description = "The cluster and the service, each by its name or ARN, or null."
  type        = object({ cluster = string, service = string })

  validation {
    condition     = (var.ecs == null) != (var.asg == null)
    error_message = "Set either ecs or asg, and not both."
  }

  validation {
    condition     = var.ecs == null ? true : alltrue([for kind, name in var.ecs : can(regex("^(arn:[a-z-]+:ecs:\\S+:${kind}/(\\S+/)?)?[\\w-]{1,255}$", trimspace(name)))])
    error_message = "ecs needs a cluster and a service, each by its name or ARN: { cluster = \"prod\", service = \"worker\" }."
  }
}

variable "asg" {
  description = "The Auto Scaling group's name or ARN, or null."
  type        = string

  validation {
    condition     = var.asg == null ? true : can(regex(local.group_pattern, trimspace(var.asg)))
    error_message = "asg must be the name or the ARN of an Auto Scaling group."
  }
}
