variable "queue" {
  description = "The queue's name, as module scaling has checked it."
  type        = string
}

variable "fleet" {
  description = "The fleet's name, from module scaling."
  type        = string
}

variable "principal" {
  description = "The AWS service that assumes the workers' role."
  type        = string
}

variable "policies" {
  description = "Which files of policies/ the role gets."
  type        = set(string)
}

variable "policy_arns" {
  description = "Managed policies that the role gets as well."
  type        = list(string)

  validation {
    condition     = alltrue([for arn in var.policy_arns : can(regex("^arn:[a-z-]+:iam::(aws|[0-9]{12}):policy/\\S+$", arn))])
    error_message = "policy_arns must hold ARNs of managed policies, with no spaces: arn:aws:iam::ACCOUNT:policy/NAME."
  }
}

variable "subnet_ids" {
  description = "The workers' subnets."
  type        = list(string)

  validation {
    condition     = length(var.subnet_ids) > 0 && alltrue([for id in var.subnet_ids : can(regex("^subnet-[0-9a-f]+$", id))])
    error_message = "subnet_ids must list one or more ids, each by itself and with no spaces: [\"subnet-0a1b2c3d\"]."
  }
}

variable "concurrency" {
  description = "The value of CONCURRENCY."
  type        = number
}

variable "max_receive_count" {
  description = "The redrive policy's maxReceiveCount."
  type        = number

  validation {
    condition     = var.max_receive_count >= 3 && var.max_receive_count <= 1000 && var.max_receive_count % 1 == 0
    error_message = "max_receive_count must be a whole number from 3 to 1000. A stop or a refusal of protection costs a receive, so with fewer a job can be dead-lettered without having run."
  }
}

variable "environment" {
  description = "The program's own variables."
  type        = map(string)

  validation {
    condition     = alltrue([for name in keys(var.environment) : can(regex("^[A-Za-z_][A-Za-z0-9_]*$", name))])
    error_message = "Each name in environment must be letters, digits and underscores, and not start with a digit."
  }

  validation {
    condition     = length(setintersection(keys(var.environment), ["QUEUE", "CONCURRENCY", "AWS_REGION"])) == 0
    error_message = "environment cannot set QUEUE, CONCURRENCY or AWS_REGION, which must agree with the scaling policy. Use name, concurrency and the provider's Region."
  }

  validation {
    condition     = alltrue([for value in values(var.environment) : can(regex("^[\\t\\n\\P{Cc}]*$", value))])
    error_message = "A value in environment is null, or has a control character other than a tab or a newline. Encode it, in base64 for example."
  }
}
