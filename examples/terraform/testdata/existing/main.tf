# The examples of docs/deploy.md, which the test puts beside this file.
module "example0" {
  source = "./example0"
}

module "example1" {
  source = "./example1"
}

# These are unknown until the apply, as are the attributes of resources that are made in the same one.
resource "terraform_data" "later" {
  input = {
    role    = "arn:aws:iam::123456789012:role/office"
    group   = "back office"
    cluster = "arn:aws:ecs:us-east-1:123456789012:cluster/prod"
    arn     = "arn:aws:sqs:us-east-1:123456789012:invoices"
    url     = "https://sqs.us-east-1.amazonaws.com/123456789012/mail"
    key     = "arn:aws:kms:us-east-1:123456789012:key/0a1b"
    bucket  = "arn:aws:s3:::payloads"
  }
}

locals {
  later = terraform_data.later.output
}

# The pairings and options that the examples leave out.
module "group_policy" {
  source         = "../modules/policy"
  queues         = [local.later.arn, "orders.fifo"]
  asg            = local.later.group
  job_seconds    = 30
  queue_settings = { "orders.fifo" = { job_seconds = 7, fifo_groups = 20 } }
}

module "group_hooks" {
  source                 = "../modules/hooks"
  asg                    = local.later.group
  launch_timeout_seconds = 600
}

module "group_permissions" {
  source          = "../modules/permissions"
  role            = local.later.role
  queues          = [local.later.arn, "orders.fifo"]
  asg             = local.later.group
  kms_key_arns    = [local.later.key]
  payload_buckets = [local.later.bucket]
  delete_payloads = true
}

module "tracker" {
  source = "../modules/tracker"
  name   = "office-jobs"
  roles  = { worker = local.later.role, api = "video-task" }
}

module "service_scaler" {
  source      = "../modules/scaler"
  zip         = "scaler.zip"
  queues      = [local.later.url]
  ecs         = { cluster = local.later.cluster, service = "mailer" }
  job_seconds = 0.5
  max_workers = 5
}

module "service_policy" {
  source      = "../modules/policy"
  queues      = [local.later.url, local.later.arn]
  ecs         = { cluster = local.later.cluster, service = "billing" }
  job_seconds = 10
}

module "new_target" {
  source          = "../modules/policy"
  queues          = ["mail"]
  ecs             = { cluster = "prod", service = "untouched" }
  job_seconds     = 1
  scalable_target = { min_workers = 0, max_workers = 5 }
}

output "check_commands" {
  value = [module.example0.check_command, module.example1.check_command, module.group_policy.check_command, module.service_scaler.check_command, module.service_policy.check_command]
}
