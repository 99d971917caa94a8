# Gives the workers' role what Holdfast calls, as one inline policy for each part in docs/iam.md.

module "queues" {
  source = "../internal/queues"
  queues = var.queues
}

module "dead_letter_queues" {
  source = "../internal/queues"
  queues = var.dead_letter_queues
}

module "fleet" {
  source = "../internal/fleet"
  ecs    = var.ecs
  asg    = var.asg
}

data "aws_partition" "current" {}

locals {
  needed = {
    worker          = true
    protect-ecs     = module.fleet.platform == "ecs"
    protect-asg     = module.fleet.platform == "asg"
    lifecycle       = module.fleet.platform == "asg"
    copies          = var.copies
    decrypt         = length(var.kms_key_arns) > 0
    encrypt         = length(var.kms_key_arns) > 0 && var.copies
    read-payloads   = length(var.payload_buckets) > 0
    delete-payloads = var.delete_payloads
  }

  bucket_pattern = "^(?:arn:[a-z-]+:s3:::|s3://)?([\\w.-]{3,255})/?$"
  buckets        = [for bucket in var.payload_buckets : "arn:${data.aws_partition.current.partition}:s3:::${regex(local.bucket_pattern, trimspace(bucket))[0]}"]

  resources = merge(module.fleet.resources, {
    queues     = module.queues.arns
    all_queues = concat(module.queues.arns, module.dead_letter_queues.arns)
    keys       = [for arn in var.kms_key_arns : trimspace(arn)]
    buckets    = local.buckets
    objects    = formatlist("%s/*", local.buckets)
  })
}

# A key can be used only through SQS and S3. Their names in kms:ViaService end in .amazonaws.com in every partition:
# https://docs.aws.amazon.com/kms/latest/developerguide/conditions-kms.html#conditions-kms-via-service
resource "aws_iam_role_policy" "this" {
  for_each = toset([for name, needed in local.needed : name if needed])

  name   = "${var.name_prefix}${each.key}"
  role   = regex("[^/]+$", trimspace(var.role))
  policy = templatefile("${path.module}/policies/${each.key}.tftpl", { for name, arns in local.resources : name => jsonencode(arns) })
}
