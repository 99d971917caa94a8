# Both stacks have these variables. The modules check them.

variable "name" {
  description = "Names the queue and the fleet. End it in .fifo for a FIFO queue."
  type        = string
  nullable    = false
}

variable "subnet_ids" {
  description = "Where workers run: subnets of one VPC that can reach AWS's APIs."
  type        = list(string)
  nullable    = false
}

variable "job_seconds" {
  description = "The mean time that one job takes."
  type        = number
  nullable    = false
}

variable "wait_seconds" {
  description = "How long a message may wait for a running fleet. Longer means fewer workers."
  type        = number
  default     = 300
  nullable    = false
}

variable "concurrency" {
  description = "How many jobs one worker runs at once."
  type        = number
  default     = 1
  nullable    = false
}

variable "fifo_groups" {
  description = "How many message groups of a FIFO queue have work at once. Without it, the policy finds out by trial."
  type        = number
  default     = null
}

variable "min_workers" {
  description = "The fewest workers."
  type        = number
  default     = 0
  nullable    = false
}

variable "max_workers" {
  description = "The most workers."
  type        = number
  default     = 10
  nullable    = false
}

variable "scheduled_floor" {
  description = "A higher minimum for part of the day."
  type = object({
    workers    = number
    from_hour  = number
    until_hour = number
    days       = optional(list(string), ["MON", "TUE", "WED", "THU", "FRI"])
    time_zone  = optional(string, "Etc/UTC")
  })
  default = null
}

variable "max_receive_count" {
  description = "How many receives a message gets before it is dead-lettered."
  type        = number
  default     = 5
  nullable    = false
}

variable "environment" {
  description = "More variables for the program. Not for secrets: they can be read in the console and the state."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "policy_arns" {
  description = "Managed policies for what the handler itself calls."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "public_ip" {
  description = "Gives each worker a public address, for subnets with no NAT gateway or VPC endpoints."
  type        = bool
  default     = false
  nullable    = false
}

variable "architecture" {
  description = "The GOARCH that the program was built for."
  type        = string
  default     = "amd64"
  nullable    = false

  validation {
    condition     = contains(["amd64", "arm64"], var.architecture)
    error_message = "architecture must be \"amd64\" or \"arm64\", as Go names them."
  }
}
