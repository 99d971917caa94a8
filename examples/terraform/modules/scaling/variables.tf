# Modules worker, policy and scaler pass these on, and hold their defaults.

variable "platform" {
  description = "What is scaled: \"ecs\" or \"asg\"."
  type        = string

  validation {
    condition     = contains(["ecs", "asg"], var.platform)
    error_message = "platform must be \"ecs\" or \"asg\"."
  }
}

variable "name" {
  description = "The queue's name, from which the fleet's is made. Set this or queues."
  type        = string
  default     = null

  validation {
    # IAM allows 38 characters in a role's prefix, of which a stack adds up to 6.
    condition     = var.name == null ? var.queues != null : length(var.name) <= 32 && can(regex("^[A-Za-z0-9][A-Za-z0-9_-]*(\\.fifo)?$", var.name))
    error_message = "name must be 1 to 32 letters, digits, hyphens and underscores, with no spaces, and start with a letter or digit. A FIFO queue's ends in .fifo, in lower case."
  }
}

variable "queues" {
  description = "The names of the fleet's queues, in place of name."
  type        = list(string)
  default     = null

  validation {
    condition     = var.queues == null ? true : length(var.queues) > 0 && length(distinct(var.queues)) == length(var.queues)
    error_message = "queues must list one or more queues, and none twice."
  }
}

variable "queue_settings" {
  description = "By a queue's name, its own job_seconds, wait_seconds or fifo_groups."
  type        = map(map(number)) # an object would drop a misspelled name without a word
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for name in keys(var.queue_settings) : contains(local.names, name)])
    error_message = "Each key of queue_settings must be the name, not the URL or ARN, of one of the queues: ${join(", ", local.names)}."
  }

  validation {
    condition = alltrue(flatten([
      for name, settings in var.queue_settings : [
        for setting, value in settings : try({
          job_seconds  = value >= 0.001 && value <= 43200
          wait_seconds = value > 0 && value <= 86400
          fifo_groups  = value >= 1 && value <= 1000000 && value % 1 == 0 && endswith(name, ".fifo")
        }[setting], false)
      ]
    ]))
    error_message = "A queue's settings are job_seconds (0.001 to 43200), wait_seconds (above 0, up to 86400) and, for a FIFO queue, fifo_groups (a whole number from 1 to 1000000)."
  }
}

variable "ecs" {
  description = "The names of the cluster and the service, if they are not the queue's."
  type        = object({ cluster = string, service = string })
  default     = null
}

variable "asg" {
  description = "The group's name, if it is not the queue's."
  type        = string
  default     = null
}

variable "job_seconds" {
  description = "Config.Job of package scaling."
  type        = number

  validation {
    condition     = var.job_seconds >= 0.001 && var.job_seconds <= 43200
    error_message = "job_seconds must be from 0.001 to 43200: SQS hides no message for more than 12 hours."
  }
}

variable "wait_seconds" {
  description = "Config.Wait of package scaling."
  type        = number

  validation {
    condition     = var.wait_seconds > 0 && var.wait_seconds <= 86400
    error_message = "wait_seconds must be more than 0 and at most 86400, which is a day."
  }
}

variable "startup_seconds" {
  description = "Config.Startup of package scaling."
  type        = number

  validation {
    condition     = var.startup_seconds >= 1 && var.startup_seconds <= 3600 && var.startup_seconds % 1 == 0
    error_message = "startup_seconds must be a whole number from 1 to 3600."
  }
}

variable "concurrency" {
  description = "Config.Concurrency of package scaling."
  type        = number

  validation {
    condition     = var.concurrency >= 1 && var.concurrency <= 100000 && var.concurrency % 1 == 0
    error_message = "concurrency must be a whole number from 1 to 100000."
  }
}

variable "fifo_groups" {
  description = "Config.Groups of package scaling, or null."
  type        = number

  validation {
    condition     = var.fifo_groups == null ? true : var.fifo_groups >= 1 && var.fifo_groups <= 1000000 && var.fifo_groups % 1 == 0
    error_message = "fifo_groups must be a whole number from 1 to 1000000, or null."
  }

  validation {
    condition     = var.fifo_groups == null || anytrue([for name in local.names : endswith(name, ".fifo")])
    error_message = "fifo_groups is for a FIFO queue, whose name ends in .fifo. Leave it out otherwise."
  }
}

variable "min_workers" {
  description = "The fleet's minimum."
  type        = number

  validation {
    condition     = var.min_workers >= 0 && var.min_workers <= var.max_workers && var.min_workers % 1 == 0
    error_message = "min_workers must be a whole number from 0 to max_workers."
  }
}

variable "max_workers" {
  description = "The fleet's maximum."
  type        = number

  validation {
    condition     = var.max_workers >= 1 && var.max_workers % 1 == 0
    error_message = "max_workers must be a whole number, 1 or more."
  }
}

variable "scheduled_floor" {
  description = "A higher minimum for part of the day, or null."
  type        = object({ workers = number, from_hour = number, until_hour = number, days = list(string), time_zone = string })

  validation {
    condition = alltrue([
      for f in [var.scheduled_floor] : f.workers > var.min_workers && f.workers <= var.max_workers && f.workers % 1 == 0 if f != null
    ])
    error_message = "scheduled_floor.workers must be a whole number above min_workers and at most max_workers."
  }

  validation {
    condition = alltrue([
      for f in [var.scheduled_floor] :
      contains(range(24), f.from_hour) && contains(range(25), f.until_hour) && contains(range(1, 24), f.until_hour - f.from_hour) if f != null
    ])
    error_message = "scheduled_floor needs whole hours from 0 to 24, with until_hour 1 to 23 hours after from_hour. For the whole day, raise min_workers."
  }

  validation {
    condition = alltrue([
      for f in [var.scheduled_floor] : length(f.days) > 0 && alltrue([for day in f.days : contains(local.week, upper(trimspace(day)))]) if f != null
    ])
    error_message = "scheduled_floor.days must list one or more days, each by itself and in three letters: [\"MON\", \"TUE\"]."
  }

  validation {
    condition     = alltrue([for f in [var.scheduled_floor] : can(regex("^[A-Z][\\w+-]*(/[\\w+-]+)*$", f.time_zone)) if f != null])
    error_message = "scheduled_floor.time_zone must be a name from the IANA database, such as Etc/UTC or America/New_York."
  }
}
