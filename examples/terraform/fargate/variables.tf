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
    condition     = can(local.memory_sizes[var.cpu])
    error_message = "cpu must be one of Fargate's sizes: 256, 512, 1024, 2048, 4096, 8192 or 16384."
  }
}

variable "memory" {
  description = "A task's memory in MiB. The default is the least that Fargate allows for the CPU."
  type        = number
  default     = null

  validation {
    condition     = var.memory == null ? true : contains(lookup(local.memory_sizes, var.cpu, [var.memory]), var.memory)
    error_message = "For this cpu, Fargate's sizes of memory are ${join(", ", lookup(local.memory_sizes, var.cpu, []))}."
  }
}

variable "worker" {
  description = "The queue, the network and the fleet's size. It needs name, subnet_ids and job_seconds."
  type        = any # ../modules/worker/variables.tf has the type and the defaults
}
