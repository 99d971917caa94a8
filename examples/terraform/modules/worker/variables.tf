# Terraform cannot share a declaration between stacks. So each has one untyped
# variable, `worker`, which gets its type and its defaults here.
variable "settings" {
  description = "What both stacks take. Module scaling checks those that size the fleet."
  nullable    = false

  type = object({
    # Names the queue and the fleet. End it in .fifo for a FIFO queue.
    name = string
    # Where workers run: subnets of one VPC that can reach AWS's APIs.
    subnet_ids = list(string)
    # Gives each worker a public address, for subnets with no NAT gateway or VPC endpoints.
    public_ip = optional(bool, false)

    # The mean time that one job takes.
    job_seconds = number
    # How long a message may wait for a running fleet. Longer means fewer workers.
    wait_seconds = optional(number, 300)
    # How long a new worker needs before it takes a job. The default depends on the platform.
    startup_seconds = optional(number)
    # How many jobs one worker runs at once.
    concurrency = optional(number, 1)
    # How many message groups of a FIFO queue have work at once. Without it, the policy finds out by trial.
    fifo_groups = optional(number)

    min_workers = optional(number, 0)
    max_workers = optional(number, 10)
    # A higher minimum for part of the day.
    scheduled_floor = optional(object({
      workers    = number
      from_hour  = number
      until_hour = number
      days       = optional(list(string), ["MON", "TUE", "WED", "THU", "FRI"])
      time_zone  = optional(string, "Etc/UTC")
    }))

    # The zip file of the scaler's Lambda function, which then sizes the fleet in place of the policy.
    scaler_zip = optional(string)

    # The ARNs, usually of SNS topics, that hear of alarms.
    alarm_actions = optional(list(string), [])
    # The age at which a message is overdue. The default is the wait, two jobs and an hour.
    oldest_message_seconds = optional(number)

    # How many receives a message gets before it is dead-lettered.
    max_receive_count = optional(number, 5)
    # The GOARCH that the program was built for.
    architecture = optional(string, "amd64")
    # The program's arguments. On Fargate they replace the image's CMD.
    arguments = optional(list(string), [])
    # Also sets the variables that holdfast-run reads. The default is true if there are arguments.
    holdfast_run = optional(bool)
    # More variables for the program. Not for secrets: they can be read in the console and the state.
    environment = optional(map(string), {})
    # Managed policies for what the handler itself calls.
    policy_arns = optional(list(string), [])
    # Lets workers send to both queues, which retries, checkpoints, Defer and DeadLetter need.
    copies = optional(bool, true)
    # The S3 buckets from which workers read large payloads, and whether they may delete those.
    payload_buckets = optional(list(string), [])
    delete_payloads = optional(bool, false)
  })

  validation {
    condition     = length(var.settings.subnet_ids) > 0 && alltrue([for id in var.settings.subnet_ids : can(regex("^subnet-[0-9a-f]+$", id))])
    error_message = "subnet_ids must list one or more ids, each by itself and with no spaces: [\"subnet-0a1b2c3d\"]."
  }

  validation {
    condition     = contains(range(3, 1001), var.settings.max_receive_count)
    error_message = "max_receive_count must be a whole number from 3 to 1000. A crash, a lost reply or a stop that cannot send a copy costs a receive, so with fewer a job can be dead-lettered without having run."
  }

  validation {
    condition     = var.settings.architecture == "amd64" || var.settings.architecture == "arm64"
    error_message = "architecture must be \"amd64\" or \"arm64\", as Go names them."
  }

  validation {
    condition     = alltrue([for name in keys(var.settings.environment) : can(regex("^[A-Za-z_][A-Za-z0-9_]*$", name))])
    error_message = "Each name in environment must be letters, digits and underscores, and not start with a digit."
  }

  validation {
    condition     = length(setintersection(keys(var.settings.environment), ["QUEUE", "CONCURRENCY", "AWS_REGION"])) == 0
    error_message = "environment cannot set QUEUE, CONCURRENCY or AWS_REGION, which must agree with the scaling policy. Use name, concurrency and the provider's Region."
  }

  validation {
    condition     = alltrue([for value in concat(values(var.settings.environment), var.settings.arguments) : can(regex("^[\\t\\n\\P{Cc}]*$", value))])
    error_message = "A value in environment or arguments is null, or has a control character other than a tab or a newline. Encode it, in base64 for example."
  }

  validation {
    condition     = alltrue([for arn in var.settings.policy_arns : can(regex("^arn:[a-z-]+:iam::(aws|[0-9]{12}):policy/\\S+$", arn))])
    error_message = "policy_arns must hold ARNs of managed policies, with no spaces: arn:aws:iam::ACCOUNT:policy/NAME."
  }
}

variable "as_written" {
  description = "The settings again, untyped, since a type drops a misspelled name without a word."
  type        = any
}

variable "platform" {
  description = "Where workers run: \"ecs\" or \"asg\"."
  type        = string
}
