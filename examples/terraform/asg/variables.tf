variable "binary" {
  description = "The path of the worker's Linux executable. New contents start an instance refresh."
  type        = string
  nullable    = false

  validation {
    condition     = try(fileexists(var.binary), false)
    error_message = "binary must be the path of a file. Build one with: CGO_ENABLED=0 GOOS=linux GOARCH=amd64 go build."
  }
}

variable "files" {
  description = "More files for each instance, such as the script that holdfast-run starts: by its name in /opt/holdfast, each one's path here."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for name, path in var.files : can(regex("^\\w[\\w.-]*$", name)) && try(fileexists(path), false)])
    error_message = "files must give the path of a file for each name, and a name has only letters, digits, dots, hyphens and underscores: { \"job.py\" = \"../job.py\" }."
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
    condition     = var.warm_workers >= 0 && var.warm_workers <= module.worker.settings.max_workers && var.warm_workers % 1 == 0
    error_message = "warm_workers must be a whole number from 0 to max_workers."
  }
}

variable "longest_job_seconds" {
  description = "The longest that a job takes. It decides how an instance refresh treats a busy instance. The default is twice job_seconds, and at least 1800."
  type        = number
  default     = null

  validation {
    condition     = var.longest_job_seconds == null ? true : var.longest_job_seconds >= module.worker.settings.job_seconds && var.longest_job_seconds <= 43200
    error_message = "longest_job_seconds must be from job_seconds to 43200: SQS hides no message for more than 12 hours."
  }
}

variable "worker" {
  description = "The queue, the network and the fleet's size. It needs name, subnet_ids and job_seconds."
  type        = any # ../modules/worker/variables.tf has the type and the defaults
}
