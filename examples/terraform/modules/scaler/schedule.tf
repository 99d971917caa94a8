resource "aws_cloudwatch_event_rule" "this" {
  name                = local.name
  schedule_expression = "rate(1 minute)"
}

resource "aws_lambda_permission" "schedule" {
  statement_id  = "schedule"
  function_name = aws_lambda_function.this.function_name
  action        = "lambda:InvokeFunction"
  principal     = "events.amazonaws.com"
  source_arn    = aws_cloudwatch_event_rule.this.arn
}

# The next minute's step is the retry. Without this, Lambda would pile up failed and throttled ones.
resource "aws_lambda_function_event_invoke_config" "this" {
  function_name                = aws_lambda_function.this.function_name
  maximum_retry_attempts       = 0
  maximum_event_age_in_seconds = 60
}

resource "aws_cloudwatch_event_target" "this" {
  rule      = aws_cloudwatch_event_rule.this.name
  target_id = "scaler"
  arn       = aws_lambda_function.this.arn

  depends_on = [aws_lambda_permission.schedule]
}
