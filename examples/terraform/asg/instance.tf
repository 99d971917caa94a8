locals {
  # In an EnvironmentFile, only these four characters are special between double quotes.
  environment_file = join("", [
    for name, value in module.worker.environment : "${name}=\"${replace(value, "/[\\\\\"`$]/", "\\$0")}\"\n"
  ])

  # On a command line, systemd reads JSON's escapes between double quotes, and %% and $$ as % and $.
  arguments = join(" ", [for argument in module.worker.settings.arguments : replace(jsonencode(argument), "/[%$]/", "$0$0")])

  # The first ExecStart clears the unit's own.
  arguments_file = "[Service]\nExecStart=\nExecStart=/usr/local/bin/holdfast-worker ${local.arguments}\n"

  # By where each goes on the instance.
  downloads = merge(
    { "/usr/local/bin/holdfast-worker" = aws_s3_object.release.key },
    { for name, object in aws_s3_object.file : "/opt/holdfast/${name}" => object.key },
  )

  # Users' text travels in base64, so that neither cloud-init nor a shell reads it.
  # This runs once. When an instance leaves the warm pool, systemd starts the unit.
  cloud_config = {
    write_files = concat(
      [
        { path = "/etc/holdfast/environment", permissions = "0600", encoding = "b64", content = base64encode(local.environment_file) },
        { path = "/etc/systemd/system/holdfast.service", permissions = "0644", encoding = "b64", content = filebase64("${path.module}/holdfast.service") },
      ],
      local.arguments == "" ? [] : [
        { path = "/etc/systemd/system/holdfast.service.d/arguments.conf", permissions = "0644", encoding = "b64", content = base64encode(local.arguments_file) },
      ],
    )
    runcmd = concat(
      [for path, key in local.downloads : ["aws", "s3", "cp", "--only-show-errors", "--region", module.worker.scope.region, "s3://${aws_s3_bucket.releases.bucket}/${key}", path]],
      [concat(["chmod", "0755"], keys(local.downloads))],
      [["systemctl", "enable", "--now", "holdfast.service"]],
    )
  }

  user_data = base64encode("#cloud-config\n${yamlencode(local.cloud_config)}")
}

data "aws_ssm_parameter" "image" {
  name = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-${module.worker.settings.architecture == "arm64" ? "arm64" : "x86_64"}"
}

resource "aws_iam_instance_profile" "this" {
  name_prefix = "${module.worker.fleet.name}-"
  role        = module.worker.role.name
}

resource "aws_launch_template" "this" {
  name_prefix            = "holdfast-${module.worker.fleet.name}-"
  image_id               = data.aws_ssm_parameter.image.insecure_value
  instance_type          = coalesce(var.instance_type, module.worker.settings.architecture == "arm64" ? "t4g.small" : "t3.small")
  user_data              = local.user_data
  update_default_version = true

  iam_instance_profile {
    arn = aws_iam_instance_profile.this.arn
  }

  # Packages protect and lifecycle read metadata. With one hop, its token would not reach a container.
  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 2
  }

  network_interfaces {
    security_groups             = [module.worker.resources.security_group_id]
    associate_public_ip_address = module.worker.settings.public_ip
    delete_on_termination       = true
  }

  block_device_mappings {
    device_name = "/dev/xvda"
    ebs {
      encrypted = true
    }
  }

  lifecycle {
    precondition {
      condition     = length(local.user_data) * 3 / 4 <= 16384
      error_message = "environment and arguments are too large: EC2 allows 16 KiB of user data, which leaves them about 10 KiB."
    }
  }

  depends_on = [aws_iam_role_policy.release]
}
