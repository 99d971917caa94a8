variable "role" {
  description = "The workers' role, by name or ARN: the task role on ECS, or the instances' role in a group."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^(arn:[a-z-]+:iam::[0-9]{12}:role/(\\S+/)?)?[\\w+=,.@-]{1,64}$", trimspace(var.role)))
    error_message = "role must be the name or the ARN of an IAM role, and not of an instance profile."
  }
}

variable "queues" {
  description = "The queues that the workers read, each by name, URL or ARN."
  type        = list(string)
  nullable    = false

  validation {
    condition     = length(var.queues) > 0
    error_message = "queues must list one or more queues."
  }
}

variable "ecs" {
  description = "The ECS service: its cluster and itself, each by name or ARN. Set this or asg."
  type        = object({ cluster = string, service = string })
  default     = null
}

variable "asg" {
  description = "The Auto Scaling group, by name or ARN. Set this or ecs."
  type        = string
  default     = null
}

variable "copies" {
  description = "Lets workers send to the queues and their dead-letter queues, which retries, checkpoints, Defer and DeadLetter need."
  type        = bool
  default     = true
  nullable    = false
}

variable "dead_letter_queues" {
  description = "The queues' dead-letter queues, each by name, URL or ARN. Without them, a job that returns DeadLetter runs again until its receives are spent."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "kms_key_arns" {
  description = "Your own KMS keys that encrypt any of those queues, or the payloads."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for arn in var.kms_key_arns : can(regex("^arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/[\\w-]+$", trimspace(arn)))])
    error_message = "kms_key_arns must hold the keys' own ARNs, since IAM matches no alias or id: arn:aws:kms:REGION:ACCOUNT:key/ID."
  }
}

variable "payload_buckets" {
  description = "The S3 buckets from which workers read large payloads, each by name or ARN."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for bucket in var.payload_buckets : can(regex(local.bucket_pattern, trimspace(bucket)))])
    error_message = "payload_buckets must hold the names or ARNs of buckets, with no key or prefix."
  }
}

variable "delete_payloads" {
  description = "Lets workers delete objects from those buckets."
  type        = bool
  default     = false
  nullable    = false

  validation {
    condition     = !var.delete_payloads || length(var.payload_buckets) > 0
    error_message = "delete_payloads has no effect without payload_buckets."
  }
}

variable "name_prefix" {
  description = "Starts the name of each inline policy. Two fleets that share a role need different ones."
  type        = string
  default     = "holdfast-"
  nullable    = false
}
