variable "queues" {
  description = "Each queue's name, URL or ARN."
  type        = list(string)
  nullable    = false

  validation {
    condition     = alltrue([for queue in var.queues : can(regex(local.pattern, trimspace(queue)))])
    error_message = "A queue must be given by its name, URL or ARN, each queue by itself. A name has up to 80 letters, digits, hyphens and underscores, and a FIFO queue's ends in .fifo, in lower case."
  }
}
