variable "binary" {
  description = "The path of the worker's Linux executable. New contents start an instance refresh."
  type        = string
  nullable    = false

  validation {
    condition     = try(fileexists(var.binary), false)
    error_message = "binary must be the path of a file. Build one with: CGO_ENABLED=0 GOOS=linux GOARCH=amd64 go build."
  }
}

variable "instance_type" {
  description = "The default is t3.small, or t4g.small for arm64."
  type        = string
  default     = null

  validation {
    condition     = var.instance_type == null || can(regex("^[a-z0-9-]+\\.[a-z0-9-]+$", var.instance_type))
    error_message = "instance_type must be in lower case with no spaces, such as m7i.large."
  }
}

variable "warm_workers" {
  description = "How many workers wait, prepared and stopped, while the fleet is at zero. With 0 there is no warm pool."
  type        = number
  default     = 1
  nullable    = false

  validation {
    condition     = var.warm_workers >= 0 && var.warm_workers <= var.max_workers && var.warm_workers % 1 == 0
    error_message = "warm_workers must be a whole number from 0 to max_workers."
  }
}

variable "longest_job_seconds" {
  description = "The longest that a job takes. It decides how an instance refresh treats a busy instance."
  type        = number
  default     = 1800
  nullable    = false

  validation {
    condition     = var.longest_job_seconds >= var.job_seconds && var.longest_job_seconds <= 43200
    error_message = "longest_job_seconds must be from job_seconds to 43200: SQS hides no message for more than 12 hours."
  }
}

variable "startup_seconds" {
  description = "How long a new instance needs before it takes a job."
  type        = number
  default     = 120
  nullable    = false

  validation {
    condition     = var.startup_seconds < local.launch_timeout
    error_message = "startup_seconds must be under ${local.launch_timeout}, when the launch hook gives up on an instance."
  }
}
