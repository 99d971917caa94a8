variable "image" {
  description = "The worker's image: in ECR, or public. A new tag or digest starts a deployment."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[A-Za-z0-9][\\w.:/@-]{0,254}$", var.image)) && !strcontains(var.image, "://")
    error_message = "image must be named as for docker pull, with no scheme and no spaces: REGISTRY/REPOSITORY:TAG."
  }
}

variable "cpu" {
  description = "A task's CPU, in 1024ths of a vCPU."
  type        = number
  default     = 256
  nullable    = false

  validation {
    condition     = contains([256, 512, 1024, 2048, 4096, 8192, 16384], var.cpu)
    error_message = "cpu must be one of Fargate's sizes: 256, 512, 1024, 2048, 4096, 8192 or 16384."
  }
}

variable "memory" {
  description = "A task's memory in MiB. The default is the least that Fargate allows for the CPU."
  type        = number
  default     = null

  validation {
    condition     = var.memory == null ? true : var.memory >= 2 * var.cpu && var.memory <= 8 * var.cpu && (var.memory == 512 || var.memory % 1024 == 0)
    error_message = "memory must be from 2 to 8 times cpu, and 512 or a multiple of 1024."
  }
}

variable "startup_seconds" {
  description = "How long a new task needs before it takes a job."
  type        = number
  default     = 60
  nullable    = false
}
