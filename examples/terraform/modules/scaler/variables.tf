variable "zip" {
  description = "The path of a zip file that holds examples/holdfast-scale-lambda, built as bootstrap."
  type        = string
  nullable    = false

  validation {
    condition     = try(startswith(filebase64(var.zip), "UEsD"), false) # how every zip file starts
    error_message = "zip must be the path of a zip file that holds the program as bootstrap. docs/deploy.md has the commands that make it."
  }
}

variable "architecture" {
  description = "The GOARCH that the program was built for."
  type        = string
  default     = "amd64"
  nullable    = false

  validation {
    condition     = contains(["amd64", "arm64"], var.architecture)
    error_message = "architecture must be \"amd64\" or \"arm64\", as Go names them."
  }
}

variable "queues" {
  description = "The queues that the fleet works on, each by name, URL or ARN."
  type        = list(string)
  nullable    = false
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

variable "min_workers" {
  description = "Raises the fleet's own minimum."
  type        = number
  default     = 0
  nullable    = false
}

variable "max_workers" {
  description = "Lowers the fleet's own maximum. An ECS service that is not a scalable target has none, and needs this."
  type        = number
  default     = null
}

variable "alarm_actions" {
  description = "The ARNs, usually of SNS topics, that hear when the scaler stops working and when it recovers."
  type        = list(string)
  default     = []
  nullable    = false
}
