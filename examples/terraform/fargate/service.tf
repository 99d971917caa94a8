locals {
  # In MiB, for each size of CPU.
  memory_sizes = tomap({
    256   = tolist([512, 1024, 2048])
    512   = range(1024, 4097, 1024)
    1024  = range(2048, 8193, 1024)
    2048  = range(4096, 16385, 1024)
    4096  = range(8192, 30721, 1024)
    8192  = range(16384, 61441, 4096)
    16384 = range(32768, 122881, 8192)
  })

  # Left out when empty, so that the image's CMD applies.
  command = length(module.worker.settings.arguments) > 0 ? { command = module.worker.settings.arguments } : {}
}

resource "aws_ecs_cluster" "this" {
  name = module.worker.fleet.name

  # The policy divides by RunningTaskCount, which only this publishes.
  setting {
    name  = "containerInsights"
    value = "enabled"
  }
}

resource "aws_cloudwatch_log_group" "this" {
  name              = "/holdfast/${module.worker.fleet.name}"
  retention_in_days = 30 # outlasts any dead letter
}

resource "aws_ecs_task_definition" "this" {
  family                   = module.worker.fleet.name
  requires_compatibilities = ["FARGATE"]
  network_mode             = "awsvpc"
  cpu                      = var.cpu
  memory                   = coalesce(var.memory, 2 * var.cpu)
  task_role_arn            = module.worker.role.arn
  execution_role_arn       = aws_iam_role.execution.arn

  # A rollback needs the old revision to be active.
  skip_destroy = true

  runtime_platform {
    operating_system_family = "LINUX"
    cpu_architecture        = module.worker.settings.architecture == "arm64" ? "ARM64" : "X86_64"
  }

  container_definitions = jsonencode([merge(local.command, {
    name        = "worker"
    image       = var.image
    essential   = true
    environment = [for name, value in module.worker.environment : { name = name, value = value }]

    # Fargate's most. It must cover ShutdownGrace and the hand-back, and a worker that is done exits sooner.
    stopTimeout = 120

    logConfiguration = {
      logDriver = "awslogs"
      options = {
        awslogs-group         = aws_cloudwatch_log_group.this.name
        awslogs-region        = module.worker.scope.region
        awslogs-stream-prefix = "worker"
        mode                  = "non-blocking" # a slow log must not hold up a lease's renewal
      }
    }
  })])
}

resource "aws_ecs_service" "this" {
  name            = module.worker.fleet.name
  cluster         = aws_ecs_cluster.this.arn
  task_definition = aws_ecs_task_definition.this.arn
  launch_type     = "FARGATE"
  desired_count   = module.worker.fleet.bounds.min

  # Room for every new task beside an old one that is protected.
  deployment_minimum_healthy_percent = 100
  deployment_maximum_percent         = 200

  # AWS does not promise that protection holds against rebalancing.
  availability_zone_rebalancing = "DISABLED"

  # A release that never starts would otherwise suspend scale-in for ever.
  deployment_circuit_breaker {
    enable   = true
    rollback = true
  }

  network_configuration {
    subnets          = module.worker.settings.subnet_ids
    security_groups  = [module.worker.resources.security_group_id]
    assign_public_ip = module.worker.settings.public_ip
  }

  lifecycle {
    ignore_changes = [desired_count] # it is the policy's
  }

  depends_on = [aws_iam_role_policy.execution]
}
