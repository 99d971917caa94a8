variable "asg" {
  description = "The Auto Scaling group, by name or ARN."
  type        = string
  nullable    = false
}

variable "launch_timeout_seconds" {
  description = "Adds a launch hook, which replaces an instance whose program has not started in this time. A warm pool needs one."
  type        = number
  default     = null

  validation {
    condition     = var.launch_timeout_seconds == null ? true : var.launch_timeout_seconds >= 30 && var.launch_timeout_seconds <= 7200 && var.launch_timeout_seconds % 1 == 0
    error_message = "launch_timeout_seconds must be a whole number from 30 to 7200, or null for no launch hook."
  }
}
