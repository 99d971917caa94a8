variable "queues" {
  description = "Up to four queues that the fleet works on, each by name, URL or ARN. The first names the policy."
  type        = list(string)
  nullable    = false

  validation {
    condition     = length(var.queues) <= 4
    error_message = "A policy reads at most 10 metrics, which is enough for 4 queues. For more, use module scaler."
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

variable "job_seconds" {
  description = "The mean time that one job takes."
  type        = number
  nullable    = false
}

variable "wait_seconds" {
  description = "How long a message may wait for a running fleet. Longer means fewer workers."
  type        = number
  default     = 300
  nullable    = false
}

variable "fifo_groups" {
  description = "How many message groups of a FIFO queue have work at once. Without it, that is found by trial."
  type        = number
  default     = null
}

variable "queue_settings" {
  description = "By a queue's name, its own job_seconds, wait_seconds or fifo_groups."
  type        = map(map(number))
  default     = {}
}

variable "concurrency" {
  description = "How many jobs one worker runs at once, from all the queues together."
  type        = number
  default     = 1
  nullable    = false
}

variable "startup_seconds" {
  description = "How long a new worker needs before it takes a job. The default is 60 on ECS, and 120 in a group."
  type        = number
  default     = null
}

variable "scalable_target" {
  description = "Registers the ECS service as a scalable target with these bounds. Leave it out if the service is one already."
  type        = object({ min_workers = number, max_workers = number })
  default     = null

  validation {
    condition     = var.scalable_target == null || var.ecs != null
    error_message = "scalable_target is for an ECS service. A group keeps its own min_size and max_size."
  }
}
