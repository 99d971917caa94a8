resource "aws_iam_role" "this" {
  name_prefix = "holdfast-scaler-"

  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "lambda.amazonaws.com" } }]
  })
}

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
