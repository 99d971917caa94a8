# The table in which package worker/track keeps each job's record, and the roles' access to it.

resource "aws_dynamodb_table" "this" {
  name         = trimspace(var.name)
  billing_mode = "PAY_PER_REQUEST" # the load follows the fleet, from zero
  hash_key     = "id"

  # Without its records, a duplicate of a finished job runs again, and a cancelled job runs after all.
  deletion_protection_enabled = var.deletion_protection

  attribute {
    name = "id"
    type = "S"
  }

  ttl {
    attribute_name = "expires"
    enabled        = true
  }
}

resource "aws_iam_role_policy" "this" {
  for_each = var.roles

  name   = "holdfast-tracker-${aws_dynamodb_table.this.name}"
  role   = regex("[^/]+$", trimspace(each.value))
  policy = templatefile("${path.module}/policies/tracker.tftpl", { table = jsonencode(aws_dynamodb_table.this.arn) })
}
