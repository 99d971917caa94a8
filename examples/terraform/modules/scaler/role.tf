resource "aws_iam_role" "this" {
  name_prefix = "holdfast-scaler-"

  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "lambda.amazonaws.com" } }]
  })
}

# On ECS, the role may not call UpdateService with a task definition, and so cannot change what the service runs:
# https://docs.aws.amazon.com/AmazonECS/latest/developerguide/security_iam_service-with-iam.html#security_iam_service-with-iam-id-based-policies-conditionkeys
resource "aws_iam_role_policy" "scale" {
  name = "scale"
  role = aws_iam_role.this.name
  policy = templatefile("${path.module}/policies/${module.fleet.platform}.tftpl", {
    for name, arns in merge(module.fleet.resources, { queues = module.queues.arns }) : name => jsonencode(arns)
  })
}

resource "aws_iam_role_policy" "log" {
  name = "log"
  role = aws_iam_role.this.name

  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = ["logs:CreateLogStream", "logs:PutLogEvents"], Resource = "${aws_cloudwatch_log_group.this.arn}:*" }]
  })
}
