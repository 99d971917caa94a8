variable "queue" {
  description = "The queue, by name, URL or ARN."
  type        = string
  nullable    = false
}

variable "dead_letter_queue" {
  description = "Its dead-letter queue, by name, URL or ARN."
  type        = string
  nullable    = false
}

variable "oldest_message_seconds" {
  description = "The age at which a message is overdue. A message ages while its job runs, so allow for the wait and the longest job."
  type        = number
  nullable    = false

  validation {
    condition     = var.oldest_message_seconds >= 1 && var.oldest_message_seconds < 1209600
    error_message = "oldest_message_seconds must be at least 1 and under 1209600: SQS keeps no message for more than 14 days."
  }
}

variable "alarm_actions" {
  description = "The ARNs, usually of SNS topics, that hear when an alarm fires and when it clears."
  type        = list(string)
  default     = []
  nullable    = false
}
