variable "name" {
  description = "The table's name. Trackers of any number of queues can share one table."
  type        = string
  nullable    = false

  # DynamoDB allows 255, but the name of each role's policy has it too.
  validation {
    condition     = can(regex("^[\\w.-]{3,100}$", trimspace(var.name)))
    error_message = "name must be 3 to 100 letters, digits, dots, hyphens and underscores."
  }
}

variable "roles" {
  description = "The roles that run, show or cancel jobs, each by name or ARN under a label of yours: { worker = \"video-task\" }."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for role in var.roles : can(regex("^(arn:[a-z-]+:iam::[0-9]{12}:role/(\\S+/)?)?[\\w+=,.@-]{1,64}$", trimspace(role)))])
    error_message = "roles must hold the names or ARNs of IAM roles, and not of instance profiles."
  }
}

variable "deletion_protection" {
  description = "Has DynamoDB refuse to delete the table. Apply false before you destroy it."
  type        = bool
  default     = true
  nullable    = false
}
