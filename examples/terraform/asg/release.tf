# Instances fetch the program from a private bucket.

resource "aws_s3_bucket" "releases" {
  bucket_prefix = "holdfast-"
}

# The key follows the contents, so a new build changes the launch template.
resource "aws_s3_object" "release" {
  bucket = aws_s3_bucket.releases.bucket
  key    = filesha256(var.binary)
  source = var.binary

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_s3_object" "file" {
  for_each = var.files

  bucket = aws_s3_bucket.releases.bucket
  key    = "${filesha256(each.value)}/${each.key}"
  source = each.value

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_iam_role_policy" "release" {
  name = "fetch-release"
  role = module.worker.role.name

  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = ["s3:GetObject"], Resource = "${aws_s3_bucket.releases.arn}/*" }]
  })
}
