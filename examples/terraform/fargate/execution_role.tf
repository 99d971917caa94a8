# ECS pulls the image and writes the log under this role. The program never has it.

locals {
  # Empty for an image outside ECR.
  repositories = [
    for m in regexall("^(?P<account>[0-9]{12})[.-]dkr[.-]ecr(?:-fips)?\\.(?P<region>[a-z0-9-]+)\\.[^/]+/(?P<name>[^:@]+)", var.image) :
    "arn:${module.worker.scope.partition}:ecr:${m.region}:${m.account}:repository/${m.name}"
  ]
}

resource "aws_iam_role" "execution" {
  name_prefix        = "${module.worker.fleet.name}-exec-"
  assume_role_policy = module.worker.role.trust
}

resource "aws_iam_role_policy" "execution" {
  name = "pull-and-log"
  role = aws_iam_role.execution.name

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = concat(
      [{ Effect = "Allow", Action = ["logs:CreateLogStream", "logs:PutLogEvents"], Resource = "${aws_cloudwatch_log_group.this.arn}:*" }],
      [for arn in local.repositories : { Effect = "Allow", Action = ["ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"], Resource = arn }],
      [for arn in local.repositories : { Effect = "Allow", Action = ["ecr:GetAuthorizationToken"], Resource = "*" }],
    )
  })
}
